"""Pooling over time or over an image."""

from dataclasses import dataclass

from expframe.contract import Component, Features, Scope
from expframe.core import tf
from expframe.layers.feed_forward import PoolKind, pool_over_time


@dataclass(frozen=True)
class Pool(Component):
    """One vector for each example: [batch, time, n] or [batch, height, width, n] -> [batch, n].

    Padding is ignored, and an empty sequence gives zeros.
    """

    kind: PoolKind = "mean"
    """How positions are combined. `first` and `last` are for sequences."""

    def build(self, scope: Scope, x: Features) -> Features:
        x.require_vectors()
        if x.lengths is not None or x.values.shape.rank <= 3:
            return Features(pool_over_time(x.as_sequence(), self.kind))
        reductions = {"mean": tf.reduce_mean, "max": tf.reduce_max, "sum": tf.reduce_sum}
        if self.kind not in reductions:
            raise ValueError(f"an image of {x.values.shape[1:]} has no {self.kind} position. Use mean, max or sum.")
        return Features(reductions[self.kind](x.values, list(range(1, x.values.shape.rank - 1))))
