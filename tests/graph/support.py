"""A small model without loops over the tests' project, and classes such as users write for it."""

from pathlib import Path

import expframe
from tests.support import Project, checkpoint

OWN_CLASSES = """
from dataclasses import dataclass

import tensorflow as tf

from expframe.components import Component, initializers


@dataclass(frozen=True)
class Mixer(Component):
    handle: bool = False

    def build(self, scope, x):
        def step(count, values):
            return count + 1, tf.tanh(values @ tf.reshape(scope.variable("mix", [2, 3, 6]), [6, 6]))

        mean = scope.variable("mean", [], initializers.zeros, trainable=False)
        scope.assign("mean", tf.reduce_mean(x.values))
        _, values = tf.while_loop(lambda count, _: count < 2, step, (0, x.values))
        if self.handle:
            scope.resource("mix")
        return x.with_values(values + scope.variable("bias", [6], initializers.zeros) - mean)


@dataclass(frozen=True)
class Homemade(Component):
    lora: int = 2
    same_as: str = "nothing"

    def build(self, scope, x):
        a, b = scope.variable("w/lora_a", [6, self.lora]), scope.variable("w/lora_b", [self.lora, 6])
        scale = scope.variable("w/lora_scale", [], initializers.ones)
        return x.with_values(x.values @ (scope.variable("w", [6, 6]) + scale * a @ b))
"""

MODEL = (
    *(argument for argument in Project.EMBEDDING if not argument.startswith("model.decoder")),
    "model.middle={_target_: expframe.components.Dense, inputs: {x: source_embedding}, units: 6}",
    "model.decoder={_target_: plugins.Pull, inputs: {x: middle}}",
    "optimizer.lr=0.05",
)


def train(*overrides):
    """source_embedding -> middle -> decoder."""
    return expframe.train([*MODEL, *overrides])


def own_class(name):
    """The override that makes `middle` one of the classes above."""
    Path("builder_classes.py").write_text(OWN_CLASSES)
    return f"model.middle._target_=builder_classes.{name}"


def weights(run, step=None):
    """A checkpoint's variables, without the optimizer's and the hooks' state."""
    others = ("/adam_m", "/adam_v", "/updates", "global_step", "expframe/state")
    return {name: value for name, value in checkpoint(run, step).items() if not name.endswith(others)}
