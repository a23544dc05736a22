"""Sees the columns in whatever a program passes: a data frame, a list of mappings, or a mapping of arrays.

pandas is never imported, and its frames are read cell by cell, because converting one would need pyarrow.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from expframe.config.tree import flatten
from expframe.core import UserError, listing

Cells = list[Any] | np.ndarray
"""A value for each row. An array holds numbers, and may have further axes."""

NUMBER_KINDS = "biuf"

_FORMS = (
    'Pass a data frame, a list of mappings such as [{"text": "fine", "label": "pos"}], '
    'or a mapping of lists or arrays such as {"x": images, "y": labels}.'
)


@dataclass(frozen=True)
class GivenColumns:
    """A table in memory. A column is converted only when it is asked for."""

    origin: str
    """What messages call it."""
    names: list[str]
    index: Sequence[Any]
    """What the caller knows each row by: its label in pandas, and elsewhere its place from 0."""
    cells: Callable[[int], Cells]
    """Of the column at a place in `names`."""

    def where(self, row: int) -> str:
        return f"{self.origin}, row {row + 1:,} (index {self.index[row]!r})"


def is_frame(given: object) -> bool:
    return isinstance(given, pl.LazyFrame) or hasattr(given, "columns")


def columns_of(given: Any, origin: str) -> GivenColumns:
    if isinstance(given, np.ndarray) and given.dtype.names:
        return _of_arrays({name: given[name] for name in given.dtype.names}, origin)
    if is_frame(given):
        return _of_pandas(given, origin) if hasattr(given, "iloc") else _of_polars(given, origin)
    if isinstance(given, Mapping):
        return _of_arrays(given, origin)
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise UserError(f"{origin} is {given!r:.60}, which holds no examples. {_FORMS} Name a file in an override.")
    return _of_rows(list(given), origin)


def is_missing(value: Any) -> bool:
    """Whether it is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _of_pandas(frame: Any, origin: str) -> GivenColumns:
    names = list(map(str, frame.columns))
    return GivenColumns(origin, names, frame.index.tolist(), lambda place: _cells(frame.iloc[:, place]))


def _of_polars(given: Any, origin: str) -> GivenColumns:
    """Polars also takes the tables of Arrow."""
    frame = given.collect() if isinstance(given, pl.LazyFrame) else pl.DataFrame(given)
    return GivenColumns(origin, frame.columns, range(frame.height), lambda place: _cells(frame.to_series(place)))


def _of_arrays(arrays: Mapping[Any, Any], origin: str) -> GivenColumns:
    columns = []
    for name, values in arrays.items():
        is_column = isinstance(values, Sized) and not isinstance(values, str | bytes | Mapping | set | frozenset)
        if not is_column or getattr(values, "ndim", 1) == 0 or hasattr(values, "toarray"):
            raise UserError(
                f"{origin}: {name} is {values!r:.40}, where a list or a dense array with a value for each example "
                f"is needed. {_FORMS}"
            )
        columns.append(values)
    if len(lengths := set(map(len, columns))) > 1:
        sizes = listing(f"{name} has {len(values):,}" for name, values in arrays.items())
        raise UserError(f"{origin}: its columns must have the same number of rows, but {sizes}.")
    rows = range(max(lengths, default=0))
    return GivenColumns(origin, list(map(str, arrays)), rows, lambda place: _cells(columns[place]))


def _of_rows(rows: list[Any], origin: str) -> GivenColumns:
    """As in JSON, a nested key is a column with a dotted name. A key that a row lacks is a missing value."""
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise UserError(f"{origin}, row {number:,} is {row!r:.60}, which does not name its values. {_FORMS}")
    flat = list(map(flatten, rows))
    names = list(dict.fromkeys(name for row in flat for name in row))
    return GivenColumns(origin, names, range(len(rows)), lambda place: [row.get(names[place]) for row in flat])


def _cells(values: Any) -> Cells:
    if isinstance(values, pl.Series):
        is_dense = isinstance(values.dtype, pl.Array) and not values.has_nulls()
        values = values.to_numpy() if is_dense else values.to_list()
    elif np.ma.is_masked(values):
        values = values.tolist()
    if not hasattr(values, "__array__"):
        return list(values)
    array = np.asarray(values)
    return array if array.dtype.kind in NUMBER_KINDS else list(array)
