"""The collective ops by which replicas of a model average their gradients, and take over the first one's weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from expframe.core import Tensor, tf, v1

# Replicas meet in the ops that have the same key. Each shard that is broadcast has one, from the last of these on.
_AVERAGE, _ANNOUNCEMENT, _FIRST_SHARD = 1, 2, 3
_REPLICAS, _WORKERS = 1, 2


@dataclass(frozen=True)
class AllReduce:
    """One replica's part in a group of `size`. Its ops wait until every other replica has run the same."""

    size: int
    rank: int

    def average(
        self, values: Sequence[Tensor], shapes: Sequence[tuple[int, ...]], weight: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """The sum of the replicas' weights, and the weighted means of their values, with the same bits on all.

        They travel as one tensor, as each collective op takes several round trips. Sparse values travel whole, with a
        mark on each row in use, because a collective op has one shape for good.
        """
        groups = [_as_dense(*pair) for pair in zip(values, shapes, strict=True)]
        parts = [tf.ones([]), *(part for group in groups for part in group)]
        flat = tf.concat([tf.reshape(tf.cast(part, tf.float32), [-1]) for part in parts], 0)
        sums = _sum(flat * weight, self.size, _REPLICAS, _AVERAGE)
        pieces = tf.split(sums / sums[0], [math.prod(part.shape) for part in parts])
        pairs = zip(pieces[1:], parts[1:], strict=True)
        means = (tf.cast(tf.reshape(piece, part.shape), part.dtype) for piece, part in pairs)
        return sums[0], [_from_dense(*(next(means) for _ in group)) for group in groups]

    def broadcast(self, variables: Sequence[Tensor]) -> list[Tensor]:
        """For each variable, an op that gives it the value that it has in the first replica."""
        if self.size == 1:
            return [tf.no_op()] * len(variables)
        ops = []
        for key, variable in enumerate(variables, _FIRST_SHARD):
            group = {"group_size": self.size, "group_key": _REPLICAS, "instance_key": key}
            with v1.device(variable.device):
                if self.rank == 0:
                    ops.append(tf.raw_ops.CollectiveBcastSendV2(input=tf.reshape(variable, [-1]), **group).op)
                else:
                    size = [math.prod(variable.shape)]
                    value = tf.raw_ops.CollectiveBcastRecvV2(shape=size, T=variable.dtype, **group)
                    ops.append(variable.assign(tf.reshape(value, variable.shape), read_value=False))
        return ops


def announce(numbers: Tensor, workers: int, is_first: bool) -> Tensor:
    """The first worker's numbers, on every worker."""
    return _sum(numbers if is_first else tf.zeros_like(numbers), workers, _WORKERS, _ANNOUNCEMENT)


def _sum(values: Tensor, size: int, group: int, key: int) -> Tensor:
    if size == 1:
        return values
    keys = {"group_size": size, "group_key": group, "instance_key": key}
    total = tf.raw_ops.CollectiveReduceV2(input=values, ordering_token=[], merge_op="Add", final_op="Id", **keys)
    return tf.ensure_shape(total, values.shape)


def _as_dense(value: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
    if not isinstance(value, tf.IndexedSlices):
        return [tf.ensure_shape(value, shape)]
    parts = value.values, tf.ones(tf.shape(value.indices))
    values, uses = (tf.math.unsorted_segment_sum(part, value.indices, shape[0]) for part in parts)
    return [tf.ensure_shape(values, shape), tf.ensure_shape(uses, shape[:1])]


def _from_dense(values: Tensor, uses: Tensor | None = None) -> Tensor:
    if uses is None:
        return values
    rows = tf.where(uses > 0)[:, 0]
    return tf.IndexedSlices(tf.gather(values, rows), rows)
