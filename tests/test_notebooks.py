"""A run that is trained on examples from memory, and how it behaves in a notebook."""

import os
import re
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.report.notebook import run_to_html
from expframe.runs.from_python import training_job
from tests.data.support import BAG_OF_WORDS, CLASSIFY, labelled
from tests.report.folders import HOSTILE, write_run
from tests.support import CHECKOUT, changed, checkpoint

OVERRIDES = [CLASSIFY, BAG_OF_WORDS, "data.fields.text.column=review", "logging.samples=0"]
TRAIN, TEST = ([{"review": text, "label": label} for text, label in labelled(*how)] for how in [(60, 0), (6, 1)])


def train(steps, **config):
    data = {"train": pl.DataFrame(TRAIN), "test": TEST}
    return expframe.train(OVERRIDES, config={"train": {"steps": steps}, **config}, data=data)


def tables(folder):
    return {path.name: path.read_bytes() for path in Path(folder, "data").iterdir()}


@pytest.fixture(scope="module")
def run(module_folder):
    with module_folder():
        train(2)
        return train(4)


def test_the_same_call_continues_the_same_run(run):
    assert (run.step, run.config["train"]["steps"], list(run.path.parent.iterdir())) == (4, 4, [run.path])


def test_other_dev_examples_are_another_run_but_test_examples_are_not(run):
    for split, is_same in ("test", True), ("dev", False):
        with training_job(OVERRIDES, {"train": TRAIN, split: TEST[1:]}) as job:
            assert (job.folder.path.name == run.path.name) == is_same


@pytest.mark.parametrize(
    ("data", "overrides", "message"),
    [
        (pl.DataFrame(TRAIN), [], "examples by split"),
        ({"valid": TRAIN}, [], "'valid' is none.*train, dev, test"),
        ({"train": TRAIN}, ["data.train.path=a.csv"], "both give the train set"),
        ({"train": TRAIN}, ["cluster.workers=2"], "Save it as a file"),
        ({"train": {"review": ["a", "b"], "label": [[1], [1, 2]]}}, [], r'^data\["train"\], row 2: field label must'),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(data, overrides, message):
    with pytest.raises(UserError, match=message):
        expframe.train([*OVERRIDES, *overrides], data=data)
    assert not list(Path().iterdir())


def test_frames_and_rows_are_answered_as_the_records_are(run):
    records = run.predictions("test")
    assert [(record["text"], record["answer"]) for record in records] == labelled(6, 1)
    answers = [record["prediction"] for record in records]
    assert run.predict(pl.DataFrame(TEST)) == run.predict(TEST) == answers
    with pytest.raises(UserError, match=r'example 2: field text is None \(column "review", index 1\)'):
        run.predict(pl.DataFrame({"review": ["a", None]}))


def test_a_moved_run_needs_neither_the_call_nor_the_cache(run):
    shutil.copytree(run.path, "moved/run")
    assert expframe.load("moved/run").evaluate(["split=dev"]) == pytest.approx(run.metrics["dev"])
    assert main(["fork_from=moved/run", "run_dir=fork", "train.steps=1"]) == 0
    assert main(["run_dir=fork", "fork_from=null", "restart=true", "train.steps=1"]) == 0
    assert tables("fork") == tables("moved/run")


def test_a_named_run_refuses_other_examples(run):
    shutil.copytree(run.path, "run")
    with pytest.raises(UserError, match="its examples are not those that the run began with"):
        expframe.train([*OVERRIDES, "run_dir=run"], data={"train": TRAIN[1:]})
    assert tables("run") == tables(run.path)


def test_the_same_call_mends_a_damaged_table(run):
    shutil.copytree(run.path, "run")
    next(Path("run/data").glob("train-*")).write_bytes(b"PAR1")
    assert tables(train(4, run_dir="run").path) == tables(run.path)


def test_a_run_shows_its_scores_and_curves(run):
    html = run._repr_html_()
    assert f"<td>{run.metrics['test']['loss']:.4g}</td>" in html
    assert 'aria-label="dev.accuracy by step"' in html
    rules = re.search("<style>(.*)</style>", html)[1].split("}")[:-1]
    assert all(rule.startswith(".expframe-run ") for rule in rules)


def test_a_users_text_stays_text():
    write_run(HOSTILE, {}, metrics={"dev": {HOSTILE: 1}}, history=[{"step": 1, "split": "dev", HOSTILE: 1}])
    html = run_to_html(next(Path().rglob("run.json")).parent)
    assert HOSTILE not in html and html.count("&lt;") >= 3


CELL = f"""
import expframe
run = expframe.train({OVERRIDES!r}, config={{"train": {{"steps": 60}}, "hooks.pause._target_": "__main__.Slow"}},
                     data={{"train": {TRAIN!r}, "test": {TEST!r}}})
run
"""
SLOW_HOOK = """
import time
from expframe.hooks import Hook
class Slow(Hook):
    seconds = 0.3
    def after_run(self, context, values):
        time.sleep(self.seconds)
"""


@pytest.mark.slow
def test_a_kernel_survives_an_interrupt_and_continues_bit_for_bit():
    pytest.importorskip("ipykernel")
    manager = pytest.importorskip("jupyter_client").KernelManager(transport="ipc", ip=str(Path("kernel").absolute()))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(env=os.environ | {"PYTHONPATH": str(CHECKOUT), "IPYTHONDIR": str(Path("ipython").absolute())})
    client = manager.client()

    def execute(code, interrupt_at=None):
        outputs = {}

        def note(message):
            if message["msg_type"] == interrupt_at and interrupt_at not in outputs:
                manager.interrupt_kernel()
            outputs.setdefault(message["msg_type"], []).append(message["content"])

        client.execute_interactive(code, output_hook=note, timeout=300, stop_on_error=False)
        return outputs

    try:
        client.wait_for_ready(120)
        assert "error" not in execute(SLOW_HOOK)
        stopped = execute(CELL, interrupt_at="update_display_data")
        assert stopped["error"][0]["traceback"] == ["Interrupted. The run is saved, and the same call continues it."]
        assert re.match(r"Training: █*░+ \d+%  step \d+/60", stopped["display_data"][0]["data"]["text/plain"])
        assert "tensorflow" not in str(stopped["stream"])
        interrupted = expframe.load(next(Path("outputs").glob("*/*")))
        assert interrupted.status == "interrupted" and 0 < interrupted.step < 60
        assert "<svg" in execute(f"Slow.seconds = 0\n{CELL}")["execute_result"][0]["data"]["text/html"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert not changed(checkpoint(interrupted, 60), checkpoint(train(60), 60))
