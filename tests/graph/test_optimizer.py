from dataclasses import dataclass

import numpy as np
import pytest

from expframe.components import Component, Loss
from expframe.config.optimizer import OptimizerConfig
from expframe.core.tensorflow import tf
from expframe.graph.optimizer import TrainStep
from expframe.graph.update_rules import rule_for
from expframe.sources.base import VariableSpec
from tests.graph.support import train
from tests.support import built, changed, checkpoint

ROWS = [[4, 4, 5], [5, 6], [4]]


@dataclass(frozen=True)
class Quadratic(Component):
    """Half the sum of squares of a matrix, a bias and some rows of a table: each gradient is the value itself."""

    def build(self, scope, x):
        table = scope.table("table", x.vocabulary, 3, partitions=3)
        parts = [scope.variable("matrix", [2, 3]), scope.variable("bias", [3]), table.lookup(x.values)]
        return Loss(sum(map(tf.nn.l2_loss, parts)), 1)


def direction(name, gradient, state, count):
    if name == "sgd":
        return gradient, state
    if name == "adagrad":
        squares = state[0] + gradient**2
        return gradient / (np.sqrt(squares) + 1e-8), np.array([squares, squares])
    m, v = 0.9 * state[0] + 0.1 * gradient, 0.999 * state[1] + 0.001 * gradient**2
    return (m / (1 - 0.9**count)) / (np.sqrt(v / (1 - 0.999**count)) + 1e-8), np.array([m, v])


@pytest.mark.parametrize("name", ["sgd", "adagrad", "adam"])
def test_updates_follow_their_rule_and_touch_only_the_rows_in_use(project, name):
    overrides = [
        *project.COUNTER,
        f"model={{q: {{_target_: {__name__}.Quadratic, inputs: {{x: data.source}}, lr_scale: 0.5}}}}",
        *f"optimizer.name={name} optimizer.clip_norm=2.0 optimizer.weight_decay=0.3".split(),
    ]
    with built(overrides) as (model, session, _):
        step = TrainStep(model)
        session.run(tf.compat.v1.train.get_global_step().initializer)
        for variable in step.state:
            variable.allocate(session)
        expected = {key: variable.read(session).astype(float) for key, variable in model.variables.items()}
        states = {key: np.zeros((2, *value.shape)) for key, value in expected.items()}
        for count, ids in enumerate(ROWS, 1):
            session.run(step.op, {model.inputs["source"].values: [ids], step.rate: 0.2})
            uses = np.bincount(ids, minlength=len(expected["q/table"]))
            gradients = expected | {"q/table": expected["q/table"] * uses[:, None]}
            scale = min(1, 2 / np.sqrt(sum(np.sum(gradient**2) for gradient in gradients.values())))
            for key, value in expected.items():
                where = uses > 0 if key == "q/table" else slice(None)
                change, states[key][:, where] = direction(
                    name, scale * gradients[key][where], states[key][:, where], count
                )
                value[where] -= 0.1 * (change + (0 if key == "q/bias" else 0.3) * value[where])
        for key, variable in model.variables.items():
            np.testing.assert_allclose(variable.read(session), expected[key], atol=1e-5)


def test_accumulated_batches_are_one_large_batch(project):
    settings = ["optimizer=sgd", "optimizer.lr=0.1", "model.source_embedding.partitions=2", "logging.every=1"]
    large = project.embed(*settings, "train.batch_size=39")
    accumulated = project.embed(*settings, "train.batch_size=13", "train.accumulate=3")
    for name in ("source_embedding/table", "decoder/offset"):
        np.testing.assert_allclose(checkpoint(accumulated)[name], checkpoint(large)[name], rtol=1e-5, atol=1e-6)
    losses = [record["loss"] for record in large.history]
    assert [record["loss"] for record in accumulated.history] == pytest.approx(losses)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6), (2, 10, 6)])
def test_muon_moves_a_matrix_along_its_momentums_singular_vectors_by_about_as_much_in_each(shape):
    config, random = OptimizerConfig("muon", beta1=0.9), np.random.default_rng(0)
    gradient, momentum = (np.float32(random.normal(size=shape) * np.geomspace(1, 0.1, shape[-1])) for _ in range(2))
    rule = rule_for(config, VariableSpec("layer", "kernel", shape))
    change, (new,) = rule.direction(config, tf.constant(gradient), [tf.constant(momentum)], 1.0)
    np.testing.assert_allclose(new, 0.9 * momentum + gradient, rtol=1e-5)
    left, _, right = np.linalg.svd((0.9 * new.numpy() + gradient).reshape(-1, shape[-1]), full_matrices=False)
    singular = left.T @ change.numpy().reshape(-1, shape[-1]) @ right.T / (0.2 * 20**0.5)
    np.testing.assert_allclose(singular, np.diag(np.diag(singular)), atol=1e-4)
    assert np.diag(singular) == pytest.approx(np.ones(6), abs=0.35)


def test_muon_leaves_a_grafts_matrices_to_adam():
    spec = VariableSpec("graft", "embedding", (100, 8))
    assert rule_for(OptimizerConfig("muon"), spec, is_grafted=True).slots == ("adam_m", "adam_v")


def test_muon_leaves_tables_and_vectors_to_adam_and_continues_exactly_and_hands_over_to_adam(project):
    whole = train("optimizer=muon", "run_dir=whole")
    slots = {name for name in checkpoint(whole) if name.endswith(("/muon_momentum", "/adam_m"))}
    assert slots == {"middle/kernel/muon_momentum"} | {
        f"{name}/adam_m" for name in ("source_embedding/table", "middle/bias", "decoder/offset")
    }
    train("optimizer=muon", "run_dir=halves", "train.steps=2")
    assert not changed(checkpoint(whole), checkpoint(train("optimizer=muon", "run_dir=halves"))) - {"expframe/state"}
    fork = checkpoint(train("fork_from=whole", "run_dir=fork", "train.steps=5"))
    assert (fork["middle/kernel/updates"], fork["middle/bias/updates"]) == (1, 5)
