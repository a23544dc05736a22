from dataclasses import dataclass
from typing import Literal

from expframe.contract.component import Component, Scope
from expframe.contract.wires import Features
from expframe.core.tensorflow import Tensor, tf


@dataclass(frozen=True)
class Pool(Component):
    """One vector an example: [batch, time, n] or [batch, height, width, n] -> [batch, n].

    Only the real positions of a sequence count, and an empty one gives zeros.
    """

    kind: Literal["mean", "max", "sum", "first", "last"] = "mean"
    """How positions are combined. `first` and `last` are for sequences."""

    def build(self, scope: Scope, x: Features) -> Features:
        x.require_vectors()
        if x.lengths is None and x.values.shape.rank > 3:
            return Features(self._over_image(x.values))
        return Features(self._over_time(x.as_sequence()))

    def _over_image(self, values: Tensor) -> Tensor:
        reductions = {"mean": tf.reduce_mean, "max": tf.reduce_max, "sum": tf.reduce_sum}
        if self.kind not in reductions:
            raise ValueError(f"an image of {values.shape[1:]} has no {self.kind} position. Use mean, max or sum.")
        return reductions[self.kind](values, list(range(1, values.shape.rank - 1)))

    def _over_time(self, x: Features) -> Tensor:
        inner = [1] * (x.values.shape.rank - 2)
        lengths = tf.reshape(x.lengths, [-1, *inner])
        if self.kind == "max":
            return tf.where(lengths > 0, tf.reduce_max(x.padded_with(x.values.dtype.min), 1), 0.0)
        values = x.padded_with(0.0)
        if self.kind in ("first", "last"):
            # Unlike a gather, this holds for a batch of no positions at all.
            position = tf.zeros_like(lengths) if self.kind == "first" else lengths - 1
            values *= tf.one_hot(position, tf.shape(values)[1], axis=1)
        total = tf.reduce_sum(values, 1)
        return total / tf.cast(tf.maximum(lengths, 1), total.dtype) if self.kind == "mean" else total
