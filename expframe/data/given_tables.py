"""Makes a Polars frame of the examples that a program gives for each split, with a digest of their content.

The same rows give the same frame whichever library held them, so they mean the same run.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from expframe.config.data import SPLITS, DataConfig
from expframe.core import UserError
from expframe.data.fields import Field
from expframe.data.fields.base import short_repr
from expframe.data.given_columns import Cells, GivenColumns, columns_of, is_missing
from expframe.data.given_values import convert_column, find_gaps
from expframe.data.origins import Precedent
from expframe.data.readers.base import SAMPLE_LINES, InputFile, ReadRequest
from expframe.data.readers.frames import choose_columns

_MISSING = (None, "NaN", "")
"""A frame does not keep these apart, so a field whose `ignore` lists one drops every missing value."""


@dataclass(frozen=True)
class GivenTable:
    """The columns that the fields read. No other is kept, or enters the digest."""

    origin: str
    """What messages call it."""
    frame: pl.DataFrame
    digest: str


def make_tables(splits: Mapping[str, Any], data: DataConfig) -> dict[str, GivenTable]:
    """A table for each split. As with files, dev and test may have the columns' names that training had."""
    tables, precedent = {}, Precedent()
    for split in filter(splits.__contains__, SPLITS):
        given = columns_of(splits[split], f'data["{split}"]')
        if not given.index or not given.names:
            raise UserError(f"{given.origin} holds no examples.")
        # The findings are left unreported, because reading the table finds them again.
        request = ReadRequest(data, split, list(data.fields), precedent, findings=[])
        tables[split] = _make_table(given, InputFile(request, given.origin))
        if split == "train":
            precedent = Precedent(layout=next(iter(request.layouts.values())))
    return tables


def _make_table(given: GivenColumns, file: InputFile) -> GivenTable:
    samples = [_sample(given.cells(place)) for place in range(len(given.names))]
    places = choose_columns(file, given.names, samples)
    columns, digest = {}, hashlib.sha256()
    for place, field in zip(places, file.fields.values(), strict=True):
        gaps = find_gaps(cells := given.cells(place))
        _refuse_gaps(given, place, field, cells, gap_rows := np.flatnonzero(gaps).tolist())
        values = convert_column(given, place, field, cells, np.flatnonzero(~gaps).tolist())
        columns[place] = _series(values, gaps).alias(given.names[place])
        digest.update(json.dumps([given.names[place], gap_rows]).encode())
        digest.update(_content_digest(values))
    if not all(
        isinstance(key, str) and file.find_column(key, given.names) is not None for key in file.columns.values()
    ):
        # Columns that were not chosen by their names must keep their places, so empty ones stand in for the others.
        digest.update(json.dumps([*columns, len(given.names)]).encode())
        empty = pl.Series([None] * len(given.index), dtype=pl.String)
        columns = {at: columns.get(at, empty.alias(f"(unused {at + 1})")) for at in range(len(given.names))}
    if len({column.name for column in columns.values()}) < len(columns):
        raise UserError(f"{given.origin}: the fields' columns need names that differ. Rename them.")
    return GivenTable(given.origin, pl.DataFrame(list(columns.values())), digest.hexdigest())


def _sample(cells: Cells) -> list[str]:
    """The first values as text, but for arrays, which may be whole images."""
    return [
        "" if is_missing(cell) else f"{row}: an array" if getattr(cell, "ndim", 0) else str(cell)
        for row, cell in enumerate(cells[:SAMPLE_LINES])
    ]


def _refuse_gaps(given: GivenColumns, place: int, field: Field, cells: Cells, rows: list[int]) -> None:
    if rows and not any(map(field.is_ignored, _MISSING)):
        count = f", the first of {len(rows):,}" if len(rows) > 1 else ""
        raise UserError(
            f'{given.where(rows[0])}: column "{given.names[place]}" has a missing value ({short_repr(cells[rows[0]])})'
            f"{count}. Fill or drop such rows, or add the override {field.advice_to_ignore(['NaN'])}"
        )


def _series(values: Cells, gaps: np.ndarray) -> pl.Series:
    """With a null in each gap."""
    if isinstance(values, np.ndarray):
        series = pl.Series(np.ascontiguousarray(values))
    elif values and isinstance(values[0], list):
        is_nested = any(items and isinstance(items[0], list) for items in values)
        series = pl.Series(values, dtype=pl.List(pl.List(pl.String) if is_nested else pl.String))
    else:
        series = pl.Series(values, dtype=pl.String)
    if not gaps.any():
        return series
    return series.gather(pl.Series(np.cumsum(~gaps) - 1).set(pl.Series(gaps), None))


def _content_digest(values: Cells) -> bytes:
    if not isinstance(values, np.ndarray):
        return hashlib.sha256(json.dumps(values).encode()).digest()
    digest = hashlib.sha256(f"{values.dtype.name}{values.shape}".encode())
    digest.update(np.ascontiguousarray(values).data)
    return digest.digest()
