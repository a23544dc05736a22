"""The supervisor of a local cluster, on any system. Its members are stand-ins that open no port."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from expframe.core import Interrupted, StopRequests, UserError
from expframe.runs import resolve
from expframe.training.cluster import local

# Only the chief gets a signal. It asks for one, by the stop file, once it can handle it.
MAIN = """
import json, pathlib, time
import numpy

def main():
    if json.loads(os.environ["TF_CONFIG"])["task"]["type"] == "chief":
        if not (crashed := pathlib.Path("crashed")).exists():
            crashed.touch()
            os._exit(-1073741819) if os.name == "nt" else os.kill(os.getpid(), signal.SIGKILL)
        signal.signal(signal.SIGINT, lambda number, frame: (pathlib.Path("saved").touch(), sys.exit(128 + number)))
        pathlib.Path("stop").touch()
    while True:
        time.sleep(0.01)
"""


def replace_main(monkeypatch, main):
    monkeypatch.setattr(local, "_MEMBER_PROGRAM", local._MEMBER_PROGRAM.replace("from expframe.cli import main", main))


def test_a_chief_that_crashes_is_started_again_and_saves_when_it_is_stopped(project, monkeypatch, capsys):
    replace_main(monkeypatch, MAIN)
    job = resolve([*project.COUNTER, "cluster.workers=1", "cluster.servers=0"])
    with pytest.raises(Interrupted) as stopped:
        local.run(replace(job, stops=StopRequests(stop_file=Path("stop"))))
    assert (stopped.value.signal_number, Path("saved").exists()) == (signal.SIGINT, True)
    end = "crashed with status 0xc0000005" if os.name == "nt" else "was killed by signal 9"
    assert f"{end}, and is started again" in capsys.readouterr().err


FAILING_MAIN = """
import json, pathlib, time

def main():
    if json.loads(os.environ["TF_CONFIG"])["task"]["type"] == "chief":
        time.sleep(SECONDS)
        pathlib.Path("said why").touch()
    return 2
"""


@pytest.mark.parametrize(("seconds", "culprit"), [(1, "the chief"), (600, "worker 0")])
def test_when_a_worker_of_all_reduce_fails_the_chief_has_time_to_say_why(project, monkeypatch, seconds, culprit):
    replace_main(monkeypatch, FAILING_MAIN.replace("SECONDS", str(seconds)))
    monkeypatch.setattr(local, "_SECONDS_FOR_LAST_WORDS", 60 if culprit == "the chief" else 0.1)
    with pytest.raises(UserError, match=f"{culprit} has failed"):
        local.run(resolve([*project.COUNTER, "cluster.workers=1", "cluster.all_reduce=true"]))
    assert Path("said why").exists() == (culprit == "the chief")


SLOW_TO_SAVE = """
import json, pathlib, time

def main():
    stopping = pathlib.Path("stopping")
    is_chief = json.loads(os.environ["TF_CONFIG"])["task"]["type"] == "chief"
    if is_chief:
        signal.signal(signal.SIGINT, lambda number, frame: stopping.touch())
        pathlib.Path("stop").touch()
    while not stopping.exists():
        time.sleep(0.01)
    if is_chief:
        time.sleep(1)
        pathlib.Path("saved").touch()
    return 2
"""


def test_a_worker_that_fails_after_a_signal_does_not_cut_the_chiefs_saving_short(project, monkeypatch):
    replace_main(monkeypatch, SLOW_TO_SAVE)
    monkeypatch.setattr(local, "_SECONDS_FOR_LAST_WORDS", 0.1)
    job = resolve([*project.COUNTER, "cluster.workers=1", "cluster.all_reduce=true"])
    with pytest.raises(Interrupted):
        local.run(replace(job, stops=StopRequests(stop_file=Path("stop"))))
    assert Path("saved").exists()
