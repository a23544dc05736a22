"""The protocol of tokenizers."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from expframe.config.data import FieldConfig
from expframe.core import Tensor, tf
from expframe.data.columns import IdColumn, TokenColumn
from expframe.data.vocabulary import LookupTables, Vocabulary


@dataclass(frozen=True)
class Tokenizer:
    """Turns a field's text into ids in two stages, and turns predicted ids back into text.

    `split` runs while a corpus is read, before any vocabulary exists, and its result is cached. `encode` then gives
    the ids, from the vocabulary that `fit` made on the first run. A tokenizer that needs the raw text returns `[text]`
    from `split` (`[]` if empty), and cuts it up in both `fit` and `encode`. `data.max_length` counts `split`'s tokens.

    A tokenizer has no state: all that it learns is in the vocabulary, which fields can share. The methods here split
    at white space and give each word one id, so a subclass overrides only what it does differently.
    """

    config: FieldConfig

    learns_subwords: ClassVar[bool] = False
    """Whether its vocabulary has a subword model, and is therefore of no use to any other tokenizer."""
    ignored_settings: ClassVar[tuple[str, ...]] = ()
    """The keys of `vocab` that have no effect on it."""
    in_graph: ClassVar[bool] = False
    """Whether core TensorFlow ops can split and join its text. If not, a SavedModel uses the vocabulary's tokens."""
    is_pretrained: ClassVar[bool] = False
    """Whether it comes with a model. It then cuts long texts itself, and a SavedModel takes and gives its ids."""
    asset_name: ClassVar[str] = "{field}.model"
    """What a SavedModel calls the file that `asset` gives."""

    @property
    def pair(self) -> str | None:
        """Another text field, whose column `encode` is given too, to make one input of two texts."""
        return None

    @property
    def has_windows(self) -> bool:
        """Whether it leaves long texts whole, for a pretrained encoder to read in windows."""
        return False

    def split(self, text: str) -> list[str]:
        return unicodedata.normalize("NFC", text.lower() if self.config.lowercase else text).split()

    def join(self, tokens: Sequence[str]) -> str:
        """The inverse of `split`."""
        return " ".join(tokens)

    def fit(self, name: str, counts: Mapping[str, int], specials: Mapping[str, str]) -> Vocabulary:
        """The vocabulary of field `name`: the special tokens, then the others from the commonest down."""
        settings, reserved = self.config.vocab, set(specials.values())
        tokens = sorted(token for token in counts if counts[token] >= settings.min_count and token not in reserved)
        # Two stable sorts take a fraction of the time and memory of one by pairs.
        tokens = sorted(tokens, key=counts.__getitem__, reverse=True)[: settings.max_size]
        return Vocabulary(name, [*specials.values(), *tokens], specials)

    def encode(self, vocabulary: Vocabulary, texts: TokenColumn, pairs: TokenColumn | None) -> IdColumn:
        """Every example's ids, as `IdColumn.from_types` or `from_examples` builds them. `pairs` is `pair`'s column."""
        return IdColumn(texts, vocabulary.lookup(texts.types), np.ones(len(texts.types), np.int64))

    def word_starts(self, vocabulary: Vocabulary, texts: TokenColumn) -> IdColumn:
        """For each example, the position of each word's first id. Only a pretrained tokenizer is asked."""
        raise NotImplementedError

    def decode(self, vocabulary: Vocabulary, ids: Sequence[int]) -> str:
        return self.join([vocabulary.tokens[row] for row in ids])

    def save(self, vocabulary: Vocabulary) -> bytes | None:
        """What a run must keep besides the list of tokens."""
        return None if vocabulary.subwords is None else vocabulary.subwords.model

    def asset(self, vocabulary: Vocabulary) -> bytes | None:
        """What the caller of a SavedModel needs to tokenise."""
        return self.save(vocabulary)

    def load(self, vocabulary: Vocabulary, saved: bytes) -> Vocabulary:
        """A stored vocabulary, completed with what `save` gave."""
        return vocabulary

    def can_share_vocabulary(self, other: "Tokenizer") -> bool:
        return type(self) is type(other) or not (self.learns_subwords or other.learns_subwords)

    def adopt(self, vocabulary: Vocabulary, other: "Tokenizer") -> Vocabulary | None:
        """The vocabulary that `other` made in another run, as this tokenizer uses it. None if it cannot."""
        return vocabulary if self.can_share_vocabulary(other) else None

    @staticmethod
    def spelling(token: str) -> str:
        """The word that a token's row stands for, as a file of word vectors would spell it."""
        return token

    @staticmethod
    def token_for(word: str) -> str:
        """The inverse of `spelling`, for a tokenizer that overrides `recognise`."""
        return word

    @staticmethod
    def recognise(tokens: Sequence[str]) -> bool:
        """Whether these tokens are spelt in this tokenizer's own way, and not as plain words."""
        return False

    def split_tensor(self, given: Tensor) -> Tensor:
        """Ragged [batch, tokens], from texts [batch] if `in_graph`, and else from tokens [batch, time]."""
        return tf.ragged.boolean_mask(given, tf.not_equal(given, ""))

    def encode_tensor(self, vocabulary: Vocabulary, tokens: Tensor, tables: LookupTables) -> Tensor:
        """The id of each of `split_tensor`'s tokens."""
        return tables.ids(vocabulary, tokens)

    def join_tensor(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """From tokens [batch, time]: texts [batch] if `in_graph`, and else the tokens, padded with ""."""
        return tf.where(tf.sequence_mask(lengths, tf.shape(tokens)[1]), tokens, "")
