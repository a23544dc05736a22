"""A vector for each word from its spelling."""

from dataclasses import dataclass

from expframe.components.text_cnn import TextCNN
from expframe.config.structure import Count
from expframe.contract import Component, Features, Scope, Text
from expframe.core import tf
from expframe.data.fields.details import Spelling
from expframe.layers.feed_forward import Depth

_BYTES = 256
# Their rows follow those of the bytes, so that a filter can tell a prefix or a suffix from the middle of a word.
_START, _END = _BYTES, _BYTES + 1


@dataclass(frozen=True)
class CharacterEncoder(Component):
    """A vector for each word of a text field, from its letters: `words` -> [batch, time, widths x filters].

    It sees the prefixes, suffixes and capitals of words that the vocabulary lacks too. It convolves over a word's UTF-8
    bytes, so it knows every script, and reads the first and last 20 of a longer word. Its variables are `table` and
    those of a `TextCNN`.
    """

    dim: Count = 32
    """The width of a byte's vector."""
    widths: tuple[Depth, ...] = (2, 3, 4)
    """How many bytes the filters span."""
    filters: Count = 32
    """The number of filters of each width."""

    def __post_init__(self) -> None:
        TextCNN(self.widths, self.filters)

    def build(self, scope: Scope, words: Features) -> Features:
        if not isinstance(words, Text) or Spelling.name not in words.details:
            raise ValueError("`words` must be wired to an input text field that is split into words, not subwords.")
        places = tf.where(words.mask)
        spelling = tf.gather_nd(words.details[Spelling.name], places)
        sizes = tf.reduce_sum(tf.cast(spelling >= 0, tf.int32), 1)
        marked = tf.pad(
            tf.pad(spelling, [[0, 0], [0, 1]], constant_values=-1), [[0, 0], [1, 0]], constant_values=_START
        )
        letters = scope.table("table", _END + 1, self.dim).lookup(tf.where(marked < 0, _END, marked))
        vectors = TextCNN(self.widths, self.filters).build(scope, Features(letters, sizes + 2))
        shape = tf.concat([tf.shape(words.values, tf.int64), [vectors.width]], 0)
        padded = tf.scatter_nd(places, vectors.values, shape)
        return words.with_values(tf.ensure_shape(padded, [None, None, vectors.width]))
