import json

import pytest

from expframe import UserError
from expframe.core.tensorflow import v1
from tests.support import checkpoint

EVERY_STEP = ("train.eval_every=1", "logging.every=1")


def manifest(run):
    return json.loads((run.path / "run.json").read_text())


def kept(run):
    return sorted(int(path.stem.removeprefix("step-")) for path in run.path.glob("checkpoints/*.index"))


def test_the_last_few_checkpoints_and_the_best_are_kept(project):
    run = project.count(*EVERY_STEP, "model.counter.best_at=3", "train.steps=9", "train.checkpoint_every=2")
    assert (kept(run), manifest(run)["best_step"]) == ([2, 6, 8, 9], 2)


def test_the_test_set_is_scored_with_the_best_checkpoint(project):
    run = project.count(*EVERY_STEP, *project.TEST, "model.counter.best_at=3.25", "train.steps=6")
    assert run.metrics["test"] == run.metrics["dev"] == {"loss": 0.25}


def test_a_plateau_lowers_the_rate_across_a_restore(project):
    for steps in (3, 7):
        run = project.count(
            *EVERY_STEP, "model.counter.best_at=2", "optimizer.plateau.patience=2", f"train.steps={steps}"
        )
    assert [line["lr"] for line in run.history if line["split"] == "train"] == [1, 1, 1, 0.5, 0.5, 0.25, 0.25]
    assert checkpoint(run)["counter/table"][0, 0] == 5.5


def test_an_early_stopped_run_stays_finished(project):
    for steps in (3, 50, 100):
        run = project.count(*EVERY_STEP, "model.counter.best_at=3", "train.patience=3", f"train.steps={steps}")
    assert (run.step, run.status, manifest(run)["stopped_early"]) == (5, "finished", True)


def test_a_last_step_between_evaluations_may_be_the_best_but_steers_nothing(project, capsys):
    settings = ("train.eval_every=4", "model.counter.best_at=6.5", "train.patience=1")
    assert manifest(project.count(*settings, "train.steps=6"))["best_step"] == 6
    assert "still improving" in capsys.readouterr().out
    run = project.count(*settings, "train.steps=20")
    assert [line["step"] for line in run.history] == [4, 8]
    assert manifest(run)["best_step"] == 4
    assert "still improving" not in capsys.readouterr().out


def test_a_loss_that_is_not_finite_stops_the_run_before_it_is_saved(project):
    with pytest.raises(UserError, match="the loss is nan at step 3"):
        project.count("model.counter.nan_at=3", "train.checkpoint_every=1", "run_dir=run")
    stored = json.loads((project.path / "run/run.json").read_text())
    assert (stored["status"], stored["step"], checkpoint("run")["global_step"]) == ("failed", 2, 2)


def test_tensorboard_events_hold_what_the_history_holds(project):
    run = project.count(*EVERY_STEP, *project.TEST)
    (events,) = (run.path / "tensorboard").iterdir()
    found = {
        (it.step, v.tag): v.simple_value for it in v1.train.summary_iterator(str(events)) for v in it.summary.value
    }
    assert found == {
        (line["step"], f"{line['split']}/{name}"): line[name]
        for line in run.history
        for name in ("loss", "lr")
        if name in line
    }
    assert (4, "test/loss") in found
