import json

from expframe.core.tensorflow import v1
from tests.hooks.support import EVERY_STEP
from tests.support import changed, checkpoint


def test_tensorboard_events_hold_what_the_history_holds(project):
    run = project.count(*EVERY_STEP, *project.TEST)
    (events,) = (run.path / "tensorboard").iterdir()
    found = {
        (event.step, value.tag): value.simple_value
        for event in v1.train.summary_iterator(str(events))
        for value in event.summary.value
    }
    assert found == {
        (line["step"], f"{line['split']}/{name}"): line[name]
        for line in run.history
        for name in ("loss", "lr")
        if name in line
    }
    assert (4, "test/loss") in found


def test_a_profile_is_a_trace_of_one_step_and_changes_nothing(project):
    plain = project.embed("train.batch_tokens=40", "run_dir=plain")
    project.embed("train.batch_tokens=40", "train.steps=2")
    run = project.embed("train.batch_tokens=40", "train.profile=true")
    events = json.loads((run.path / "profile" / "step-4.json").read_text())["traceEvents"]
    assert "ResourceScatterSub" in {event["name"] for event in events}
    assert not changed(checkpoint(plain), checkpoint(run))


def test_a_trace_that_would_lack_the_gradients_draws_a_warning(project, capsys):
    project.count("train.profile=true", "train.accumulate=2")
    assert "train.profile sees no gradients" in capsys.readouterr().err
