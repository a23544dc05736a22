"""Lets an encoder read texts that are longer than its positions allow, in windows that overlap by half."""

from expframe.contract import Features
from expframe.core import Tensor, tf


class Windows:
    """Cuts a batch of ids into windows, and joins the vectors that an encoder gives for those.

    Each window has the text's markers, such as [CLS] and [SEP], around its part of the text, and is at most `size` ids
    long. A text that fits is its own only window. `markers` is their number before and after a text.
    """

    def __init__(self, ids: Features, size: int, markers: tuple[int, int]) -> None:
        self._text, self._before = ids, markers[0]
        room = size - sum(markers)
        self._stride = -(-room // 2)
        self._margin = (room - self._stride) // 2
        self._excess = tf.maximum(tf.subtract(ids.lengths, size), 0)
        self._counts = 1 + (self._excess + self._stride - 1) // self._stride
        self._firsts = tf.cumsum(self._counts, exclusive=True)

        numbers = tf.ragged.range(self._counts, row_splits_dtype=tf.int32)
        example = numbers.value_rowids()
        excess, lengths = tf.gather(self._excess, example), tf.minimum(tf.gather(ids.lengths, example), size)
        position = tf.range(tf.minimum(tf.shape(ids.values)[1], size))
        is_closing = position >= size - markers[1]
        shift = tf.where(is_closing, excess[:, None], self._start(numbers.values, excess)[:, None])
        places = position + tf.where(position < self._before, 0, shift)
        values = tf.gather(tf.reshape(ids.values, [-1]), example[:, None] * tf.shape(ids.values)[1] + places)
        self.ids = Features(values, lengths, ids.vocabulary)
        """[windows, size]"""

    def join(self, vectors: Tensor) -> Tensor:
        """[windows, size, n] -> [batch, time, n]: each token's vector from a window that has it near its middle."""
        position = tf.range(tf.shape(self._text.values)[1])
        number = (position - self._before - self._margin) // self._stride
        number = tf.minimum(tf.maximum(number, 0), self._counts[:, None] - 1)
        offset = tf.where(self._text.mask, position - self._start(number, self._excess[:, None]), 0)
        joined = tf.gather_nd(vectors, tf.stack([self._firsts[:, None] + number, offset], -1))
        return self._text.with_values(joined).padded_with(0.0)

    def of_first(self, vectors: Tensor) -> Tensor:
        """[windows, n] -> [batch, n]: those of each text's first window."""
        return tf.gather_nd(vectors, self._firsts[:, None])

    def _start(self, number: Tensor, excess: Tensor) -> Tensor:
        """How far a window is shifted. The last one ends with the text, so that it too is full."""
        return tf.minimum(number * self._stride, excess)
