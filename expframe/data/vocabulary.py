"""Maps tokens to the rows of a table and back, in Python and inside an exported graph."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Protocol, cast

import numpy as np

from expframe.config.data import FieldConfig
from expframe.core import Tensor, tf, v1

SPECIALS = {"pad": "<pad>", "unk": "<unk>", "bos": "<s>", "eos": "</s>"}
NO_CLASS = -1
"""The id of an answer's label or tag that training never had. No prediction can match it."""


class SubwordModel(Protocol):
    """What a tokenizer has learned about splitting words into the tokens of a vocabulary."""

    @property
    def model(self) -> bytes:
        """Its serialised form."""

    def split(self, words: Sequence[str]) -> list[list[int]]:
        """The rows of each word's subwords."""


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The tokens or classes of a field. A token's place in `tokens` is its id, and its row in an embedding."""

    name: str
    """The field that it belongs to."""
    tokens: Sequence[str]
    specials: Mapping[str, str]
    """The token that plays each role: `pad`, `unk`, `bos` (start) and `eos` (end). Classes have none."""
    listed: int | None = None
    """How many of the tokens came from a word list. Special tokens that the list lacked follow those."""
    subwords: SubwordModel | None = None
    """What splits words into these tokens, if they are subwords."""

    @classmethod
    def from_counts(cls, name: str, counts: Mapping[str, int], field: FieldConfig) -> "Vocabulary":
        """The vocabulary that a field with this config would learn from these word counts."""
        from expframe.data.fields import TokenField, declare_field  # Late, because the fields import this module.

        return cast(TokenField, declare_field(name, field)).fit_vocabulary(counts)

    @classmethod
    def from_list(cls, name: str, words: list[str], field: FieldConfig) -> "Vocabulary":
        """The vocabulary that a field with this config would make of a word list."""
        from expframe.data.fields import TokenField, declare_field

        return cast(TokenField, declare_field(name, field)).vocabulary_from_list(words)

    def __len__(self) -> int:
        return len(self.tokens)

    def special(self, role: str) -> int:
        """The row of `pad`, `unk`, `bos` or `eos`."""
        if role not in self.specials:
            raise ValueError(f"it needs text, and the vocabulary of {self.name} holds classes.")
        return self._special_rows[role]

    def token_counts(self, counts: Counter[str]) -> Counter[str]:
        """How often a text holds each token, given how often it holds each word."""
        if self.subwords is None:
            return counts
        pieces = Counter[str]()
        for rows, count in zip(self.subwords.split(list(counts)), counts.values(), strict=True):
            for row in rows:
                pieces[self.tokens[row]] += count
        return pieces

    def lookup(self, tokens: Iterable[str]) -> np.ndarray:
        """The row of each token. Text that spells a special token is just an unknown word."""
        tokens = list(tokens)
        # One pass over the vocabulary costs less time and memory than an index of millions of tokens.
        rows = first_rows(self.tokens, set(tokens) - set(self.specials.values()))
        return np.array([rows.get(token, self.unknown) for token in tokens], np.int32)

    @property
    def is_alphabet(self) -> bool:
        """Whether its tokens are characters."""
        return all(len(token) == 1 or token in self.specials.values() for token in self.tokens)

    @cached_property
    def unknown(self) -> int:
        """The id of a token that it lacks."""
        return self._special_rows.get("unk", NO_CLASS)

    @cached_property
    def _special_rows(self) -> dict[str, int]:
        return {role: self.tokens.index(token) for role, token in self.specials.items()}


def first_rows(tokens: Sequence[str], wanted: set[str]) -> dict[str, int]:
    """The first row of each wanted token that is there."""
    rows = list(compress(range(len(tokens)), map(wanted.__contains__, tokens)))
    return {tokens[row]: row for row in reversed(rows)}


class LookupTables:
    """The vocabularies of an exported graph. They are held in variables, so the graph does not grow with them."""

    def __init__(self) -> None:
        self._tables: dict[str, Any] = {}
        self._tokens: dict[str, Tensor] = {}
        self._values: list[tuple[Tensor, np.ndarray]] = []

    def ids(self, vocabulary: Vocabulary, tokens: Tensor) -> Tensor:
        """The same as `Vocabulary.lookup`."""
        if (name := vocabulary.name) not in self._tables:
            rows = first_rows(vocabulary.tokens, set(vocabulary.tokens) - set(vocabulary.specials.values()))
            keys = self._variable(f"{name}/keys", _byte_strings(rows))
            values = self._variable(f"{name}/rows", np.array(list(rows.values()), np.int64))
            # Loading the SavedModel restores the variables, and then fills the table from them.
            initializer = tf.lookup.KeyValueTensorInitializer(keys, values)
            self._tables[name] = tf.lookup.StaticHashTable(initializer, vocabulary.unknown)
        return tf.cast(self._tables[name].lookup(tokens), tf.int32)

    def tokens(self, vocabulary: Vocabulary, ids: Tensor) -> Tensor:
        if (name := vocabulary.name) not in self._tokens:
            self._tokens[name] = self._variable(f"{name}/tokens", _byte_strings(vocabulary.tokens))
        return tf.gather(self._tokens[name], ids)

    def fill(self, session: "v1.Session") -> None:
        for variable, value in self._values:
            session.run(variable.initializer, {variable.initial_value: value})

    def _variable(self, name: str, value: np.ndarray) -> Tensor:
        fed = v1.placeholder(tf.as_dtype(value.dtype), value.shape)
        variable = v1.Variable(fed, trainable=False, name=f"expframe/vocab/{name}", use_resource=True)
        self._values.append((variable, value))
        return variable


def _byte_strings(tokens: Iterable[str]) -> np.ndarray:
    return np.array([token.encode() for token in tokens], object)
