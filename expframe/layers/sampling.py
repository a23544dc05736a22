"""Draws tokens at random, with temperature, top-k and top-p, in the order in which transformers applies them."""

from expframe.config.decode import Decoding
from expframe.core import Tensor, tf

_RANDOM_BITS = 24


def draw(probabilities: Tensor, keys: Tensor, decode: Decoding) -> Tensor:
    """A token's id [rows] for each row of [rows, tokens]. One whose probability is not positive is never drawn.

    `keys` [rows, n] are whole numbers that stand in for a random state: the same keys make the same draw, whatever the
    other rows are.
    """
    tokens = probabilities.shape[1]
    weights, ids = tf.maximum(probabilities, 0.0), None
    if decode.top_k or decode.top_p < 1:
        weights, ids = tf.math.top_k(weights, min(decode.top_k or tokens, tokens))
    if decode.temperature != 1:
        relative = tf.math.divide_no_nan(weights, tf.reduce_max(weights, 1, keepdims=True))
        weights = tf.where(relative > 0, relative ** (1 / decode.temperature), 0.0)
    # In float32, a sum near 1 would not grow by a rare token's probability.
    cumulative = tf.cumsum(tf.cast(weights, tf.float64), 1)
    total = cumulative[:, -1:]
    if decode.top_p < 1:
        total = tf.gather(cumulative, tf.searchsorted(cumulative, decode.top_p * total), batch_dims=1)
    places = tf.searchsorted(cumulative, _uniform(keys)[:, None] * total)[:, 0]
    return places if ids is None else tf.gather(ids, places, batch_dims=1)


def _uniform(keys: Tensor) -> Tensor:
    """A number strictly between 0 and 1 for each row. TensorFlow's generators take one seed for a whole tensor."""
    bits = tf.bitcast(tf.fingerprint(tf.cast(keys, tf.int64)), tf.int64) % 2**_RANDOM_BITS
    return (tf.cast(bits, tf.float64) + 0.5) / 2**_RANDOM_BITS
