"""Tokens and the rows that they stand for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from expframe.config.data import FieldConfig
from expframe.core.errors import UserError, suggest
from expframe.data.subwords import DEFAULT_SIZE, Subwords

SPECIALS = {"pad": "<pad>", "unk": "<unk>", "bos": "<s>", "eos": "</s>"}
NO_CLASS = -1
"""The id of an answer's label or tag that training never had. No prediction can match it."""


@dataclass(frozen=True, eq=False)
class Vocabulary:
    name: str
    """The field that it belongs to."""
    tokens: Sequence[str]
    """In row order."""
    specials: Mapping[str, str]
    """The token that plays each role: `pad`, `unk`, `bos` (start) and `eos` (end). Classes have none."""
    listed: int | None = None
    """How many of the tokens are someone else's list. Special ones that it lacked follow those."""
    subwords: Subwords | None = None
    """What splits words into these tokens, if they are subwords."""

    @classmethod
    def from_counts(cls, name: str, counts: Mapping[str, int], field: FieldConfig) -> "Vocabulary":
        """The special tokens, then the others from the commonest down. Classes are in their natural order."""
        specials = _specials_of(field)
        if field.tokenizer == "sentencepiece":
            key = f"data.fields.{name}.vocab.max_size"
            subwords = Subwords.learn(counts, field.vocab.max_size or DEFAULT_SIZE, specials, key)
            return cls(name, subwords.pieces, specials, subwords=subwords)
        least, reserved = field.vocab.min_count, set(specials.values())
        tokens = sorted(token for token, count in counts.items() if count >= least and token not in reserved)
        # Two stable sorts take a fraction of the time and memory of one by pairs.
        tokens = sorted(tokens, key=counts.__getitem__, reverse=True)[: field.vocab.max_size]
        if field.kind != "text":
            tokens.sort(key=int if are_whole_numbers(tokens) else str)
        return cls(name, [*specials.values(), *tokens], specials)

    @classmethod
    def from_list(cls, name: str, words: list[str], field: FieldConfig) -> "Vocabulary":
        """Someone else's list, whose order is that of their table's rows."""
        named = {role: token for role, token in asdict(field.vocab.specials).items() if token is not None}
        specials = _specials_of(field) | named
        absent = [token for token in dict.fromkeys(specials.values()) if token not in words]
        for role, token in named.items():
            if token in absent:
                marked = [word for word in words[:1000] + words[1000:][-10:] if not word.isalnum() or word.isupper()]
                raise UserError(
                    f"data.fields.{name}.vocab.specials.{role}: {token} is not in {field.vocab.path}. "
                    + suggest(token, marked)
                )
        return cls(name, [*words, *absent], specials, len(words))

    def __len__(self) -> int:
        return len(self.tokens)

    def special(self, role: str) -> int:
        """The row of `pad`, `unk`, `bos` or `eos`."""
        if role not in self.specials:
            raise ValueError(f"it needs text, and the vocabulary of {self.name} holds classes.")
        return self._special_rows[role]

    def token_counts(self, counts: Counter[str]) -> Counter[str]:
        """From how often a text holds each word."""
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


def are_whole_numbers(tokens: Iterable[str]) -> bool:
    return all(re.fullmatch(r"0|-?[1-9][0-9]*", token) for token in tokens)


def _specials_of(field: FieldConfig) -> dict[str, str]:
    if field.kind == "text":
        return dict(SPECIALS)
    return {} if field.answer else {"unk": SPECIALS["unk"]}
