import json
import re
import signal
from pathlib import Path

import pytest

from expframe.cli import main
from expframe.files.cache import cache_root
from tests.support import changed, checkpoint, process, snapshot
from tests.sweep.support import SABOTEUR, manifests


def ending(printed):
    """From the table on."""
    return printed[printed.rindex("\n\n", 0, printed.index("\n\nTo export")) :]


@pytest.mark.slow
def test_a_sweep_that_is_killed_and_started_again_ends_like_one_left_alone(project, capsys):
    sweep = ["-m", *project.EMBEDDING, SABOTEUR, "vectors=none,frozen,fine_tuned", "seed=1,2,3", "optimizer.lr=0.1"]
    assert main(sweep) == 0
    alone = capsys.readouterr().out
    Path("outputs").rename("alone")

    Path("sabotage").write_text("3 SIGKILL 5")
    with process(*sweep) as child:
        child.communicate()
    assert child.returncode == -signal.SIGKILL
    assert sorted(run["status"] for run in manifests()) == ["finished"] * 4 + ["running"]
    assert main(sweep) == 0
    again = capsys.readouterr().out
    assert "9 jobs, of which 4 have finished" in again
    assert sorted(len(run["starts"]) for run in manifests()) == [1] * 8 + [2]
    assert ending(again) == ending(alone)
    assert {tuple(run["variables"]["source_embedding/table"]["shape"]) for run in manifests()} == {(12, 6)}
    assert sum(bool(run["sources"]) for run in manifests()) == 6
    assert len(list((cache_root() / "vectors").rglob("*.json"))) == 1


def test_a_job_has_the_weights_of_its_single_command_and_the_winner_is_the_best_on_average(project, capsys):
    assert main(["-m", *project.EMBEDDING, "optimizer.lr=0.1,0.5,0.01", "seed=1,2"]) == 0
    winner = Path(re.search(r"mode=export run_dir=(\S+)", capsys.readouterr().out)[1])
    overrides = json.loads((winner / "run.json").read_text())["overrides"]
    assert overrides["optimizer.lr"] == 0.5
    single = project.embed("optimizer.lr=0.5", f"seed={overrides['seed']}", "run_dir=single")
    assert not changed(checkpoint(single), checkpoint(winner))


@pytest.mark.slow
def test_a_failed_job_leaves_its_traceback_stops_no_other_and_is_retried(project):
    sweep = ["-m", *project.COUNTER, SABOTEUR, "seed=1,2"]
    Path("sabotage").write_text("2 crash")
    assert main(sweep) == 1
    assert sorted(run["status"] for run in manifests()) == ["failed", "finished"]
    (traceback,) = Path("outputs").rglob("traceback.txt")
    assert "RuntimeError: crash" in traceback.read_text()
    assert main(sweep) == 0
    assert not traceback.exists()
    before = snapshot("outputs")
    assert (main(sweep), snapshot("outputs")) == (0, before)
    assert main([*sweep, "train.steps=6"]) == 0
    assert [run["step"] for run in manifests()] == [6, 6]


def test_ctrl_c_saves_the_running_job_and_starts_no_other(project):
    Path("sabotage").write_text("2 SIGINT")
    assert main(["-m", *project.COUNTER, SABOTEUR, "seed=1,2"]) == 130
    assert [(run["status"], run["step"] in (2, 3)) for run in manifests()] == [("interrupted", True)]


@pytest.mark.parametrize(
    ("swept", "message"),
    [
        ("optimizer.lr=0.1,-1", "optimizer.lr must be above 0"),
        ("model.source_embedding.init.vectors=vectors.txt,été.txt", "été.txt does not exist"),
        ("model.source_embedding.dim=6,7", "has vectors of 6 values"),
        ("train.steps=1,2", "two jobs would train in"),
        ("optimizer.lr=interval(0,1)", "add hydra/sweeper=search"),
        ("hydra.launcher.n_job=2", "n_job"),
    ],
)
def test_a_fault_in_the_last_job_is_found_before_the_first_starts(project, capsys, swept, message):
    assert main(["-m", *project.EMBEDDING, swept]) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_evaluation_is_swept(trained, capsys):
    before = snapshot(trained.path)
    assert main(["-m", "mode=evaluate", f"run_dir={trained.path}", "split=dev", "decode.max_length=1,9"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "finished" in line]
    assert ["9" in row for row in rows] == [True, False]
    assert snapshot(trained.path) == before
