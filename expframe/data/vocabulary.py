"""Tokens and the rows that they stand for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from expframe.config.data import VocabConfig

SPECIALS = {"pad": "<pad>", "unk": "<unk>", "bos": "<s>", "eos": "</s>"}


@dataclass(frozen=True, eq=False)
class Vocabulary:
    name: str
    """The field that it belongs to."""
    tokens: Sequence[str]
    """In row order."""
    specials: Mapping[str, str]
    """The token that plays each role: `pad`, `unk`, `bos` (start) and `eos` (end)."""

    @classmethod
    def from_counts(cls, name: str, counts: Mapping[str, int], config: VocabConfig) -> "Vocabulary":
        """The special tokens, then the others from the commonest down."""
        kept = [token for token, count in counts.items() if count >= config.min_count]
        kept = sorted(set(kept) - set(SPECIALS.values()), key=lambda token: (-counts[token], token))
        return cls(name, [*SPECIALS.values(), *kept[: config.max_size]], SPECIALS)

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, token: str) -> bool:
        return token in self._rows

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {token: row for row, token in enumerate(self.tokens)}

    def special(self, role: str) -> int:
        """The row of `pad`, `unk`, `bos` or `eos`."""
        return self._rows[self.specials[role]]

    def lookup(self, tokens: Iterable[str]) -> np.ndarray:
        """The row of each token. Text that spells a special token is just an unknown word."""
        unknown, reserved = self.special("unk"), set(self.specials.values())
        return np.array([unknown if t in reserved else self._rows.get(t, unknown) for t in tokens], np.int32)
