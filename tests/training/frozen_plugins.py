"""Users' components for the start of a model, some of which must not be cached."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from expframe.components import Component, Features, Scope
from expframe.hooks import Hook

SCALE = 1.0


@dataclass(frozen=True)
class Deep(Component):
    """Two wide layers, with a `flaw` that makes the result more than a function of one example."""

    flaw: str = ""
    dropout: float = 0.0

    def build(self, scope: Scope, x: Features) -> dict[str, Features]:
        hidden = scope.dropout(tf.tanh(x.values @ scope.variable("inner", [x.width, 64])), self.dropout)
        values = SCALE * hidden @ scope.variable("outer", [64, 4])
        flawed = {
            "": lambda: values,
            "random": lambda: values + tf.random.normal(tf.shape(values)),
            "branch": lambda: values + tf.cond(tf.size(values) > 0, lambda: tf.random.normal([]), lambda: 0.0),
            "python": lambda: tf.ensure_shape(tf.numpy_function(np.tanh, [values], tf.float32, False), values.shape),
            "batch": lambda: values - tf.reduce_mean(values, 0),
            "padding": lambda: values - tf.reduce_mean(values, 1, keepdims=True),
        }
        output = x.with_values(flawed[self.flaw]())
        return {"output": output, "first": Features(output.values[:, 0])}


@dataclass(frozen=True)
class Mean(Component):
    """Reads the padding too, as a graft may."""

    def build(self, scope: Scope, x: Features) -> Features:
        return Features(tf.reduce_mean(x.values * scope.variable("gain", [x.width]), 1))


@dataclass(frozen=True)
class Noise(Component):
    def build(self, scope: Scope, x: Features) -> Features:
        return x.with_values(x.values + tf.cast(scope.training, tf.float32))


@dataclass(frozen=True)
class Picky(Component):
    """Refuses all data in training."""

    def build(self, scope: Scope, x: Features) -> Features:
        gain = scope.variable("gain", [x.width])
        return x.with_values(tf.debugging.check_numerics(x.values * gain / float(scope.path != "train"), "too large"))


class Stopper(Hook):
    def after_run(self, run_context, run_values):
        if self.step == 2:
            run_context.request_stop()


class Fetcher(Hook):
    def before_run(self, run_context):
        return tf.compat.v1.train.SessionRunArgs(tf.compat.v1.train.get_global_step())

    def after_run(self, run_context, run_values):
        assert run_values.results is not None


@dataclass(frozen=True)
class Tally(Component):
    """Passes its input on, and adds a line with the size of each batch that it is given to tally.txt."""

    def build(self, scope: Scope, x: Features) -> Features:
        with tf.control_dependencies([tf.print(tf.shape(x.values)[0], output_stream="file://tally.txt")]):
            return x.with_values(tf.identity(x.values))
