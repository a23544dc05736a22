"""Reads a split into columns: from one file, from a file for each field, or through a user's reader."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import repeat, zip_longest
from typing import Any, BinaryIO

import numpy as np

from expframe.config.data import SPLITS, DataConfig
from expframe.core import UserError, listing, naming_key, progress, suggest, warn
from expframe.data.cache import ParsedSplit, cached_split
from expframe.data.columns import Examples, InvalidRow
from expframe.data.fields import declare_fields
from expframe.data.readers import choose_reader
from expframe.data.readers.base import ArrayReader, InputFile, ReadRequest, Record, Split, StoredArrays
from expframe.files.inputs import check_exists
from expframe.files.text import decode_lines

Records = Iterator[Mapping[str, Any]]


def read_split(data: DataConfig, split: str) -> Examples:
    """Every example of `train`, `dev` or `test`."""
    check_files(data, [split])
    files, fields = data.files(split), list(data.fields)
    if data.reader:  # Never cached: there is no telling what else it reads.
        examples = collect(read_records(data, split, files, fields), data, fields, f"data.{split}")
    else:
        columns, warnings = cached_split(data, split, lambda: _parse(data, split))
        for warning in warnings:
            warn(warning)
        examples = Examples(columns, np.arange(max(map(len, columns.values()), default=0)))
    if not len(examples):
        raise UserError(f"data.{split} holds no examples: {listing(files.values())}.")
    return examples


def check_files(data: DataConfig, splits: Sequence[str] = SPLITS) -> None:
    """Refuses missing files before any is read. A user's reader is left alone, as its entries need not be files."""
    for split in splits if data.reader is None else ():
        files, key = data.files(split), f"data.{split}."
        for entry in files:
            if entry not in (*data.fields, "path"):
                raise UserError(f"{key}{entry} is not a field. {suggest(entry, [*data.fields, 'path'], key)}")
            if entry != "path" and "path" in files:
                raise UserError(
                    f"{key}path names one file for all fields, so {key}{entry} cannot be given too. "
                    f'Replace the whole entry, as in "data.{split}={{path: FILE}}".'
                )
        for field in data.fields if files and "path" not in files else ():
            if field not in files:
                raise UserError(f"{key}{field} is needed too. Add {key}{field}=FILE to the command.")
        for entry, location in files.items():
            with naming_key(key + entry):
                check_exists(location, models=False)


def collect(records: Iterable[Mapping[str, Any]], data: DataConfig, names: Sequence[str], origin: str) -> Examples:
    """Gathers the named fields of each record. Errors name `origin`, unless the record knows its line."""
    fields = declare_fields(data)
    builders = {name: fields[name].column_builder() for name in names}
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


def read_records(data: DataConfig, split: str, files: Mapping[str, str], fields: Sequence[str]) -> Records:
    """The raw values of each example, from the user's reader if there is one."""
    if data.reader is None:
        return read_files(ReadRequest(data, split, fields), files)
    columns = {field: data.fields[field].column or field for field in fields}
    kinds = {field: data.fields[field].kind for field in fields}
    return iter(data.reader.create().read(Split(split, files, columns, kinds, data.encoding)))


def read_files(request: ReadRequest, files: Mapping[str, str]) -> Records:
    """The raw values of each example, from the built-in readers."""
    with _opened(request, files) as (arrays, records):
        for row in arrays.rows(request.split):
            yield {**next(records, {}), **row}
        # All records if there are no arrays. Beside arrays, text that outlasts them is refused here.
        yield from records


def read_stream(request: ReadRequest, stream: BinaryIO, name: str) -> Records:
    """The same for text that is open already, such as standard input."""
    if reader := choose_reader(file := InputFile(request, name, stream=stream)):
        yield from reader.records(file)


def _parse(data: DataConfig, split: str) -> ParsedSplit:
    warnings: list[str] = []
    with _opened(ReadRequest(data, split, list(data.fields), warnings.append), data.files(split)) as (arrays, records):
        in_text = [name for name in data.fields if name not in arrays]
        columns = dict(collect(records, data, in_text, f"data.{split}").columns)
    fields = declare_fields(data)
    for name, (values, origin) in arrays.items():
        try:
            columns[name] = fields[name].column_builder().from_array(values)
        except InvalidRow as error:
            raise UserError(f"{origin}, example {error.row + 1:,}: field {name} {error}.") from error
    return {name: columns[name] for name in data.fields}, warnings


@contextmanager
def _opened(request: ReadRequest, files: Mapping[str, str]) -> Iterator[tuple[StoredArrays, Records]]:
    """The fields that are stored as arrays, whole, and the records of the others."""
    arrays = StoredArrays()
    lines: dict[str, Iterator[str]] = {}
    records = None
    with ExitStack() as stack:
        for file in map(stack.enter_context, _input_files(request, files)):
            if isinstance(reader := choose_reader(file), ArrayReader):
                arrays.update(reader.arrays(file))
            elif reader:
                records = reader.records(file)
            elif file.has_one_field:
                lines |= dict.fromkeys(file.fields, decode_lines(file.stream, file.location, request.data.encoding))
        yield arrays, records or _zip_lines(lines, arrays, files, request)


def _input_files(request: ReadRequest, files: Mapping[str, str]) -> list[InputFile]:
    # One file holds all fields also where it is named once for each of its columns.
    has_columns = any(request.data.fields[name].column for name in request.fields)
    if "path" in files or (has_columns and len(set(files.values())) == 1):
        return [InputFile(request, next(iter(files.values())))]
    return [InputFile(request, files[name], only=name) for name in request.fields]


def _zip_lines(
    lines: Mapping[str, Iterator[str]], arrays: StoredArrays, files: Mapping[str, str], request: ReadRequest
) -> Iterator[Record]:
    """The records of parallel text files, which must match one another and the arrays line for line."""
    rows, blank = arrays.count_rows(request.split), 0
    # The arrays take part as one more file, with no blank line.
    streams = [*lines.values(), *([repeat("row", rows)] if arrays and lines else [])]
    for number, values in enumerate(zip_longest(*streams), 1):
        if None in values:
            rests = [_count_rest(value, stream) for value, stream in zip(values, streams, strict=True)]
            if any(has_text for _, has_text in rests):
                counts = (number - 1 + rest for rest, _ in rests)
                sizes = [f"{files[name]} has {count:,} lines" for name, count in zip(lines, counts, strict=False)]
                sizes += arrays.sizes()
                raise UserError(f"data.{request.split}: {' and '.join(sizes)}. They must match line for line.")
        elif any(map(str.strip, values)):
            yield Record(zip(lines, values, strict=False), files, number)
        else:
            blank += 1
    if blank:
        request.warn(f"data.{request.split}: skipped {blank:,} of the lines, which are empty in every file.")


def _count_rest(line: str | None, stream: Iterator[str]) -> tuple[int, bool]:
    """How many lines are left, from this one on, and whether any has text."""
    count, has_text = int(line is not None), bool(line and line.strip())
    for line in stream:
        count, has_text = count + 1, has_text or bool(line.strip())
    return count, has_text
