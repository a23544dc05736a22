"""Packs a batch's tokens end to end, so that only attention spends any time on padding."""

from collections.abc import Callable

from expframe.contract import Features, Scope
from expframe.core import Tensor, tf
from expframe.layers.gradients import with_gradient_in_training


class Packing:
    """Moves values between [tokens, width], without padding, and the padded forms.

    Each move is one gather, and so is its gradient. That is exact because attention gives padding no weight.
    """

    def __init__(self, scope: Scope, sequence: Features, heads: int) -> None:
        self._scope, self._heads, self.mask = scope, heads, sequence.mask
        self._batch, time = tf.unstack(tf.shape(self.mask))
        self._places = tf.where(self.mask)
        example, position = tf.unstack(tf.cast(self._places, tf.int32), axis=1)
        self._starts = tf.cumsum(sequence.lengths, exclusive=True)
        # Padding repeats an example's first token.
        self._token_at = self._starts[:, None] + tf.where(self.mask, tf.range(time), 0)
        head = tf.range(heads)
        self._by_head = self._token_at[:, None] * heads + head[:, None]
        self._by_token = (example[:, None] * heads + head) * time + position[:, None]

    def pack(self, padded: Tensor) -> Tensor:
        """[batch, time, ...] -> [tokens, ...]"""
        return tf.gather_nd(padded, self._places)

    def unpack(self, packed: Tensor) -> Tensor:
        """[tokens, width] -> [batch, time, width], zero at padding."""
        shape = tf.concat([tf.shape(self.mask, tf.int64), [packed.shape[1]]], 0)
        return tf.ensure_shape(tf.scatter_nd(self._places, packed, shape), [None, None, packed.shape[1]])

    def first(self, packed: Tensor) -> Tensor:
        """[tokens, width] -> [batch, width]: each example's first token."""

        def gather(values: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
            rows = self._starts
            return tf.gather(values, rows), lambda gradient: tf.scatter_nd(rows[:, None], gradient, tf.shape(values))

        return with_gradient_in_training(self._scope, gather)(packed)

    def split_heads(self, packed: Tensor) -> Tensor:
        """[tokens, width] -> [batch, heads, time, width / heads]"""
        width = packed.shape[1]
        return with_gradient_in_training(
            self._scope, lambda x: (self._split(x, width), lambda d: self._join(d, width))
        )(packed)

    def join_heads(self, split: Tensor, width: int) -> Tensor:
        """The inverse of `split_heads`."""
        keep = tf.cast(self.mask, tf.float32)[:, None, :, None]
        return with_gradient_in_training(
            self._scope, lambda x: (self._join(x, width), lambda d: self._split(d, width) * keep)
        )(split)

    def _split(self, packed: Tensor, width: int) -> Tensor:
        return tf.gather(tf.reshape(packed, [-1, width // self._heads]), self._by_head)

    def _join(self, split: Tensor, width: int) -> Tensor:
        return tf.reshape(tf.gather(tf.reshape(split, [-1, width // self._heads]), self._by_token), [-1, width])
