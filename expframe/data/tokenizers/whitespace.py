"""Tokenizers that know only white space, in Python and in core TensorFlow ops.

No op brings text into Unicode's normal form C, so for a SavedModel that step is the caller's.
"""

from collections.abc import Sequence

import numpy as np

from expframe.core import Tensor, tf, with_assertion
from expframe.data.columns import IdColumn, TokenColumn
from expframe.data.tokenizers.base import Tokenizer
from expframe.data.vocabulary import LookupTables, Vocabulary

# What `str.split` splits at. RE2's \s is ASCII alone.
_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"


class WhitespaceTokenizer(Tokenizer):
    """Splits at white space, for text that is tokenised already.

    A subclass that overrides `split` or `join` must override its counterpart on tensors, or a SavedModel would
    tokenise differently from training.
    """

    in_graph = True

    def split_tensor(self, given: Tensor) -> Tensor:
        return tf.strings.split(self.normalise_tensor(given))

    def join_tensor(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        spaced = tf.where(tf.range(tf.shape(tokens)[1]) > 0, " " + tokens, tokens)
        return tf.strings.reduce_join(super().join_tensor(spaced, lengths), axis=1)

    def normalise_tensor(self, texts: Tensor) -> Tensor:
        """The texts in the field's letter case, with single spaces between words and no other white space."""
        # Lower-casing would stop at a NUL, and patterns would pass over bytes that are not UTF-8.
        valid = tf.strings.regex_full_match(texts, r"[^\x00]*")
        texts = with_assertion(texts, valid, "text must be UTF-8, without NUL")
        return _single_spaced(_lowercase(texts) if self.config.lowercase else texts)


class AnyCaseTokenizer(WhitespaceTokenizer):
    """Keeps each word's capitals, and looks a word that the vocabulary lacks up again in lower case."""

    def encode(self, vocabulary: Vocabulary, texts: TokenColumn, pairs: TokenColumn | None) -> IdColumn:
        exact, folded = vocabulary.lookup(texts.types), vocabulary.lookup(map(str.lower, texts.types))
        return IdColumn(texts, np.where(exact == vocabulary.unknown, folded, exact), np.ones(len(exact), np.int64))

    def encode_tensor(self, vocabulary: Vocabulary, tokens: Tensor, tables: LookupTables) -> Tensor:
        exact, folded = tables.ids(vocabulary, tokens), tables.ids(vocabulary, _lowercase(tokens))
        return tf.where(tf.equal(exact, vocabulary.unknown), folded, exact)


class CharacterTokenizer(WhitespaceTokenizer):
    """Makes a token of each character, and of each run of white space between words."""

    def split(self, text: str) -> list[str]:
        return list(" ".join(super().split(text)))

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join("".join(tokens).split())

    def split_tensor(self, given: Tensor) -> Tensor:
        return tf.strings.unicode_split(self.normalise_tensor(given), "UTF-8")

    def join_tensor(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        return _single_spaced(tf.strings.reduce_join(Tokenizer.join_tensor(self, tokens, lengths), axis=1))


def replace_all(texts: Tensor, *rules: tuple[str, str]) -> Tensor:
    """Applies each pair of a regular expression and its replacement in turn."""
    for pattern, replacement in rules:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def _lowercase(texts: Tensor) -> Tensor:
    # The op follows the locale of the process, so the letters that Turkish and Lithuanian treat apart go first.
    texts = replace_all(tf.strings.lower(texts), *((letter, letter.lower()) for letter in "İÌÍĨĮ"))
    return tf.strings.lower(texts, "utf-8")


def _single_spaced(texts: Tensor) -> Tensor:
    return replace_all(texts, (f"{_SPACE}+", " "), ("^ | $", ""))
