"""The kinds `array` and `number`, which hold numbers and have no vocabulary."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from expframe.core import Tensor, UserError, suggest, tf, with_assertion
from expframe.data.columns import ArrayColumn, Column, ColumnBuilder, Examples, InvalidRow, blocks
from expframe.data.fields.base import Encode, Field, FieldBatch, short_repr
from expframe.data.vocabulary import LookupTables

_NOT_FINITE = "holds a value that is not a finite float32"
_FLOAT32_MAX = np.finfo(np.float32).max
_DECIMAL_COMMA = re.compile(r"\d,\d")


class ArrayField(Field):
    """Numbers of the same shape in every example: [batch, *shape]. Another field may give their true lengths."""

    takes_array_settings = True

    @property
    def is_sequence(self) -> bool:
        return self.config.length is not None

    def check(self, fields: Mapping[str, Field]) -> None:
        super().check(fields)
        numbers = [name for name, field in fields.items() if isinstance(field, NumberField)]
        if (length := self.config.length) is not None and length not in numbers:
            raise UserError(f"{self.key}.length must name a number field. {suggest(length, numbers)}")

    def column_builder(self) -> ColumnBuilder:
        return ArrayColumnBuilder(self.is_scalar)

    def fit(self, train: Examples) -> Field:
        values = _values(train, self.name)
        # Whole numbers can be ids, but bytes are pixels.
        may_be_ids = not self.is_scalar and values.dtype.kind in "iu" and values.dtype.itemsize > 1
        dtype = ("int32" if may_be_ids else "float32") if self.config.dtype == "auto" else self.config.dtype
        return replace(self, shape=values.shape[1:], dtype=dtype)

    def facts(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "dtype": self.dtype}

    def restore(self, facts: Mapping[str, Any]) -> Field:
        return replace(self, shape=tuple(facts["shape"]), dtype=facts["dtype"])

    def encoder(self, examples: Examples) -> Encode:
        values, key = _values(examples, self.name), self.key
        if len(values) and values.shape[1:] != self.shape:
            raise UserError(f"{key} has shape {list(self.shape)} in training, and {list(values.shape[1:])} here.")
        if self.dtype == "int32" and not _fits_int32(values):
            raise UserError(f"{key} is int32, which cannot hold all its values. Train with {key}.dtype=float32.")
        if self.config.length is None:
            return lambda rows: FieldBatch(values[rows].astype(self.dtype))
        lengths, longest = _values(examples, self.config.length)[:, 0], cast(int, self.shape[0])
        if not np.isin(lengths, np.arange(longest + 1)).all():
            raise UserError(f"{key}.length: {self.config.length} must hold whole numbers from 0 to {longest}.")
        return lambda rows: FieldBatch(values[rows].astype(self.dtype), lengths[rows].astype(np.int32))

    def decode(self, batch: FieldBatch) -> list[Any]:
        return list(batch.values)

    def references(self, examples: Examples) -> list[Any]:
        return self.decode(FieldBatch(_values(examples, self.name)[examples.rows]))

    def serving_spec(self, inputs: Mapping[str, Field]) -> tuple[str, list[int | None]]:
        return self.dtype, [None, *self.shape]

    def serving_input(self, given: Mapping[str, Tensor], tables: LookupTables) -> tuple[Tensor, Tensor | None]:
        values = tf.cast(given[self.name], self.dtype)
        if values.dtype.is_floating:
            values = with_assertion(values, tf.math.is_finite(values), f"{self.name} holds a value that is not finite")
        if (name := self.config.length) is None:
            return values, None
        lengths, most = given[name], self.shape[0]
        return values, with_assertion(lengths, (lengths >= 0) & (lengths <= most), f"{name} must be from 0 to {most}")

    def serving_output(self, values: Tensor, lengths: Tensor | None, tables: LookupTables) -> Tensor:
        return values


class NumberField(ArrayField):
    """One number for each example. The graph has it as float32 [batch, 1], and users as a plain number."""

    is_scalar = True
    takes_array_settings = False

    def fit(self, train: Examples) -> Field:
        values = _values(train, self.name)[train.rows]
        return replace(super().fit(train), range=(float(values.min()), float(values.max())))

    def facts(self) -> dict[str, Any]:
        return super().facts() | ({"range": list(self.range)} if self.range else {})

    def restore(self, facts: Mapping[str, Any]) -> Field:
        # Runs from before the range was recorded have none.
        return replace(super().restore(facts), range=tuple(facts["range"]) if "range" in facts else None)

    def decode(self, batch: FieldBatch) -> list[Any]:
        return batch.values.ravel().tolist()

    def serving_spec(self, inputs: Mapping[str, Field]) -> tuple[str, list[int | None]]:
        is_length = any(field.config.length == self.name for field in inputs.values())
        return "int32" if is_length else self.dtype, [None]

    def serving_input(self, given: Mapping[str, Tensor], tables: LookupTables) -> tuple[Tensor, Tensor | None]:
        return super().serving_input(given, tables)[0][:, None], None

    def serving_output(self, values: Tensor, lengths: Tensor | None, tables: LookupTables) -> Tensor:
        return tf.reshape(values, [-1])


class ArrayColumnBuilder(ColumnBuilder):
    """Gathers numbers, given as such or as text, in the narrowest type that holds all rows."""

    def __init__(self, is_scalar: bool) -> None:
        self._is_scalar = is_scalar
        self._bytes = bytearray()
        self._count = 0
        self._shape: tuple[int, ...] = (1,)
        self._dtype: np.dtype[Any] = np.dtype(bool)

    def add(self, value: Any) -> None:
        row = self._as_row(value)
        if self._count and row.shape != self._shape:
            raise ValueError(f"has shape {list(row.shape)}, and the examples before it {list(self._shape)}")
        if (dtype := np.promote_types(self._dtype, row.dtype)) != self._dtype:
            self._bytes, self._dtype = bytearray(np.frombuffer(self._bytes, self._dtype).astype(dtype).data), dtype
        self._bytes += row.astype(dtype, copy=False).tobytes()
        self._count, self._shape = self._count + 1, row.shape

    def finish(self) -> ArrayColumn:
        return ArrayColumn(np.frombuffer(self._bytes, self._dtype).reshape(self._count, *self._shape))

    def from_array(self, values: np.ndarray) -> Column:
        """An array of numbers becomes the column itself, without a copy."""
        if values.dtype.kind not in "biuf" or not len(values):
            return super().from_array(values)
        # All rows have one shape and type, so checking the first checks those for all.
        super().from_array(values[:1])
        for block in blocks(len(values), values.size) if values.dtype.kind == "f" else ():
            if not (finite := _is_finite(values[block])).all():
                raise InvalidRow(block.start + int(np.argmin(finite.reshape(len(finite), -1).all(1))), _NOT_FINITE)
        return ArrayColumn(values.reshape(-1, 1) if self._is_scalar or values.ndim == 1 else values)

    def _as_row(self, value: Any) -> np.ndarray:
        try:
            row = _parse_numbers(value, self._is_scalar) if isinstance(value, str) else np.asarray(value)
        except (ValueError, OverflowError):
            row = np.asarray(None)
        if row.dtype.kind not in "biuf" or not row.size or (self._is_scalar and row.size != 1):
            comma = isinstance(value, str) and _DECIMAL_COMMA.search(value)
            raise ValueError(
                f"must be {'a number' if self._is_scalar else 'an array of numbers'}, not {short_repr(value)}"
                + (". Write numbers with a decimal point, and with no thousands separator" if comma else "")
            )
        if not _is_finite(row).all():
            raise ValueError(_NOT_FINITE)
        return row.reshape(1) if self._is_scalar or not row.ndim else row


def _parse_numbers(text: str, is_scalar: bool) -> np.ndarray:
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if is_scalar:  # 1,5 is refused, and not read as two numbers.
        return np.asarray(float(text))
    if text.startswith("["):
        if "," in text:
            return np.asarray(json.loads(text))
        text = text.removeprefix("[").removesuffix("]")  # As NumPy prints a row, and so pandas saves one.
    # Commas or spaces, never both: 1,5 2,5 is not four numbers.
    parts = text.split("," if "," in text else None)
    return np.array(parts, np.int64 if all(part.strip().lstrip("-").isdigit() for part in parts) else np.float64)


def _values(examples: Examples, name: str) -> np.ndarray:
    return cast(ArrayColumn, examples.columns[name]).values


def _is_finite(values: np.ndarray) -> np.ndarray:
    return np.abs(values) <= _FLOAT32_MAX


def _fits_int32(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return all((values[rows] == values[rows].astype(np.int32)).all() for rows in blocks(len(values), values.size))
