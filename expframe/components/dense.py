"""A fully connected layer."""

from dataclasses import dataclass
from typing import Literal

from expframe.config.structure import Count
from expframe.contract import Component, Features, Scope
from expframe.core import tf
from expframe.layers.feed_forward import dense


@dataclass(frozen=True)
class Dense(Component):
    """An affine map of the last axis: [..., n] -> [..., units]. Its variables are `kernel` [n, units] and `bias`."""

    units: Count
    """The width of the output."""
    activation: Literal["linear", "relu", "gelu", "tanh", "sigmoid"] = "linear"
    """The activation function."""

    def build(self, scope: Scope, x: Features) -> Features:
        values = dense(scope, x, self.units)
        return x.with_values(values if self.activation == "linear" else getattr(tf.nn, self.activation)(values))
