"""A field's values over a whole split, held compactly and apart from any vocabulary."""

import hashlib
import json
from array import array
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from expframe.config.data import TOKEN_KINDS, FieldConfig
from expframe.data.tokenizers import tokenizer_for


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


@dataclass(frozen=True, eq=False)
class ArrayColumn:
    """Example `i` is `values[i]`."""

    values: np.ndarray

    def digest(self, rows: np.ndarray) -> bytes:
        return hashlib.sha256(np.ascontiguousarray(self.values[rows], np.float32).data).digest()


Column = TokenColumn | ArrayColumn


class TokenColumnBuilder:
    def __init__(self, field: FieldConfig) -> None:
        self._kind = field.kind
        self._tokenizer = tokenizer_for(field)
        self._types: dict[str, int] = defaultdict(count().__next__)
        self._ids = array("i")
        self._offsets = array("q", [0])

    def add(self, value: Any) -> None:
        self._ids.extend(map(self._types.__getitem__, self._tokenizer.split(self._text(value))))
        self._offsets.append(len(self._ids))

    def finish(self) -> TokenColumn:
        return TokenColumn(list(self._types), np.asarray(self._ids, np.int32), np.asarray(self._offsets, np.int64))

    def _text(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        items = np.ravel(value).tolist()
        if self._kind == "label" and len(items) != 1:
            raise ValueError(f"must be one label, not {len(items)} values. For one-hot rows, store their argmax")
        items = [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]
        if self._kind == "text" or not all(isinstance(item, str | int) for item in items):
            raise ValueError(
                f"must be {'text' if self._kind == 'text' else 'a name or a whole number'}, not {value!r:.60}"
            )
        return " ".join(map(str, items))


class ArrayColumnBuilder:
    def __init__(self, field: FieldConfig) -> None:
        self._is_number = field.kind == "number"
        self._rows: list[np.ndarray] = []

    def add(self, value: Any) -> None:
        try:
            row = _numbers(value, self._is_number) if isinstance(value, str) else np.asarray(value)
        except ValueError:
            row = np.asarray(None)
        if row.dtype.kind not in "biuf" or (self._is_number and row.size != 1):
            raise ValueError(f"must be {'a number' if self._is_number else 'an array of numbers'}, not {value!r:.60}")
        if row.dtype.kind == "f" and not (np.abs(row) <= np.finfo(np.float32).max).all():
            raise ValueError("holds a value that is not a finite float32")
        row = row.reshape(1) if self._is_number or not row.ndim else row
        if self._rows and row.shape != self._rows[0].shape:
            raise ValueError(f"has shape {list(row.shape)}, and the examples before it {list(self._rows[0].shape)}")
        self._rows.append(row)

    def finish(self) -> ArrayColumn:
        return ArrayColumn(np.stack(self._rows) if self._rows else np.empty((0, 1)))


def _numbers(text: str, single: bool) -> np.ndarray:
    if single:  # 1,5 is refused, and not read as two numbers.
        return np.asarray(float(text))
    if text.lstrip().startswith("["):
        return np.asarray(json.loads(text))
    parts = text.replace(",", " ").split()
    if not parts:
        raise ValueError(text)
    return np.array(parts, np.int64 if all(part.lstrip("-").isdigit() for part in parts) else np.float64)


def builder_for(field: FieldConfig) -> TokenColumnBuilder | ArrayColumnBuilder:
    return TokenColumnBuilder(field) if field.kind in TOKEN_KINDS else ArrayColumnBuilder(field)
