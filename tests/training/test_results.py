from pathlib import Path

from tests.hooks.support import EVERY_STEP, SETTINGS


def test_the_test_set_is_scored_with_the_best_checkpoint(project):
    run = project.count(*EVERY_STEP, *project.TEST, "model.counter.best_at=3.25", "train.steps=6")
    assert run.metrics["test"] == run.metrics["dev"] == {"loss": 0.25}


def test_a_damaged_best_checkpoint_costs_the_test_score_and_not_the_run(project, capsys):
    settings = [*SETTINGS, *project.TEST, "model.counter.best_at=3", "train.eval_every=2"]
    project.count(*settings)
    Path("run/checkpoints/step-2.index").write_bytes(b"")
    run = project.count(*settings, "train.steps=6")
    assert (run.status, "test" in run.metrics) == ("finished", False)
    assert "checkpoint=last" in capsys.readouterr().err
