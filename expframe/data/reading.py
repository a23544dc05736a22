"""Reads a split into columns: from one file, from a file for each field, or through a user's reader."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import repeat, zip_longest
from operator import itemgetter
from typing import Any, BinaryIO

import numpy as np

from expframe.config.data import SPLITS, DataConfig
from expframe.core import UserError, listing, naming_key, progress, suggest
from expframe.core.redaction import redact
from expframe.data.cache import ParsedSplit, cached_split
from expframe.data.columns import Examples, InvalidRow
from expframe.data.fields import Field, declare_fields
from expframe.data.findings import Finding, report
from expframe.data.origins import Layout, Origin, Precedent
from expframe.data.readers import choose_reader
from expframe.data.readers.base import (
    PREDICTION_SPLIT,
    ArrayReader,
    InputFile,
    ReadRequest,
    Record,
    Split,
    StoredArrays,
)
from expframe.data.readers.lines import warn_of_columns
from expframe.data.readers.reference_files import check_lists, further_files, merge_references
from expframe.data.readers.series import read_shards, split_into_shards
from expframe.files.inputs import check_exists
from expframe.files.locations import display_name

Records = Iterator[Mapping[str, Any]]


def read_split(data: DataConfig, split: str, precedent: Precedent | None = None) -> Examples:
    """Every example of `train`, `dev` or `test`. Whatever was skipped, inferred or doubted is reported."""
    check_files(data, [split])
    request = ReadRequest(data, split, list(data.fields), precedent or Precedent())
    # A user's reader is never cached: there is no telling what else it reads.
    examples, findings = _parse(request) if data.reader else cached_split(request, lambda: _parse(request))
    report(findings, data.allow)
    if not len(examples):
        ignored = f" besides the {examples.origin.ignored:,} that `ignore` drops" if examples.origin.ignored else ""
        raise UserError(f"data.{split} holds no examples{ignored}: {listing(data.files(split).values())}.")
    return examples


def check_files(data: DataConfig, splits: Sequence[str] = SPLITS) -> None:
    """Refuses missing files before any is read. A user's reader is left alone, as its entries need not be files."""
    for split in splits:
        check_lists(data, split)
    for split in splits if data.reader is None else ():
        files, key = data.files(split), f"data.{split}."
        for entry in getattr(data, split):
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
    """Gathers the named fields of records that are to be answered, so none is dropped. Messages call them `origin`."""
    return _collect(records, ReadRequest(data, PREDICTION_SPLIT, names), origin)


def read_records(data: DataConfig, split: str, files: Mapping[str, str], fields: Sequence[str]) -> Records:
    """The raw values of each example, from the user's reader if there is one."""
    if data.reader is None:
        return read_files(ReadRequest(data, split, fields), files)
    columns = {field: data.fields[field].column or field for field in fields}
    kinds = {field: data.fields[field].kind for field in fields}
    return iter(data.reader.create().read(Split(split, files, columns, kinds, data.encoding)))


def read_files(request: ReadRequest, files: Mapping[str, str]) -> Records:
    """The raw values of each example, from the built-in readers."""
    shards = split_into_shards(files, request.split)
    return _read_shard(request, shards[0]) if len(shards) == 1 else read_shards(request, files, shards, _read_shard)


def _read_shard(request: ReadRequest, files: Mapping[str, str]) -> Records:
    with _opened(request, files) as (arrays, records):
        for row in arrays.rows(request.split):
            yield {**next(records, {}), **row}
        # All records if there are no arrays. Beside arrays, text that outlasts them is refused here.
        yield from records


def read_stream(request: ReadRequest, stream: BinaryIO, name: str) -> Records:
    """The same for text that is open already, such as standard input."""
    if reader := choose_reader(file := InputFile(request, name, stream=stream)):
        yield from reader.records(file)


def _parse(request: ReadRequest) -> ParsedSplit:
    findings: list[Finding] = []
    request = replace(request, findings=findings, layouts={})
    try:
        examples = _read_columns(request)
    except UserError:
        # A doubt about the format is the likely cause of whatever went wrong after it.
        report([finding for finding in findings if finding.refuses], request.data.allow)
        raise
    return replace(examples, origin=replace(examples.origin, layouts=tuple(request.layouts.values()))), findings


