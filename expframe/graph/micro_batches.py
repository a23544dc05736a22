"""Gradient accumulation: one update from the gradients of several batches, which are computed in turn."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from expframe.core import Tensor, tf


class MicroBatches:
    """Cuts the graph between the computing of an update and its application.

    Run `fetches` on each micro-batch, which changes no variable. Then run the update with the feed that `combine` makes
    of the results, which skips the model. Without that feed, the same graph makes an ordinary step.
    """

    def __init__(self, count: Tensor) -> None:
        self._count = tf.identity(count)
        self._dense: list[Tensor] = []
        self._sparse: list[tuple[Tensor, Tensor]] = []
        self.fetches = self._count, self._dense, self._sparse
        self.count = tf.identity(self._count)

    def mean(self, value: Tensor) -> Tensor:
        """The value of the whole batch, or its mean over the micro-batches, each weighted by its count."""
        # The second identity is there because a control dependency runs an op even if its output is fed.
        if not isinstance(value, tf.IndexedSlices):
            self._dense.append(tf.identity(value))
            return tf.identity(self._dense[-1])
        self._sparse.append((tf.identity(value.values), tf.identity(value.indices)))
        return tf.IndexedSlices(*map(tf.identity, self._sparse[-1]))

    def combine(self, results: Iterable[Any]) -> dict[Tensor, Any]:
        total_count, total_weight = 0.0, 0.0
        sums: dict[Tensor, Any] = dict.fromkeys(self._dense, 0.0)
        parts: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in self._sparse]
        for count, dense, sparse in results:
            weight = max(float(count), 1.0)
            total_count, total_weight = total_count + float(count), total_weight + weight
            for tensor, value in zip(self._dense, dense, strict=True):
                sums[tensor] += value * weight
            for gathered, (values, indices) in zip(parts, sparse, strict=True):
                gathered.append((values * weight, indices))
        feed = {self._count: total_count} | {tensor: total / total_weight for tensor, total in sums.items()}
        for (values, indices), gathered in zip(self._sparse, parts, strict=True):
            feed[values] = np.concatenate([part[0] for part in gathered]) / total_weight
            feed[indices] = np.concatenate([part[1] for part in gathered])
        return feed
