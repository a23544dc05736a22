import errno
import os
import shutil
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from tests.support import at, snapshot

PREDICT = ("mode=predict", "run_dir=run", "input=in.txt")
EVALUATE = ("mode=evaluate", "run_dir=run")
EXPORT = ("mode=export", "run_dir=run", "component=bag")
REPORT = ("mode=report", "input=run")


def assert_refused(arguments, message, capsys):
    before = snapshot(".")
    assert main(list(arguments)) == 2
    assert message in capsys.readouterr().err
    assert snapshot(".") == before


@pytest.mark.parametrize("command", [PREDICT, EVALUATE, EXPORT, REPORT], ids=lambda command: command[0])
def test_no_mode_replaces_a_file_of_any_run(new_run, capsys, command):
    shutil.copytree(new_run, "other")
    Path("link.txt").symlink_to("other/vocab/text.txt")
    files = [str(file) for file in snapshot("other")]
    for output in (*files, "run/run.json", "link.txt", "other/vocab/../run.json", "other/checkpoints/step-9.index"):
        assert_refused([*command, f"output={output}"], "one of the run's own files", capsys)


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "file", "key"),
    [
        (PREDICT, "in.txt", "input"),
        (PREDICT, "reviews.txt", "data.train.path"),
        ((*EVALUATE, "data.test.path=in.txt"), "in.txt", "data.test.path"),
        ((*EXPORT, "data.train.path=in.txt"), "reviews.txt", "data.train.path"),
    ],
)
def test_no_input_is_replaced_under_any_name(new_run, capsys, command, file, key, link):
    if link:
        link(file, file := "alias")
    assert_refused([*command, f"output={file}"], f"would destroy the file that {key} names", capsys)


def test_the_vectors_that_a_run_began_from_are_not_replaced(project, trained, capsys):
    arguments = ["mode=export", at(trained), "component=source_embedding", "output=vectors.txt"]
    assert_refused(arguments, "model.source_embedding.init.vectors", capsys)


def test_checkpoints_on_another_disk_are_still_the_runs(new_run, capsys):
    Path("run/checkpoints").rename("disk")
    Path("run/checkpoints").symlink_to("../disk")
    for folder in ("disk", "run/checkpoints"):
        assert_refused([*PREDICT, f"output={folder}/step-2.index"], "one of the run's own files", capsys)


def test_python_writes_over_no_run_either(new_run):
    run, before = expframe.load(new_run), snapshot(".")
    with pytest.raises(UserError, match="own files"):
        run.vectors("bag").save("run/vocab/text.txt")
    with pytest.raises(UserError, match="would destroy"):
        run.evaluate(["output=reviews.txt"])
    assert snapshot(".") == before


def test_other_files_in_and_around_a_run_are_written_and_replaced(new_run):
    for file in ("config.yaml", "run.json", "run/hyp.txt"):
        Path(file).write_text("mine")
    for output in ("run/hyp.txt", "run.json"):
        assert main([*PREDICT, f"output={output}"]) == 0
        assert len(Path(output).read_text().splitlines()) == 2
    assert main([*REPORT, "output=run/checkpoints/report.txt"]) == 0
    assert "finished" in Path("run/checkpoints/report.txt").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.parametrize("command", [PREDICT, EVALUATE], ids=lambda command: command[0])
def test_a_full_disk_is_explained(new_run, capsys, command):
    assert_refused([*command, "output=/dev/full"], "output: /dev/full cannot be written: No space left", capsys)


def test_an_output_keeps_its_old_content_when_the_disk_fills(new_run, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("hyp.txt").write_text("mine")
    monkeypatch.setattr(os, "fsync", full)
    assert_refused([*PREDICT, "output=hyp.txt"], "output: hyp.txt cannot be written: No space left", capsys)
