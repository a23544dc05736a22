"""A step whose gradients are computed for several shares of its batch, and then applied as one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from expframe.core.tensorflow import Tensor, tf


class MicroBatches:
    """Marks the tensors that part the computing of an update from its application.

    Running `fetches` on a share changes no variable. Feeding `combine`'s result to the update skips the model.
    """

    def __init__(self, count: Tensor) -> None:
        self._count = tf.identity(count)
        self._means: list[Tensor] = []
        self._rows: list[tuple[Tensor, Tensor]] = []
        self.count = tf.identity(self._count)

    @property
    def fetches(self) -> tuple[Tensor, list[Tensor], list[tuple[Tensor, Tensor]]]:
        return self._count, self._means, self._rows

    def mean(self, value: Tensor) -> Tensor:
        """The value of the whole batch, or its mean over the shares, each weighted by its count."""
        # The second identity is there because an op that is waited for runs even if its output is fed.
        if not isinstance(value, tf.IndexedSlices):
            self._means.append(tf.identity(value))
            return tf.identity(self._means[-1])
        self._rows.append((tf.identity(value.values), tf.identity(value.indices)))
        return tf.IndexedSlices(*map(tf.identity, self._rows[-1]))

    def combine(self, results: Iterable[Any]) -> dict[Tensor, Any]:
        total, weights = 0.0, 0.0
        sums: list[Any] = [0.0] * len(self._means)
        pieces: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in self._rows]
        for count, means, rows in results:
            weight = max(float(count), 1.0)
            total, weights = total + float(count), weights + weight
            for index, value in enumerate(means):
                sums[index] += value * weight
            for gathered, (values, indices) in zip(pieces, rows, strict=True):
                gathered.append((values * weight, indices))
        feed = {self._count: total} | {tensor: it / weights for tensor, it in zip(self._means, sums, strict=True)}
        for (values, indices), gathered in zip(self._rows, pieces, strict=True):
            feed[values] = np.concatenate([piece[0] for piece in gathered]) / weights
            feed[indices] = np.concatenate([piece[1] for piece in gathered])
        return feed
