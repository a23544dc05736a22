import json
import re
import signal
from pathlib import Path

import pytest

from expframe.cli import main
from expframe.config.files import ConfigFiles
from expframe.core.process import cores
from expframe.files.cache import cache_root
from expframe.runs.job import resolve
from tests.support import changed, checkpoint, process, snapshot, wait_for

SABOTEUR = "hooks.s._target_=plugins.Saboteur"
ENDLESS = ("train.steps=100000000", "train.eval_every=100000000", "train.checkpoint_every=100000000")


def manifests():
    found = (json.loads(file.read_text()) for file in sorted(Path("outputs").glob("*/*/run.json")))
    return sorted(found, key=lambda manifest: manifest["starts"][0]["time"])


def ending(printed):
    """From the table on."""
    return printed[printed.rindex("\n\n", 0, printed.index("\n\nTo export")) :]


def test_a_sweep_that_is_killed_and_started_again_ends_like_one_left_alone(project, capsys):
    sweep = ["-m", *project.EMBEDDING, SABOTEUR, "vectors=none,frozen,fine_tuned", "seed=1,2,3", "optimizer.lr=0.1"]
    assert main(sweep) == 0
    alone = capsys.readouterr().out
    Path("outputs").rename("alone")

    Path("sabotage").write_text("3 SIGKILL 5")
    with process(*sweep) as child:
        child.communicate()
    assert child.returncode == -signal.SIGKILL
    assert sorted(it["status"] for it in manifests()) == ["finished"] * 4 + ["running"]
    assert main(sweep) == 0
    again = capsys.readouterr().out
    assert "9 jobs, of which 4 have finished" in again
    assert sorted(len(it["starts"]) for it in manifests()) == [1] * 8 + [2]
    assert ending(again) == ending(alone)
    assert {tuple(it["variables"]["source_embedding/table"]["shape"]) for it in manifests()} == {(12, 6)}
    assert sum(bool(it["sources"]) for it in manifests()) == 6
    assert len(list((cache_root() / "vectors").rglob("*.json"))) == 1


def test_a_job_has_the_weights_of_its_single_command_and_the_winner_is_the_best_on_average(project, capsys):
    assert main(["-m", *project.EMBEDDING, "optimizer.lr=0.1,0.5,0.01", "seed=1,2"]) == 0
    winner = Path(re.search(r"mode=export run_dir=(\S+)", capsys.readouterr().out)[1])
    overrides = json.loads((winner / "run.json").read_text())["overrides"]
    assert overrides["optimizer.lr"] == 0.5
    single = project.embed("optimizer.lr=0.5", f"seed={overrides['seed']}", "run_dir=single")
    assert not changed(checkpoint(single), checkpoint(winner))


def test_a_failed_job_leaves_its_traceback_stops_no_other_and_is_retried(project):
    sweep = ["-m", *project.COUNTER, SABOTEUR, "seed=1,2"]
    Path("sabotage").write_text("2 crash")
    assert main(sweep) == 1
    assert sorted(it["status"] for it in manifests()) == ["failed", "finished"]
    (traceback,) = Path("outputs").rglob("traceback.txt")
    assert "RuntimeError: crash" in traceback.read_text()
    assert main(sweep) == 0
    assert not traceback.exists()
    before = snapshot("outputs")
    assert (main(sweep), snapshot("outputs")) == (0, before)
    assert main([*sweep, "train.steps=6"]) == 0
    assert [it["step"] for it in manifests()] == [6, 6]


def test_ctrl_c_saves_the_running_job_and_starts_no_other(project):
    Path("sabotage").write_text("2 SIGINT")
    assert main(["-m", *project.COUNTER, SABOTEUR, "seed=1,2"]) == 130
    assert [(it["status"], it["step"] in (2, 3)) for it in manifests()] == [("interrupted", True)]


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


def test_joblib_shares_out_the_cores_and_a_signal_saves_every_job(project):
    with process("-m", *project.COUNTER, *ENDLESS, "seed=1,2,3", "hydra/launcher=parallel") as child:
        for seed in (1, 2):
            wait_for(resolve([*project.COUNTER, *ENDLESS, f"seed={seed}"]).folder.checkpoints.path, child)
        child.terminate()
        assert "not started" in child.communicate()[0]
    assert child.returncode == 128 + signal.SIGTERM
    assert [(it["status"], it["step"] > 0) for it in manifests()] == [("interrupted", True)] * 2
    assert {it["starts"][0]["threads"] for it in manifests()} == {max(1, cores() // 2)}


def test_a_preempted_submitit_job_saves_is_requeued_and_continues(project):
    Path("sabotage").write_text("2 SIGUSR2")
    assert main(["-m", *project.COUNTER, SABOTEUR, "restart=true", "hydra/launcher=submitit_local"]) == 0
    (manifest,) = manifests()
    assert (manifest["status"], manifest["step"]) == ("finished", 4)
    assert [(it["kind"], it["step"] in (2, 3)) for it in manifest["starts"]] == [
        ("first_run", False),
        ("restore", True),
    ]


def test_the_slurm_config_is_ready_to_requeue():
    launcher = ConfigFiles().load(["hydra/launcher=slurm"]).hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher")
    assert launcher.max_num_timeout > 0


def test_optuna_steers_by_the_monitor_and_the_same_command_repeats_no_trial(project):
    search = ["hydra/sweeper=search", "hydra.sweeper.n_trials=4", "hydra.sweeper.sampler.n_startup_trials=2"]
    sweep = ["-m", *project.COUNTER, *search, "optimizer.lr=interval(0.1,9.0)", "logging.tensorboard=false"]
    assert main(sweep) == 0
    result = Path("outputs/seq2seq_w2v/.sweep/optimization_results.yaml").read_text()
    assert f"best_value: {min(it['metrics']['dev']['loss'] for it in manifests())}" in result
    assert main(sweep) == 0
    assert [len(it["starts"]) for it in manifests()] == [1] * 4
