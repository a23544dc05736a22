"""Products with a model's weights, in float32 or bfloat16. Their operands and results are float32 either way."""

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

from expframe.core import Tensor, tf
from expframe.core.context import setting

_PRECISION = ContextVar("precision", default="float32")


def multiplying_in(precision: str) -> AbstractContextManager[None]:
    """Sets the type of the products that are built meanwhile, and of their gradients."""
    return setting(_PRECISION, precision)


def product(left: Tensor, right: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """As `tf.matmul`. In bfloat16 the operands and the result are rounded, and the sums in between are not."""
    result = tf.matmul(rounded(left), rounded(right), transpose_a, transpose_b)
    if result.dtype == tf.float32:
        return result
    # Reshaping sums up a sparse gradient, which would otherwise happen after it is rounded.
    return tf.ensure_shape(tf.reshape(tf.cast(result, tf.float32), tf.shape(result)), result.shape)


def rounded(values: Tensor) -> Tensor:
    """An operand as `product` takes it. Call it beforehand for values that several products share."""
    if values.dtype == (precision := _PRECISION.get()):
        return values
    # Weights come from outside a loop. Clearing the dependencies leaves the loop, so that they are rounded only once.
    with nullcontext() if values.op._get_control_flow_context() else tf.control_dependencies(None):
        return tf.cast(values, precision)
