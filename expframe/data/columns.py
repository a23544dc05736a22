"""How the examples of a split are held in memory: as one compact column for each field."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from types import MappingProxyType

import numpy as np

from expframe.data import fingerprints
from expframe.data.origins import Origin

# Whole columns are processed in blocks of about this many values, so that no copy of one is ever made.
_BLOCK = 1 << 22


def blocks(rows: int, values: int) -> Iterator[slice]:
    """Cuts rows, which hold this many values in all, into blocks."""
    step = max(1, _BLOCK * rows // max(1, values))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


@dataclass(frozen=True, eq=False)
class TokenColumn:
    """Tokenised text, independent of any vocabulary. `types` lists each different token once.

    Example `i` is `types[j]` for each `j` in `ids[offsets[i] : offsets[i + 1]]`.
    """

    types: list[str]
    ids: np.ndarray
    offsets: np.ndarray
    cached_fingerprints: np.ndarray | None = None
    others: "OtherReferences | None" = None
    """If some answers have several references: all but the first. Only metrics see them."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets).astype(np.int32)

    @cached_property
    def fingerprints(self) -> np.ndarray:
        if self.cached_fingerprints is not None:
            return self.cached_fingerprints
        return fingerprints.of_tokens(self.types, self.ids, self.offsets)

    def first_row_with(self, token: str, rows: np.ndarray) -> int:
        """The place in `rows` of the first example that holds a token."""
        holders = np.searchsorted(self.offsets, np.flatnonzero(self.ids == self.types.index(token)), "right") - 1
        return int(np.argmax(np.isin(rows, holders)))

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
        if self.others:
            digest.update(self.others.texts.digest(np.arange(len(self.others.rows))))
            digest.update(self.others.rows.data)
        return digest.digest()


@dataclass(frozen=True, eq=False)
class OtherReferences:
    """Text `i` is a further reference of the example in row `rows[i]`. The rows ascend."""

    texts: TokenColumn
    rows: np.ndarray

    def tokens(self, row: int) -> list[list[str]]:
        """Of each further reference of an example."""
        return [self.texts.tokens(index) for index in range(*np.searchsorted(self.rows, [row, row + 1]))]


@dataclass(frozen=True, eq=False)
class ArrayColumn:
    """Numbers of one shape, in the type that they were stored in. Example `i` is `values[i]`."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return fingerprints.of_arrays(self.values)

    def digest(self, rows: np.ndarray) -> bytes:
        digest = hashlib.sha256()
        for block in blocks(len(rows), self.values.size):
            digest.update(np.ascontiguousarray(self.values[rows[block]], np.float32).data)
        return digest.digest()


Column = TokenColumn | ArrayColumn


class InvalidRow(ValueError):
    """A row of an array that its field cannot take."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class ColumnBuilder(ABC):
    """Checks the raw values of one field as a reader yields them, and gathers them into a column."""

    @abstractmethod
    def add(self, value: object) -> None:
        """Raises a ValueError whose message completes the sentence "field NAME ..."."""

    @abstractmethod
    def finish(self) -> Column: ...

    def warnings(self) -> list[str]:
        """What was doubtful about the values so far. Each completes the sentence "field NAME ..."."""
        return []

    def read_literally(self) -> None:  # noqa: B027
        """Makes it take values as the first release did. See `Precedent`."""

    def from_array(self, values: np.ndarray) -> Column:
        """The column of an array that has a row for each example."""
        for row, value in enumerate(values):
            try:
                self.add(value)
            except ValueError as error:
                raise InvalidRow(row, str(error)) from error
        return self.finish()


