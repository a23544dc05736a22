"""Brings the cells of a column from Python into one plain type, so that they are read as those of a CSV file are."""

import json
from collections.abc import Sequence, Set
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from expframe.core import UserError
from expframe.data.fields import Field
from expframe.data.fields.answer_lists import are_references
from expframe.data.fields.base import short_repr
from expframe.data.given_columns import NUMBER_KINDS, Cells, GivenColumns, is_missing


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | Set) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _has_gap(value: Any) -> bool:
    if isinstance(value, str):
        return False
    if isinstance(value, np.ndarray) and value.dtype.kind in NUMBER_KINDS:
        return bool(np.isnan(value).any())
    return any(map(_has_gap, value)) if _is_list(value) else is_missing(value)


def find_gaps(cells: Cells) -> np.ndarray:
    """For each row, whether its value is missing or holds a missing one."""
    if isinstance(cells, np.ndarray):
        return np.asarray(np.isnan(cells).any(tuple(range(1, cells.ndim))))
    return np.fromiter(map(_has_gap, cells), bool, len(cells))


def convert_column(given: GivenColumns, place: int, field: Field, cells: Cells, rows: Sequence[int]) -> Cells:
    """The values of these rows, in one type: an array of numbers, texts, or lists of texts."""
    if field.vocabulary is None and isinstance(cells, np.ndarray):
        return _widened(cells if len(rows) == len(cells) else cells[np.asarray(rows, int)], field)
    convert = _as_numbers if field.vocabulary is None else _as_words
    values: list[Any] = []
    for row in rows:
        try:
            values.append(convert(cells[row], field))
        except ValueError as error:
            raise UserError(f'{given.where(row)}: column "{given.names[place]}" {error}.') from error
    if field.vocabulary is None and values and not any(isinstance(value, str) for value in values):
        for row, value in zip(rows, values, strict=True):
            if value.shape != values[0].shape:
                raise UserError(
                    f'{given.where(row)}: column "{given.names[place]}" has shape {list(value.shape)}, and the rows '
                    f"before it {list(values[0].shape)}. Pad them to one shape."
                )
        return _widened(np.stack(values), field)
    if field.is_text and field.config.answer:
        values = _with_references_as_lists(values)
    if all(isinstance(value, list) for value in values):
        return values
    # Where some cells are text, all are written as they would be in a CSV file.
    separator = "," if field.is_label_set else " "
    return [separator.join(value) if isinstance(value, list) else _as_cell(value) for value in values]


def _with_references_as_lists(values: list[Any]) -> list[Any]:
    """A column has one type, so where it holds references, a lone text becomes a list of one."""
    lists = [value for value in values if isinstance(value, list)]
    is_nested = any(isinstance(item, list) for items in lists for item in items)
    if is_nested or (len(lists) < len(values) and are_references(lists)):
        values = list(map(_as_list, values))
    return [list(map(_as_list, items)) for items in values] if is_nested else values


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_cell(value: str | np.ndarray) -> str:
    return value if isinstance(value, str) else json.dumps(value.tolist())


def _as_numbers(value: Any, field: Field) -> str | np.ndarray:
    """Text is left for the field to parse."""
    if isinstance(value, str):
        return _as_word(value, field)
    with suppress(ValueError):  # Lists of unequal lengths.
        if (numbers := np.asarray(float(value) if isinstance(value, Decimal) else value)).dtype.kind in NUMBER_KINDS:
            return numbers
    raise ValueError(f"must hold a number or an array of numbers, not {short_repr(value)}")


def _widened(numbers: np.ndarray, field: Field) -> np.ndarray:
    """Libraries differ in their default types. Bytes stay as they are, because they are pixels and not ids."""
    if field.is_scalar:
        return numbers.astype(np.float64)
    if numbers.dtype.kind == "f":
        return numbers.astype(np.float32 if numbers.itemsize <= 4 else np.float64, copy=False)
    return numbers.astype(np.int64, copy=False) if numbers.itemsize > 1 else numbers


def _as_words(value: Any, field: Field) -> str | list[str] | list[list[str]]:
    if not _is_list(value):
        return _as_word(value, field)
    if field.is_text and field.config.answer and len(value) and all(map(_is_list, value)):
        return [[_as_word(token, field) for token in reference] for reference in value]
    words = [_as_word(item, field) for item in value]
    return sorted(words) if isinstance(value, Set) else words


def _as_word(value: Any, field: Field) -> str:
    """As a CSV file would spell it. A class 3.0 is 3, since one gap makes pandas hold whole numbers as floats."""
    if field.holds_classes and isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if not isinstance(value, str | bytes | int | float | Decimal | date | np.generic):
        raise ValueError(f"must hold text or a list of words, not {short_repr(value)}")
    try:
        return (value if isinstance(value, bytes) else str(value).encode()).decode()
    except UnicodeError:
        raise ValueError(f"is not valid Unicode: {value!a:.60}") from None
