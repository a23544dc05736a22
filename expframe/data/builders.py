"""Checks the values that readers yield, and gathers them into columns."""

import json
import re
from array import array
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from expframe.config.data import TOKEN_KINDS, FieldConfig
from expframe.data.columns import ArrayColumn, Column, TokenColumn, blocks
from expframe.data.tokenizers import tokenizer_for

MOST_TYPES = 3_000_000
"""How many different tokens a field may have."""

_NOT_FINITE = "holds a value that is not a finite float32"
_FLOAT32_MAX = np.finfo(np.float32).max
_DECIMAL_COMMA = re.compile(r"\d,\d")
# What pandas makes of whole numbers in a column that ever had a gap.
_WHOLE_FLOAT = re.compile(r"\s*(-?\d+)\.0+\s*")


class BadRow(ValueError):
    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class TokenColumnBuilder:
    def __init__(self, field: FieldConfig) -> None:
        self._kind = field.kind
        self._tokenizer = tokenizer_for(field)
        self._types: dict[str, int] = defaultdict(count().__next__)
        self._ids = array("i")
        self._offsets = array("q", [0])

    def add(self, value: Any) -> None:
        text = value if isinstance(value, str) else self._text(value)
        if self._kind == "label" and (whole := _WHOLE_FLOAT.fullmatch(text)):
            text = whole[1]
        if not text.isascii():
            text.encode()  # JSON can spell half a surrogate pair, which no vocabulary file could hold.
        self._ids.fromlist(list(map(self._types.__getitem__, self._tokenizer.split(text))))
        self._offsets.append(len(self._ids))
        if len(self._types) > MOST_TYPES:
            raise ValueError(
                f"has over {MOST_TYPES:,} different tokens, which is the limit. "
                "Check its column, or split its words into subwords first"
            )

    def finish(self) -> TokenColumn:
        return TokenColumn(list(self._types), np.asarray(self._ids, np.int32), np.asarray(self._offsets, np.int64))

    def _text(self, value: Any) -> str:
        if value is None:
            return ""
        items = [_spelled(item) for item in (value if isinstance(value, list) else np.ravel(value).tolist())]
        if self._kind == "label" and len(items) != 1:
            raise ValueError(f"must be one label, not {len(items)} values. For one-hot rows, store their argmax")
        if not all(isinstance(item, str if self._kind == "text" else str | int) for item in items):
            wanted = "text" if self._kind == "text" else "a name or a whole number"
            raise ValueError(f"must be {wanted}, not {_shown(value)}")
        if self._kind == "tags" and any(len(str(item).split()) != 1 for item in items):
            raise ValueError(f"must have tags of one word each, not {_shown(value)}")
        return " ".join(map(str, items))


def _spelled(item: Any) -> Any:
    item = item.item() if isinstance(item, np.generic) else item
    if isinstance(item, bytes):
        return item.decode()
    return int(item) if isinstance(item, float) and item.is_integer() else item


def _shown(value: Any) -> str:
    return f"{value.tolist() if isinstance(value, np.ndarray | np.generic) else value!r:.60}"


class ArrayColumnBuilder:
    def __init__(self, field: FieldConfig) -> None:
        self._is_number = field.kind == "number"
        self._bytes = bytearray()
        self._count = 0
        self._shape: tuple[int, ...] = (1,)
        self._dtype: np.dtype[Any] = np.dtype(bool)

    def add(self, value: Any) -> None:
        row = self._row(value)
        if self._count and row.shape != self._shape:
            raise ValueError(f"has shape {list(row.shape)}, and the examples before it {list(self._shape)}")
        if (dtype := np.promote_types(self._dtype, row.dtype)) != self._dtype:
            self._bytes, self._dtype = bytearray(np.frombuffer(self._bytes, self._dtype).astype(dtype).data), dtype
        self._bytes += row.astype(dtype, copy=False).tobytes()
        self._count, self._shape = self._count + 1, row.shape

    def finish(self) -> ArrayColumn:
        return ArrayColumn(np.frombuffer(self._bytes, self._dtype).reshape(self._count, *self._shape))

    def _row(self, value: Any) -> np.ndarray:
        try:
            row = _numbers(value, self._is_number) if isinstance(value, str) else np.asarray(value)
        except (ValueError, OverflowError):
            row = np.asarray(None)
        if row.dtype.kind not in "biuf" or not row.size or (self._is_number and row.size != 1):
            comma = isinstance(value, str) and _DECIMAL_COMMA.search(value)
            raise ValueError(
                f"must be {'a number' if self._is_number else 'an array of numbers'}, not {_shown(value)}"
                + (". Write numbers with a decimal point, and with no thousands separator" if comma else "")
            )
        if not _finite(row).all():
            raise ValueError(_NOT_FINITE)
        return row.reshape(1) if self._is_number or not row.ndim else row


def _finite(values: np.ndarray) -> np.ndarray:
    return np.abs(values) <= _FLOAT32_MAX


def _numbers(text: str, single: bool) -> np.ndarray:
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if single:  # 1,5 is refused, and not read as two numbers.
        return np.asarray(float(text))
    if text.startswith("["):
        if "," in text:
            return np.asarray(json.loads(text))
        text = text.removeprefix("[").removesuffix("]")  # As NumPy prints a row, and so pandas saves one.
    # Commas or spaces, never both: 1,5 2,5 is not four numbers.
    parts = text.split("," if "," in text else None)
    return np.array(parts, np.int64 if all(part.strip().lstrip("-").isdigit() for part in parts) else np.float64)


def builder_for(field: FieldConfig) -> TokenColumnBuilder | ArrayColumnBuilder:
    return TokenColumnBuilder(field) if field.kind in TOKEN_KINDS else ArrayColumnBuilder(field)


def whole_column(field: FieldConfig, values: np.ndarray) -> Column:
    """The column of an array's rows. Numbers stay where they are."""
    builder = builder_for(field)
    as_it_is = field.kind not in TOKEN_KINDS and values.dtype.kind in "biuf" and len(values) > 0
    # All rows have one shape and type, so the first speaks for the others.
    for row, value in enumerate(values[:1] if as_it_is else values):
        try:
            builder.add(value)
        except ValueError as error:
            raise BadRow(row, str(error)) from error
    if not as_it_is:
        return builder.finish()
    for block in blocks(len(values), values.size) if values.dtype.kind == "f" else ():
        if not (finite := _finite(values[block])).all():
            raise BadRow(block.start + int(np.argmin(finite.reshape(len(finite), -1).all(1))), _NOT_FINITE)
    return ArrayColumn(values.reshape(-1, 1) if field.kind == "number" or values.ndim == 1 else values)