class IdColumn:
    """A token column as vocabulary ids. Each distinct token has a list of ids: one, or one for each subword."""

    cut_rows: Sequence[int] = ()
    """The examples that the tokenizer has cut short."""
    unknown_characters: Mapping[str, Sequence[int]] = MappingProxyType({})
    """For each character that the tokenizer has no token for, the example of each of its occurrences."""

    def __init__(self, column: TokenColumn, ids: np.ndarray, sizes: np.ndarray) -> None:
        """`ids` holds those lists end to end, and `sizes` the length of each."""
        self._column, self._ids, self._sizes = column, ids, sizes
        self._starts = np.cumsum(sizes) - sizes

    @classmethod
    def from_types(cls, column: TokenColumn, ids: Sequence[Sequence[int]]) -> "IdColumn":
        """From the ids of each of the column's types."""
        return cls(column, np.fromiter(chain.from_iterable(ids), np.int32), np.fromiter(map(len, ids), np.int64))

    @classmethod
    def from_examples(cls, ids: Sequence[Sequence[int]]) -> "IdColumn":
        """From the ids of each example, for a tokenizer that needs a token's context."""
        return cls.from_types(TokenColumn([], np.arange(len(ids)), np.arange(len(ids) + 1)), ids)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of ids in each example."""
        column = self._column
        if (self._sizes == 1).all():
            return column.lengths
        lengths = np.empty(len(column), np.int32)
        for block in blocks(len(column), len(column.ids)):
            offsets = column.offsets[block.start : block.stop + 1]
            before = np.r_[0, np.cumsum(self._sizes[column.ids[offsets[0] : offsets[-1]]])]
            lengths[block] = np.diff(before[offsets - offsets[0]])
        return lengths

    def after(self, start: int) -> "IdColumn":
        """With one more id before each example's."""
        ends = np.cumsum(self.lengths, dtype=np.int64)
        rows = np.arange(len(ends))
        examples = TokenColumn([], rows, np.arange(len(ends) + 1))
        column = IdColumn(examples, np.insert(self.flat(rows), ends - self.lengths, start), self.lengths + np.int64(1))
        column.unknown_characters = self.unknown_characters
        return column

    def flat(self, rows: np.ndarray) -> np.ndarray:
        """The ids of these examples, end to end."""
        column = self._column
        types = column.ids[_concatenated_ranges(column.offsets[rows], column.lengths[rows])]
        return self._ids[_concatenated_ranges(self._starts[types], self._sizes[types])]

    def padded(self, rows: np.ndarray, pad: int) -> np.ndarray:
        """[rows, time], with at least one column so that no loop in the graph is empty."""
        lengths = self.lengths[rows]
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        batch = np.full(mask.shape, pad, np.int32)
        batch[mask] = self.flat(rows)
        return batch


def _concatenated_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())


@dataclass(frozen=True, eq=False)
class Examples:
    """Some rows of a set of columns. Selecting examples copies no column."""

    columns: Mapping[str, Column]
    rows: np.ndarray
    origin: Origin = field(default_factory=Origin)
    encoded: dict[tuple[str, Hashable], IdColumn] = field(default_factory=dict)
    """The columns that fields have turned into ids so far. All selections from these examples share it."""

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, which: np.ndarray) -> "Examples":
        return replace(self, rows=self.rows[which])

    def where(self, index: int, field: str) -> str:
        """Where a field of the example at `index` was read, for a message."""
        return self.origin.where(int(self.rows[index]), field)

    def sample(self, size: int) -> "Examples":
        """At most `size` examples, evenly spaced."""
        return replace(self, rows=self.rows[:: -(-len(self) // size)])

    def fingerprints(self, fields: Iterable[str]) -> np.ndarray:
        """A hash of each example's values in these fields."""
        return fingerprints.combined((self.columns[name].fingerprints[self.rows] for name in sorted(fields)), len(self))

    @cached_property
    def lengths(self) -> dict[str, np.ndarray]:
        """The number of tokens in each example, by field."""
        columns = self.columns.items()
        return {name: column.lengths[self.rows] for name, column in columns if isinstance(column, TokenColumn)}

    def digest(self) -> str:
        """Identifies the content, whatever the files' names, compression and line ends. Runs store it."""
        parts = (self.columns[name].digest(self.rows) for name in sorted(self.columns))
        return hashlib.sha256(b"".join(parts)).hexdigest()
