import io
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from tests.hooks.support import EVERY_STEP, SETTINGS, manifest
from tests.support import changed, checkpoint


def kept(run):
    return sorted(int(path.stem.removeprefix("step-")) for path in run.path.glob("checkpoints/*.index"))


def test_the_last_few_checkpoints_and_the_best_are_kept(project):
    run = project.count(*EVERY_STEP, "model.counter.best_at=3", "train.steps=9", "train.checkpoint_every=2")
    assert (kept(run), manifest(run)["best_step"]) == ([2, 6, 8, 9], 2)


@pytest.mark.parametrize("room", [0, pytest.param(3000, marks=pytest.mark.slow)])
def test_a_full_disk_gives_a_clear_error_and_leaves_the_last_checkpoint_good(project, room):
    resource = pytest.importorskip("resource")
    settings = [*SETTINGS, "model.source_embedding.init.vectors=null", "model.source_embedding.dim=30"]
    project.embed(*settings)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room + (Path("run/run.json").stat().st_size if room else 0), limits[1]))
    try:
        with redirect_stdout(io.StringIO()), pytest.raises(UserError, match=r"cannot be written.*Make room"):
            project.embed(*settings, "train.steps=900")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    steps = expframe.load("run").step + 4
    run = project.embed(*settings, f"train.steps={steps}")
    assert not changed(checkpoint(run), checkpoint(project.embed(*settings, f"train.steps={steps}", "run_dir=whole")))
    assert not list(Path("run").rglob("*.partial"))


def test_weights_that_overflow_after_a_finite_loss_reach_no_checkpoint(project):
    with pytest.raises(UserError, match="the sum of counter/table is inf at step 1"):
        project.count(*SETTINGS, "optimizer.lr=3e38", "train.checkpoint_every=1")
    assert checkpoint("run")["global_step"] == 0


def test_finite_weights_whose_outputs_overflow_replace_no_checkpoint_and_the_failed_run_warns(project, capsys):
    with pytest.raises(UserError, match="the loss of the new weights is inf at step 1") as error:
        project.embed("run_dir=run", "optimizer.lr=1e30", "train.checkpoint_every=1", "train.keep_last=1")
    run = expframe.load("run")
    assert kept(run) == [0]
    run.vectors("source_embedding")
    assert "failed. These are its weights of step 0, from before any training" in capsys.readouterr().err
    advised = str(error.value).rstrip(".").rpartition(" ")[2]
    assert expframe.train([advised, "optimizer.lr=0.1", "train.steps=1"]).status == "finished"


def test_weights_that_have_blown_up_replace_no_checkpoint_though_their_loss_is_finite(project):
    with pytest.raises(UserError, match="the norm of counter/table is inf at step 1"):
        project.count(*SETTINGS, "optimizer.lr=1e30", "train.checkpoint_every=1", "train.keep_last=1")
    assert kept(expframe.load("run")) == [0]


def test_weights_that_were_huge_from_the_start_are_trained(project):
    np.save("huge.npy", np.full((2, 3), 1e30, np.float32))
    run = project.count("model.counter.init.arrays={table: huge.npy}", "model.counter.nan_at=1e35", "train.steps=1")
    assert (run.status, kept(run)[-1]) == ("finished", 1)