def _read_columns(request: ReadRequest) -> Examples:
    data, files, name = request.data, request.data.files(request.split), f"data.{request.split}"
    if data.reader:
        shown = listing(dict.fromkeys(map(display_name, files.values())))
        request.layouts[""] = Layout(shown, f"read by {data.reader.target}", list(data.fields))
        return _collect(read_records(data, request.split, files, request.fields), request, name)
    shards = split_into_shards(files, request.split)
    # In both cases, arrays too must go row by row.
    if len(shards) > 1 or any(field.ignore for field in data.fields.values()):
        return _collect(read_files(request, files), request, name)
    with _opened(request, shards[0]) as (arrays, records):
        in_text = _collect(
            records, replace(request, fields=[field for field in data.fields if field not in arrays]), name
        )
    columns, fields = dict(in_text.columns), declare_fields(data)
    for field, (values, origin) in arrays.items():
        try:
            columns[field] = fields[field].column_builder().from_array(values)
        except InvalidRow as error:
            raise UserError(f"{origin}, example {error.row + 1:,}: field {field} {error}.") from error
    count = max(map(len, columns.values()), default=0)
    return Examples({field: columns[field] for field in data.fields}, np.arange(count), in_text.origin)


def _collect(records: Iterable[Mapping[str, Any]], request: ReadRequest, origin: str) -> Examples:
    fields = {name: field for name, field in declare_fields(request.data).items() if name in request.fields}
    builders = {name: fields[name].column_builder() for name in request.fields}
    for builder in builders.values() if request.precedent.literal else ():
        builder.read_literally()
    ignoring = [field for field in fields.values() if field.config.ignore and request.split != PREDICTION_SPLIT]
    number, ignored, lines = 0, 0, array("i")
    unit, parts = "line", list[tuple[int, Mapping[str, str]]]()
    with progress(f"Reading {origin}", None) as show_progress:
        for number, record in enumerate(records, 1):
            if ignoring and _is_ignored(record, ignoring):
                ignored += 1
                continue
            for name, builder in builders.items():
                if not isinstance(record, (dict, Mapping)) or name not in record:
                    has = listing(record) if isinstance(record, Mapping) else f"{record!r:.60}"
                    raise UserError(f"{origin}, example {number:,}: field {name} is missing. It has: {has}.")
                try:
                    builder.add(record[name])
                except ValueError as error:
                    where = (
                        record.where(name, number) if isinstance(record, Record) else f"{origin}, example {number:,}"
                    )
                    raise UserError(f"{where}: field {name} {error}.") from error
            if isinstance(record, Record) and (not parts or record.files is not parts[-1][1]):
                unit = record.unit
                parts.append((len(lines), record.files))
            lines.append(record.line if isinstance(record, Record) else 0)
            if number % 10_000 == 0:
                show_progress(number, "examples")
    for name, builder in builders.items():
        for warning in builder.warnings():
            request.note(Finding(f"{origin}: field {name} {warning}"))
    columns = {name: builder.finish() for name, builder in builders.items()}
    line_numbers = np.asarray(lines) if lines and lines[0] > 0 else None
    # Locations are stored in the cache, and a URL may hold a token.
    series = [(row, {name: redact(file) for name, file in files.items()}) for row, files in parts if len(parts) > 1]
    return Examples(columns, np.arange(number - ignored), Origin(origin, (), line_numbers, ignored, unit, series))


def _is_ignored(record: object, fields: list[Field]) -> bool:
    return isinstance(record, Mapping) and any(field.is_ignored(record.get(field.name, "")) for field in fields)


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
                warn_of_columns(file)
                lines |= dict.fromkeys(file.fields, map(itemgetter(1), file.lines()))
        further = further_files(request, files)
        for entry, name in further.items():
            file = stack.enter_context(InputFile(replace(request, layouts={}), files[entry], only=name))
            if name in arrays or choose_reader(file):
                raise UserError(f"data.{request.split}.{name}: each file of references must be text, one on each line.")
            warn_of_columns(file)
            lines[entry], request.layouts[entry] = map(itemgetter(1), file.lines()), file.request.layouts[name]
        records = records or _zip_lines(lines, arrays, files, request)
        yield arrays, merge_references(records, further) if further else records


def _input_files(request: ReadRequest, files: Mapping[str, str]) -> list[InputFile]:
    # One file holds all fields also where it is named once for each of its columns.
    has_columns = any(request.data.fields[name].column for name in request.fields)
    if "path" in files or (has_columns and len(set(files.values())) == 1 and not further_files(request, files)):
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
    if blank and len(lines) > 1:  # In a single file they only separate paragraphs.
        request.note(Finding(f"data.{request.split}: skipped {blank:,} of the lines, which are empty in every file."))


def _count_rest(line: str | None, stream: Iterator[str]) -> tuple[int, bool]:
    """How many lines are left, from this one on, and whether any has text."""
    count, has_text = int(line is not None), bool(line and line.strip())
    for line in stream:
        count, has_text = count + 1, has_text or bool(line.strip())
    return count, has_text
