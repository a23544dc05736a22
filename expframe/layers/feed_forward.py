"""The simplest layers: products with a kernel, and pooling over time."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

from expframe.config.structure import Bounds
from expframe.contract import Features, Scope, zeros
from expframe.core import Tensor, tf
from expframe.layers.products import product

PoolKind = Literal["mean", "max", "sum", "first", "last"]
Depth = Annotated[int, Bounds(at_least=1, below=1_000)]
"""A number of layers, or of a filter's positions. Each adds ops, so a graph of a million would take days to build."""


class LowRankUpdate(NamedTuple):
    """The two terms of a kernel that LoRA adapts, which it carries as its attribute `low_rank`.

    To multiply by each on its own spares training a gradient as large as the kernel.
    """

    base: Tensor
    apply: Callable[[Tensor], Tensor]
    """What the update adds to the product of [rows, n] with `base`."""


def is_adapted(kernel: Tensor) -> bool:
    """Whether a value from `scope.variable` is a sum that LoRA made. Outside training its `low_rank` is None."""
    return hasattr(kernel, "low_rank")


def matmul(values: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """[..., n] x [n, m] + [m] as one product of matrices. `@` would make a product for each leading index."""
    rows = values if values.shape.rank == 2 else tf.reshape(values, [-1, kernel.shape[0]])
    update: LowRankUpdate | None = getattr(kernel, "low_rank", None)
    result = product(rows, update.base if update else kernel)
    if bias is not None:
        result = tf.nn.bias_add(result, bias)
    if update:
        result = tf.add_n([result, update.apply(rows)])
    if values.shape.rank == 2:
        return result
    shaped = tf.reshape(result, tf.concat([tf.shape(values)[:-1], [kernel.shape[1]]], 0))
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
