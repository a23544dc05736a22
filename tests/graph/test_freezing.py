from dataclasses import dataclass

import numpy as np
import pytest

from expframe import UserError
from expframe.components import Component, Features
from expframe.core import tf
from expframe.graph.optimizer import TrainStep
from tests.support import built, changed, checkpoint

GAIN = (
    "model.gain={_target_: plugins.Gain, inputs: {x: source_embedding}, dropout: 0.5}",
    "model.decoder.inputs.x=gain",
)
ENCODER = ("model.rnn={_target_: expframe.components.RNN, inputs: {x: source_embedding}}", "model.decoder.inputs.x=rnn")


def test_gradients_pass_through_a_frozen_component_whose_dropout_is_off(project):
    frozen = project.embed(*GAIN, "model.gain.freeze=true")
    assert {"source_embedding/table", "decoder/offset"} <= changed(checkpoint(frozen, 0), checkpoint(frozen))
    undropped = project.embed(*GAIN, "model.gain.freeze=true", "model.gain.dropout=0")
    assert not changed(checkpoint(frozen), checkpoint(undropped))


@pytest.mark.parametrize(("freeze", "loops"), [("true", 1), ("false", 2)])
def test_a_backward_pass_is_built_only_where_something_before_it_learns(project, freeze, loops):
    overrides = [*project.EMBEDDING, *ENCODER, "model.rnn.freeze=true", f"model.source_embedding.freeze={freeze}"]
    with built(overrides) as (model, session, _):
        before = len(session.graph.get_operations())
        TrainStep(model)
        assert sum(op.type == "LoopCond" for op in session.graph.get_operations()[before:]) == loops


@pytest.mark.parametrize(("rule", "learner"), [("only", "bias"), ("except", "kernel")])
def test_a_pattern_freezes_some_variables_and_leaves_them_no_optimizer_state(project, rule, learner):
    dense = "model.dense={_target_: expframe.components.Dense, inputs: {x: source_embedding}, units: 2}"
    run = project.embed(dense, "model.decoder.inputs.x=dense", f"model.dense.freeze={{{rule}: 'ker.*'}}")
    moved = {name for name in changed(checkpoint(run, 0), checkpoint(run)) if name.startswith("dense/")}
    assert moved == {f"dense/{learner}{slot}" for slot in ("", "/adam_m", "/adam_v", "/updates")}
    assert len([name for name in checkpoint(run) if name.startswith("dense/")]) == len(moved) + 1


def test_a_thaw_survives_a_restore_on_either_side_and_starts_its_optimizer_there(project):
    settings = [*GAIN, "model.gain.freeze={until_step: 3}", "train.checkpoint_every=1", "train.keep_last=9"]
    whole = project.embed(*settings, "train.steps=6", "run_dir=whole")
    for steps in (2, 3, 4, 6):
        pieces = project.embed(*settings, f"train.steps={steps}")
    assert not changed(checkpoint(whole), checkpoint(pieces))
    first, frozen, thawed = (checkpoint(whole, step) for step in (0, 3, 4))
    assert not [name for name in changed(first, frozen) if name.startswith("gain/")]
    # Adam's first update moves each value by the learning rate.
    np.testing.assert_allclose(np.abs(thawed["gain/gain"] - frozen["gain/gain"]), 0.002, rtol=1e-3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.source_embedding.freeze=true", "model.decoder.freeze=true"], "nothing to train"),
        (["model.decoder.freeze={only: off.}"], "off. does not match the full name of any variable. They are: offset"),
        (["model.decoder.freeze={except: set}"], "set does not match the full name of any variable"),
    ],
)
def test_freezing_everything_or_by_a_pattern_that_matches_nothing_is_refused(project, overrides, message):
    with pytest.raises(UserError, match=message):
        project.embed(*overrides)


@pytest.mark.parametrize(("vectors", "warns"), [("null", True), ("vectors.txt", False)])
def test_a_frozen_pretrained_component_after_a_new_one_draws_a_warning(project, capsys, vectors, warns):
    np.save("gain.npy", np.ones(6))
    pretrained = ["model.gain.init.arrays.gain=gain.npy", "model.gain.freeze=true", "model.source_embedding.dim=6"]
    project.embed(*GAIN, *pretrained, f"model.source_embedding.init.vectors={vectors}", "train.steps=0")
    assert ("model.gain is pretrained and frozen, but is fed by" in capsys.readouterr().err) == warns


@dataclass(frozen=True)
class QuickDropout(Component):
    rate: float

    def build(self, scope, x):
        return {"output": x, "mask": Features(scope.dropout(tf.ones([401, 251]), self.rate, quick=True))}


@pytest.mark.parametrize(("rate", "dropped"), [(0.1, 26 / 256), (0.0001, 1 / 256), (0.9999, 255 / 256)])
def test_quick_dropout_has_the_nearest_rate_keeps_the_mean_and_waits_for_a_thaw(project, rate, dropped):
    quick = f"_target_: {__name__}.QuickDropout, rate: {rate}, freeze: {{until_step: 1}}, inputs: {{x: data.source}}"
    with built([*project.COUNTER, f"model.quick={{{quick}}}"]) as (model, session, _):
        mask = model.build("train", model.config.decode).outputs["quick"]["mask"].values
        frozen, first, again, second = (session.run(mask, {model.step: step}) for step in (0, 1, 1, 2))
    assert (frozen == 1).all()
    assert (first == again).all() and (first != second).any()
    assert (first == 0).mean() == pytest.approx(dropped, abs=0.003)
    assert first.max() == pytest.approx(1 / (1 - dropped))
