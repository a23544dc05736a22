"""The simplest layers: products with a kernel, and pooling over time."""

from typing import Annotated, Literal

from expframe.config.structure import Bounds
from expframe.contract import Features, Scope, zeros
from expframe.core import Tensor, tf

PoolKind = Literal["mean", "max", "sum", "first", "last"]
Depth = Annotated[int, Bounds(at_least=1, below=1_000)]
"""A number of layers, or of a filter's positions. Each adds ops, so a graph of a million would take days to build."""


def matmul(values: Tensor, kernel: Tensor) -> Tensor:
    """[..., n] x [n, m] as one product of matrices. `@` would make a product for each leading index."""
    if values.shape.rank == 2:
        return values @ kernel
    product = tf.reshape(values, [-1, kernel.shape[0]]) @ kernel
    shaped = tf.reshape(product, tf.concat([tf.shape(values)[:-1], [kernel.shape[1]]], 0))
    shaped.set_shape([*values.shape[:-1], kernel.shape[1]])
    return shaped


def dense(scope: Scope, x: Features, units: int) -> Tensor:
    """[..., n] -> [..., units], with the variables `kernel` and `bias`."""
    return matmul(x.values, scope.variable("kernel", [x.width, units])) + scope.variable("bias", [units], zeros)


def pool_over_time(x: Features, kind: PoolKind) -> Tensor:
    """[batch, time, ...] -> [batch, ...]. Padding is ignored, and an empty sequence gives zeros."""
    lengths = tf.reshape(x.lengths, [-1, *[1] * (x.values.shape.rank - 2)])
    if kind == "max":
        return tf.where(lengths > 0, tf.reduce_max(x.padded_with(x.values.dtype.min), 1), 0.0)
    values = x.padded_with(0.0)
    if kind in ("first", "last"):
        # Unlike a gather, this works for a batch whose sequences are all empty.
        position = tf.zeros_like(lengths) if kind == "first" else lengths - 1
        values *= tf.one_hot(position, tf.shape(values)[1], axis=1)
    total = tf.reduce_sum(values, 1)
    return total / tf.cast(tf.maximum(lengths, 1), total.dtype) if kind == "mean" else total
