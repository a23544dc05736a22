"""A field's values over a whole split, held compactly and apart from any vocabulary."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# Whole columns are worked through in blocks of about this many values, so that no copy of one is ever made.
_BLOCK = 1 << 22


def blocks(rows: int, values: int) -> Iterator[slice]:
    """Cuts rows, which hold this many values in all, into blocks."""
    step = max(1, _BLOCK * rows // max(1, values))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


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
        totals = np.zeros(len(self.types), np.int64)
        for block in blocks(len(self), len(self.ids)):
            ids = self.ids[self.offsets[block.start] : self.offsets[block.stop]]
            totals += np.bincount(ids[np.repeat(chosen[block], self.lengths[block])], minlength=len(totals))
        return {token: total for token, total in zip(self.types, totals.tolist(), strict=True) if total}

    def digest(self, rows: np.ndarray) -> bytes:
        digest = hashlib.sha256("\n".join(self.types).encode())
        digest.update(self.ids.data)
        digest.update(self.lengths[rows].data)
        return digest.digest()


@dataclass(frozen=True, eq=False)
class ArrayColumn:
    """Example `i` is `values[i]`."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def digest(self, rows: np.ndarray) -> bytes:
        digest = hashlib.sha256()
        for block in blocks(len(rows), self.values.size):
            digest.update(np.ascontiguousarray(self.values[rows[block]], np.float32).data)
        return digest.digest()


Column = TokenColumn | ArrayColumn


@dataclass(frozen=True, eq=False)
class Examples:
    """Some rows of a set of columns."""

    columns: Mapping[str, Column]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, which: np.ndarray) -> "Examples":
        return replace(self, rows=self.rows[which])

    @cached_property
    def lengths(self) -> dict[str, np.ndarray]:
        """The number of tokens in each example, by field."""
        return {
            name: column.lengths[self.rows] for name, column in self.columns.items() if isinstance(column, TokenColumn)
        }

    def digest(self) -> str:
        """Identifies the content, whatever the files' names, compression and line ends."""
        parts = (self.columns[name].digest(self.rows) for name in sorted(self.columns))
        return hashlib.sha256(b"".join(parts)).hexdigest()
