from tests.hooks.support import EVERY_STEP, manifest
from tests.support import checkpoint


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
