"""The examples of a split, and how they are read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from expframe.config.data import SPLITS, DataConfig
from expframe.core.console import progress, warn
from expframe.core.errors import UserError, listing
from expframe.data.builders import BadRow, builder_for, whole_column
from expframe.data.caching import Parsed, parsed
from expframe.data.columns import Examples
from expframe.data.readers import FileReader, Record
from expframe.data.readers.base import Split
from expframe.files.inputs import check_exists


def collect(records: Iterable[Mapping[str, Any]], data: DataConfig, names: Sequence[str], origin: str) -> Examples:
    """Gathers the named fields of each record. Errors name `origin`, unless the record knows its line."""
    builders = {name: builder_for(data.fields[name]) for name in names}
    number = 0
    with progress(f"Reading {origin}", None) as report:
        for number, record in enumerate(records, 1):
            for name, builder in builders.items():
                if not isinstance(record, (dict, Mapping)) or name not in record:
                    has = listing(record) if isinstance(record, Mapping) else f"{record!r:.60}"
                    raise UserError(f"{origin}, example {number:,}: field {name} is missing. It has: {has}.")
                try:
                    builder.add(record[name])
                except ValueError as error:
                    where = record.where(name) if isinstance(record, Record) else f"{origin}, example {number:,}"
                    raise UserError(f"{where}: field {name} {error}.") from error
            if number % 10_000 == 0:
                report(number, "examples")
    return Examples({name: builder.finish() for name, builder in builders.items()}, np.arange(number))


def read_records(
    data: DataConfig, name: str, files: Mapping[str, str], fields: Sequence[str]
) -> Iterable[Mapping[str, Any]]:
    if data.reader is None:
        return FileReader(data, name, fields).read(files)
    columns = {field: data.fields[field].column or field for field in fields}
    kinds = {field: data.fields[field].kind for field in fields}
    return data.reader.create().read(Split(name, files, columns, kinds, data.encoding))


def read_split(data: DataConfig, name: str) -> Examples:
    """Every example of `train`, `dev` or `test`."""
    check_files(data, [name])
    files, fields = data.files(name), list(data.fields)
    if data.reader:  # Never cached: there is no telling what else it reads.
        examples = collect(read_records(data, name, files, fields), data, fields, f"data.{name}")
    else:
        columns, notes = parsed(data, name, lambda: _parse(data, name))
        for note in notes:
            warn(note)
        examples = Examples(columns, np.arange(max(map(len, columns.values()), default=0)))
    if not len(examples):
        raise UserError(f"data.{name} holds no examples: {listing(files.values())}.")
    return examples


def _parse(data: DataConfig, name: str) -> Parsed:
    notes: list[str] = []
    with FileReader(data, name, list(data.fields), notes.append).open(data.files(name)) as (arrays, records):
        columns = dict(collect(records, data, [it for it in data.fields if it not in arrays], f"data.{name}").columns)
    for field, (values, origin) in arrays.items():
        try:
            columns[field] = whole_column(data.fields[field], values)
        except BadRow as error:
            raise UserError(f"{origin}, example {error.row + 1:,}: field {field} {error}.") from error
    return {field: columns[field] for field in data.fields}, notes


def check_files(data: DataConfig, splits: Sequence[str] = SPLITS) -> None:
    """Refuses missing files at once. What a user's reader makes of its entries is its own affair."""
    for name in splits if data.reader is None else ():
        if files := data.files(name):
            FileReader(data, name, list(data.fields)).check(files)
        for entry, location in files.items():
            try:
                check_exists(location, models=False)
            except UserError as error:
                raise UserError(f"data.{name}.{entry}: {error}") from error
