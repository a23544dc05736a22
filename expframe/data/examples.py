"""The examples of a split, and how they are read."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from expframe.config.data import SPLITS, DataConfig
from expframe.core.console import progress
from expframe.core.errors import UserError, listing
from expframe.core.protocols import Split
from expframe.data.columns import Column, TokenColumn, builder_for
from expframe.data.readers import FileReader
from expframe.files.inputs import check_exists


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


def collect(records: Iterable[Mapping[str, Any]], data: DataConfig, names: Sequence[str], origin: str) -> Examples:
    """Gathers the named fields of each record. Errors name `origin`."""
    builders = {name: builder_for(data.fields[name]) for name in names}
    number = 0
    with progress(f"Reading {origin}", None) as report:
        for number, record in enumerate(records, 1):
            for name, builder in builders.items():
                if not isinstance(record, Mapping) or name not in record:
                    has = listing(record) if isinstance(record, Mapping) else f"{record!r:.60}"
                    raise UserError(f"{origin}, example {number:,}: field {name} is missing. It has: {has}.")
                try:
                    builder.add(record[name])
                except ValueError as error:
                    raise UserError(f"{origin}, example {number:,}: field {name} {error}.") from error
            if number % 10_000 == 0:
                report(number, "examples")
    return Examples({name: builder.finish() for name, builder in builders.items()}, np.arange(number))


def read_records(
    data: DataConfig, name: str, files: Mapping[str, str], fields: Sequence[str]
) -> Iterable[Mapping[str, Any]]:
    reader = data.reader.create() if data.reader else FileReader(data.format, data.header)
    return reader.read(_split(data, name, files, fields))


def _split(data: DataConfig, name: str, files: Mapping[str, str], fields: Sequence[str]) -> Split:
    columns = {field: data.fields[field].column or field for field in fields}
    return Split(name, files, columns, {field: data.fields[field].kind for field in fields}, data.encoding)


def read_split(data: DataConfig, name: str) -> Examples:
    """Every example of `train`, `dev` or `test`."""
    check_files(data, [name])
    records = read_records(data, name, data.files(name), list(data.fields))
    examples = collect(records, data, list(data.fields), f"data.{name}")
    if not len(examples):
        raise UserError(f"data.{name} holds no examples: {listing(data.files(name).values())}.")
    return examples


def check_files(data: DataConfig, splits: Sequence[str] = SPLITS) -> None:
    """Refuses missing files at once. What a user's reader makes of its entries is its own affair."""
    for name in splits if data.reader is None else ():
        if files := data.files(name):
            FileReader.check(_split(data, name, files, list(data.fields)))
        for entry, location in files.items():
            try:
                check_exists(location, models=False)
            except UserError as error:
                raise UserError(f"data.{name}.{entry}: {error}") from error
