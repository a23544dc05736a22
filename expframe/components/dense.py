from dataclasses import dataclass
from typing import Literal

from expframe.components.base import Component, Scope
from expframe.components.cells import matmul
from expframe.components.initializers import zeros
from expframe.components.wires import Features
from expframe.config.structure import Count
from expframe.core.tensorflow import tf


@dataclass(frozen=True)
class Dense(Component):
    """An affine map of the last axis: [..., n] -> [..., units]. Its variables are `kernel` [n, units] and `bias`."""

    units: Count
    """The width of the result."""
    activation: Literal["linear", "relu", "gelu", "tanh", "sigmoid"] = "linear"
    """The function applied to it."""

    def build(self, scope: Scope, x: Features) -> Features:
        kernel = scope.variable("kernel", [x.width, self.units])
        values = matmul(x.values, kernel) + scope.variable("bias", [self.units], zeros)
        return x.with_values(values if self.activation == "linear" else getattr(tf.nn, self.activation)(values))
