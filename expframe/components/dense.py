from dataclasses import dataclass
from typing import Literal

from expframe.config.structure import Count
from expframe.contract.component import Component, Scope
from expframe.contract.initializers import zeros
from expframe.contract.wires import Features
from expframe.core.tensorflow import tf
from expframe.layers.cells import matmul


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
