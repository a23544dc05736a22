import json
import os
import signal
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.core.memory import HeapTrimmer
from expframe.core.tensorflow import tf
from tests.hooks.support import SETTINGS, starts
from tests.support import checkpoint


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_finishes_the_step_and_saves(project, name):
    handler = signal.getsignal(getattr(signal, name))
    Path("sabotage").write_text(f"3 {name}")
    with pytest.raises(KeyboardInterrupt):
        project.count(*SETTINGS, "train.steps=9")
    run = expframe.load("run")
    assert run.status == "interrupted"
    assert checkpoint(run)["counter/table"][0, 0] == run.step + 1 in (4, 5)
    assert signal.getsignal(getattr(signal, name)) is handler
    assert tf.executing_eagerly()


@pytest.fixture(autouse=True)
def _not_under_nohup():
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, previous)


def test_under_nohup_a_hang_up_is_ignored(project):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    Path("sabotage").write_text("2 SIGHUP")
    assert project.count(*SETTINGS).status == "finished"


def test_a_closed_pipe_finishes_the_step_and_saves(project, monkeypatch, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main([*project.COUNTER, *project.TEST, "run_dir=run"]) == 128 + signal.SIGPIPE
    run = expframe.load("run")
    assert (run.status, run.step) == ("interrupted", 1)
    assert "Stopped and saved at step 1" in capsys.readouterr().err


@pytest.mark.parametrize("action", ["crash", "StopIteration"])
def test_after_a_crash_no_step_is_recorded_twice(project, action):
    Path("sabotage").write_text(f"3 {action}")
    with pytest.raises(RuntimeError, match=action):
        project.count(*SETTINGS)
    assert expframe.load("run").status == "failed"
    run = project.count(*SETTINGS)
    assert [line["step"] for line in run.history if line["split"] == "train"] == [1, 2, 3, 4]
    assert starts() == [("first_run", 0), ("restore", 2)]


def test_the_heap_can_be_trimmed_after_every_step(project, monkeypatch):
    monkeypatch.setattr(HeapTrimmer, "trim_if_due", trim := Mock())
    assert project.count("train.steps=3").step == trim.call_count == 3


def test_a_loss_that_is_not_finite_stops_the_run_before_it_is_saved(project):
    with pytest.raises(UserError, match="the loss is nan at step 3"):
        project.count("model.counter.nan_at=3", "train.checkpoint_every=1", "run_dir=run")
    stored = json.loads((project.path / "run/run.json").read_text())
    assert (stored["status"], stored["step"], checkpoint("run")["global_step"]) == ("failed", 2, 2)
