"""What a text tells of its words besides their ids. Each detail is computed only for a model that reads it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from expframe.core import Tensor, tf
from expframe.data.columns import IdColumn, TokenColumn
from expframe.data.tokenizers import Tokenizer
from expframe.data.vocabulary import Vocabulary

# Of a longer word, as many bytes are kept from its start and from its end, where its prefix and suffix are.
_EDGE_BYTES = 20


class Detail(ABC):
    """An array of int32 with an entry for each word of each example, which is padded with -1."""

    name: ClassVar[str]
    shape: ClassVar[tuple[None, ...]]
    """Of one example."""
    serving_note: ClassVar[str] = ""
    """What the caller of a SavedModel must give, if `from_given` cannot compute it."""

    @abstractmethod
    def encoder(
        self, texts: TokenColumn, tokenizer: Tokenizer, vocabulary: Vocabulary
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The function from the rows of some examples to their batch."""

    def from_given(self, given: Tensor, tokenizer: Tokenizer) -> Tensor | None:
        """`encoder` in the graph, from what the caller of a SavedModel gives for the field."""
        return None


class Spelling(Detail):
    """The UTF-8 bytes of each word, known or not: [batch, words, bytes]."""

    name, shape = "spelling", (None, None)

    def encoder(
        self, texts: TokenColumn, tokenizer: Tokenizer, vocabulary: Vocabulary
    ) -> Callable[[np.ndarray], np.ndarray]:
        words = [_edges(word.encode()) for word in texts.types]
        sizes = np.array([*map(len, words), 0])
        # The last row is that of padding.
        table = np.full((len(sizes), 2 * _EDGE_BYTES), -1, np.int16)
        table[np.arange(table.shape[1]) < sizes[:, None]] = np.frombuffer(b"".join(words), np.uint8)
        types = IdColumn(texts, np.arange(len(words)), np.ones(len(words), np.int64))

        def encode(rows: np.ndarray) -> np.ndarray:
            batch = types.padded(rows, len(words))
            return table[batch, : max(1, sizes[batch].max())].astype(np.int32)

        return encode

    def from_given(self, given: Tensor, tokenizer: Tokenizer) -> Tensor:
        words = tokenizer.split_tensor(given).to_tensor("")
        words = tf.pad(words, [[0, 0], [0, tf.maximum(0, 1 - tf.shape(words)[1])]], constant_values="")
        tail = tf.maximum(tf.strings.length(words) - _EDGE_BYTES, 0)
        edges = tf.strings.substr(words, 0, _EDGE_BYTES) + tf.strings.substr(words, tail, tail * 0 + _EDGE_BYTES)
        words = tf.where(tail > _EDGE_BYTES, edges, words)
        spelling = tf.cast(tf.io.decode_raw(words, tf.uint8, fixed_length=2 * _EDGE_BYTES), tf.int32)
        return tf.where(tf.sequence_mask(tf.strings.length(words), 2 * _EDGE_BYTES), spelling, -1)


class WordStarts(Detail):
    """The position of each word's first subword: [batch, words]. A text that is cut lacks its last words."""

    name, shape = "word_starts", (None,)
    serving_note = "the position of each word's first id, padded with -1"

    def encoder(
        self, texts: TokenColumn, tokenizer: Tokenizer, vocabulary: Vocabulary
    ) -> Callable[[np.ndarray], np.ndarray]:
        starts = tokenizer.word_starts(vocabulary, texts)
        return lambda rows: starts.padded(rows, -1)


def _edges(word: bytes) -> bytes:
    return word if len(word) <= 2 * _EDGE_BYTES else word[:_EDGE_BYTES] + word[-_EDGE_BYTES:]
