import signal
from pathlib import Path

import pytest

from expframe.cli import main
from expframe.config.files import ConfigFiles
from expframe.core.process import cores
from expframe.runs.job import resolve
from tests.support import CHECKOUT, process, wait_for
from tests.sweep.support import SABOTEUR, manifests

ENDLESS = ("train.steps=100000000", "train.eval_every=100000000", "train.checkpoint_every=100000000")


@pytest.mark.slow
def test_joblib_shares_out_the_cores_and_a_signal_saves_every_job(project):
    with process("-m", *project.COUNTER, *ENDLESS, "seed=1,2,3", "hydra/launcher=parallel") as child:
        for seed in (1, 2):
            wait_for(resolve([*project.COUNTER, *ENDLESS, f"seed={seed}"]).folder.checkpoints.path, child)
        child.terminate()
        assert "not started" in child.communicate()[0]
    assert child.returncode == 128 + signal.SIGTERM
    assert [(run["status"], run["step"] > 0) for run in manifests()] == [("interrupted", True)] * 2
    assert {run["starts"][0]["threads"] for run in manifests()} == {max(1, cores() // 2)}


@pytest.mark.slow
def test_a_preempted_submitit_job_saves_is_requeued_and_continues(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    Path("sabotage").write_text("2 SIGUSR2")
    assert main(["-m", *project.COUNTER, SABOTEUR, "restart=true", "hydra/launcher=submitit_local"]) == 0
    (manifest,) = manifests()
    assert (manifest["status"], manifest["step"]) == ("finished", 4)
    assert [(start["kind"], start["step"] in (2, 3)) for start in manifest["starts"]] == [
        ("first_run", False),
        ("restore", True),
    ]


def test_the_slurm_config_is_ready_to_requeue():
    launcher = ConfigFiles().load(["hydra/launcher=slurm"]).hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher")
    assert launcher.max_num_timeout > 0


@pytest.mark.slow
def test_optuna_steers_by_the_monitor_and_the_same_command_repeats_no_trial(project):
    search = ["hydra/sweeper=search", "hydra.sweeper.n_trials=4", "hydra.sweeper.sampler.n_startup_trials=2"]
    sweep = ["-m", *project.COUNTER, *search, "optimizer.lr=interval(0.1,9.0)", "logging.tensorboard=false"]
    assert main(sweep) == 0
    result = Path("outputs/seq2seq_w2v/.sweep/optimization_results.yaml").read_text()
    assert f"best_value: {min(run['metrics']['dev']['loss'] for run in manifests())}" in result
    assert main(sweep) == 0
    assert [len(run["starts"]) for run in manifests()] == [1] * 4
