"""What the heads that compare vectors have in common."""

from expframe.contract import Features
from expframe.core import Tensor, listing, tf

_SMALLEST_SQUARED_LENGTH = 1e-24


def unit_vectors(**ports: Features) -> list[Tensor]:
    """Each port's [batch, n] at length 1, so that a dot product is a cosine. All must have the same width.

    A zero vector, as of an empty text, stays zero and gets no gradient.
    """
    for features in ports.values():
        features.require_one_vector()
    if len({features.width for features in ports.values()}) > 1:
        widths = listing(f"{port} has {features.width}" for port, features in ports.items())
        raise ValueError(f"it compares vectors of one width, and {widths}. Put a Dense in between.")
    return [_normalise(tf.cast(features.values, tf.float32)) for features in ports.values()]


def _normalise(vectors: Tensor) -> Tensor:
    squared = tf.reduce_sum(tf.square(vectors), 1, keepdims=True)
    is_zero = squared < _SMALLEST_SQUARED_LENGTH
    # The inner `where` keeps an infinite derivative out of the branch that is not taken, where it would become NaN.
    return vectors * tf.where(is_zero, 0.0, tf.math.rsqrt(tf.where(is_zero, 1.0, squared)))
