"""Flattening of each example to one vector."""

from dataclasses import dataclass, replace

from expframe.contract import Component, Features, Scope
from expframe.core import tf


@dataclass(frozen=True)
class Flatten(Component):
    """All of an example's values as one vector: [batch, ...] -> [batch, n]. The padding of an array becomes zeros."""

    def build(self, scope: Scope, x: Features) -> Features:
        if x.values.shape.rank == (1 if x.lengths is None else 2):
            x = replace(x, values=x.values[..., None])
        x.require_vectors()
        if (size := x.values.shape[1:].num_elements()) is None:
            raise ValueError(f"it needs examples of one known size, not {x.values.shape[1:]}. Use a Pool instead.")
        return Features(tf.reshape(x.values if x.lengths is None else x.padded_with(0.0), [-1, size]))
