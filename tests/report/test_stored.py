"""Which runs a report finds, and what it makes of those in a bad state."""

import json
import math
import shutil
from csv import DictReader
from io import StringIO
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from expframe.cli import main
from expframe.report.comparison import Comparison
from expframe.report.output import to_csv
from expframe.report.page import to_html
from expframe.runs.folder import RunFolder
from expframe.runs.locking import locked
from tests.report.folders import csv_rows, of_class, page_body, words, write_run
from tests.support import process, snapshot


def test_runs_are_found_at_any_depth_and_once_each():
    for name in ("a", "x/y/z/b", "a/fork"):
        write_run(name)
    Path("runs/0-best").symlink_to("x/y/z/b")
    Path("runs/x/loop").symlink_to("..")
    Path("runs/dangling").symlink_to("nowhere")
    write_run("c").rename("elsewhere")
    Path("runs/linked").symlink_to("../elsewhere")
    assert sorted(csv_rows()) == ["a", "a/fork", "linked", "x/y/z/b"]


def test_a_single_run_is_a_report_too(capsys):
    assert main(["mode=report", f"input={write_run('a.old')}"]) == 0
    assert capsys.readouterr().out == "status    dev.loss  dev.accuracy  run\nfinished  0.4       0.5           a.old\n"


def test_only_finished_runs_count_towards_the_mean_but_all_are_listed():
    write_run("good", {"seed": 1}, 0.5)
    for seed, status in enumerate(("running", "interrupted", "failed"), start=2):
        write_run(status, {"seed": seed}, 0.9, status=status)
    for seed, name in enumerate(("good.old", "good.old-2"), start=5):
        write_run(name, {"seed": seed}, 0.9)
    rows = csv_rows()
    assert {(row["seeds"], row["mean"]) for row in rows.values()} == {("1", "0.5")}
    assert sorted(row["status"] for row in rows.values()) == sorted(
        ["finished", "running", "interrupted", "failed", "set aside", "set aside"]
    )


def test_a_job_that_failed_before_it_had_a_manifest_is_listed_with_its_error():
    RunFolder("runs/early").note_failure("Traceback:\n  ...\nMemoryError: no room\n")
    assert csv_rows()["early"]["status"] == "failed"
    assert "MemoryError: no room" in words(page_body())


@pytest.mark.parametrize(
    ("file", "content", "status", "message"),
    [
        ("run.json", b'{"format": 1, "sta', "unreadable", "bad: run.json is damaged"),
        ("run.json", b'{"format": 2}', "unreadable", "bad: run.json has format 2"),
        ("run.json", b'{"format": 1, "metrics": 3}', "unreadable", "bad: run.json is damaged"),
        ("run.json", None, "unreadable", "bad: run.json cannot be read"),
        ("config.yaml", b"a: [", "finished", "bad: config.yaml cannot be read"),
        ("config.yaml", b"", "finished", "bad: config.yaml is damaged"),
        ("config.yaml", None, "finished", "bad: config.yaml cannot be read"),
        ("metrics.jsonl", b"\0\xff\n", "finished", "bad: metrics.jsonl is damaged"),
    ],
)
def test_a_bad_file_is_named_and_affects_no_other_run(file, content, status, message, capsys):
    write_run("good", accuracy=0.9)
    (write_run("bad", {"seed": 1}) / "checkpoints").mkdir()
    Path("runs/bad", file).unlink()
    if content is not None:
        Path("runs/bad", file).write_bytes(content)
    assert [(run, row["status"]) for run, row in csv_rows().items()] == [("good", "finished"), ("bad", status)]
    assert message in capsys.readouterr().err
    body = page_body()
    assert message in words(of_class(body, "notes")[0])
    assert str(Path.cwd()) not in words(body)


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(value)


ODD = [None, True, -1, 0, 10**400, 1e308, 5e-324, math.nan, -math.inf, "", "head", "${", [], [[]], {}, {"a": {}}]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["run.json", "config.yaml", "metrics.jsonl"]), st.sampled_from(ODD), st.data())
def test_no_value_in_any_file_breaks_the_report(file, value, data):
    write_run("good")
    path = write_run("odd", {"seed": 1}, starts=[{"kind": "restore", "step": 15}]) / file
    load, dump = {
        "run.json": (json.loads, json.dumps),
        "config.yaml": (yaml.safe_load, yaml.safe_dump),
        "metrics.jsonl": (
            lambda text: list(map(json.loads, text.splitlines())),
            lambda records: "".join(json.dumps(record) + "\n" for record in records),
        ),
    }[file]
    content = load(path.read_text())
    node, key = data.draw(st.sampled_from(list(places(content))))
    node[key] = value
    path.write_text(dump(content))
    comparison = Comparison(Path("runs"))
    assert to_html(comparison).count('<details id="run-') == 2
    assert {row["run"]: row for row in DictReader(StringIO(to_csv(comparison)))}["good"]["dev.accuracy"] == "0.5"


def test_a_run_that_is_being_trained_is_read_and_left_alone(capsys):
    path = write_run("live", status="running")
    with locked(path), (path / "metrics.jsonl").open("a") as history:
        history.write('{"step": 40, "spl')
        history.flush()
        before = snapshot("runs")
        assert of_class(page_body(), "curve")[0].get("d").count("L") == 2
        assert snapshot("runs") == before
    assert not capsys.readouterr().err


@pytest.mark.slow
def test_real_runs_are_reported_without_tensorflow_or_their_classes(project):
    project.embed("seed=1", "train.steps=5", "logging.every=1")
    project.embed("seed=1", "train.steps=10", "logging.every=1")
    frozen = project.embed("seed=2", "model.source_embedding.freeze={until_step: 2}")
    shutil.move("plugins.py", "gone.py")
    code = "import sys, expframe.cli as cli; print(cli.main(sys.argv[1:]), {'tensorflow', 'plugins'} & {*sys.modules})"
    with process("mode=report", "input=outputs", "output=real.html", program=("-c", code)) as child:
        assert child.communicate() == ("Wrote a report on 2 runs to real.html\n0 set()\n", "")

    row = csv_rows("outputs")[frozen.path.relative_to(frozen.path.parent.parent).as_posix()]
    assert list(row)[1:4] == ["model.source_embedding.freeze", "seed", "status"]
    assert float(row["dev.loss"]) == frozen.metrics["dev"]["loss"]
    text = words(page_body("outputs"))
    for fact in ("restored at step 5", "pretrained, fine-tuned", "frozen until step 2", "8 words found (100.0%"):
        assert fact in text
