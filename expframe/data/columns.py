"""A field's values over a whole split, held compactly and apart from any vocabulary."""

import hashlib
from array import array
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from expframe.data.tokenizers import Tokenizer


@dataclass(frozen=True, eq=False)
class TokenColumn:
    """Example `i` is `types[j]` for each `j` in `ids[offsets[i] : offsets[i + 1]]`."""

    types: list[str]
    ids: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets).astype(np.int32)

    def tokens(self, row: int) -> list[str]:
        return [self.types[index] for index in self.ids[self.offsets[row] : self.offsets[row + 1]]]

    def counts(self, rows: np.ndarray) -> dict[str, int]:
        """How often each token occurs in these examples."""
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        totals = np.bincount(self.ids[np.repeat(chosen, self.lengths)], minlength=len(self.types))
        return {self.types[index]: int(totals[index]) for index in np.flatnonzero(totals)}

    def padded(self, rows: np.ndarray, recode: np.ndarray, pad: int) -> np.ndarray:
        """[rows, time] of `recode[id]`, with at least one column so that no loop in the graph is empty."""
        lengths = self.lengths[rows]
        time = np.arange(max(1, lengths.max()))
        real = time < lengths[:, None]
        batch = np.full(real.shape, pad, np.int32)
        batch[real] = recode[self.ids[(self.offsets[rows, None] + time)[real]]]
        return batch

    def digest(self, rows: np.ndarray) -> bytes:
        digest = hashlib.sha256("\n".join(self.types).encode())
        digest.update(self.ids.data)
        digest.update(self.lengths[rows].data)
        return digest.digest()


class TokenColumnBuilder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._types: dict[str, int] = defaultdict(count().__next__)
        self._ids = array("i")
        self._offsets = array("q", [0])

    def add(self, value: Any) -> None:
        if not isinstance(value, str):
            raise ValueError(f"must be text, not {value!r:.60}")
        self._ids.extend(map(self._types.__getitem__, self._tokenizer.split(value)))
        self._offsets.append(len(self._ids))

    def finish(self) -> TokenColumn:
        return TokenColumn(list(self._types), np.asarray(self._ids, np.int32), np.asarray(self._offsets, np.int64))
