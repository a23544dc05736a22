"""Reads JSON Lines, and JSON documents that hold a list of examples or a column for each field."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from typing import Any

from expframe.config.tree import flatten
from expframe.core import UserError
from expframe.data.readers.base import SAMPLE_LINES, FormatReader, InputFile, Record, index_of
from expframe.data.readers.profiles import Profile, advise_columns, normalise_name
from expframe.files.text import MAX_JSON_CHARS

_START_OF_DOCUMENT = re.compile(r'\s*(\[\s*(".*",)?|(\[\s*)?\{\s*(".*)?|\[\s*\[.*,)\s*')
_START_OF_RECORDS = re.compile(r'\s*\[\s*\{\s*"')
_COMMENT_OR_FENCE = re.compile(r"\s*(//|/\*|#|```)")
_SPACE = re.compile(r"\s*")
_ONE_A_LINE = "JSON Lines has one whole object on each line. For one JSON document, set data.format=json."

Item = dict[str, Any] | list[Any]


class JsonLinesReader(FormatReader):
    """An object or a list on each line. A field's `column` is a key, which may be dotted, or a place in the list."""

    description = "JSON Lines"
    formats = ("jsonl",)
    has_columns = True

    def recognise(self, file: InputFile) -> bool:
        if file.format in self.formats:
            return True
        if not (texts := file.sample_texts):
            return False
        if _has_an_object_a_line(texts):
            return True
        # Where one field is wanted, a line in brackets may be its bare value: a list of numbers, or text.
        return len(file.wanted) > 1 and _parsed(texts[0]) is not None

    def columns(self, file: InputFile) -> list[Profile]:
        return _profiles(filter(None, map(_parsed, file.sample_texts)))

    def records(self, file: InputFile) -> Iterator[Record]:
        return _records(self._items(file), self, file)

    def _items(self, file: InputFile) -> Iterator[tuple[int, Item]]:
        for number, text in file.lines():
            if not text.strip():
                continue
            try:
                item = json.loads(text, strict=False)
            except (ValueError, RecursionError) as error:
                raise file.error(number, f"this is not JSON: {_cause(error)}. {_ONE_A_LINE}") from error
            if not isinstance(item, dict | list) or (isinstance(item, list) and item and isinstance(item[0], dict)):
                raise file.error(number, f"this is not one example. {_ONE_A_LINE}")
            yield number, item


class JsonReader(FormatReader):
    """One document: a list of examples, perhaps under a key, or an object with a column for each field."""

    description = "JSON"
    formats = ("json",)
    has_columns = True
    _items: list[Any] | None = None

    def recognise(self, file: InputFile) -> bool:
        if file.format in self.formats or not (texts := file.sample_texts):
            return file.format in self.formats
        if len(texts) == 1 and not file.is_slow and (document := _parsed(texts[0])) is not None:
            # On one line, it could as well be the only example of a JSON Lines file.
            self._items = None if file.precedent.literal else _examples_in(document, file, or_one_example=True)
            return self._items is not None
        if not file.precedent.literal:  # A document below a comment is refused as JSON, and not read as lines of text.
            texts = list(dropwhile(_COMMENT_OR_FENCE.match, texts)) or texts
        is_unfinished = _START_OF_DOCUMENT.fullmatch(texts[0]) and _parsed(texts[0]) is None
        return bool(_START_OF_RECORDS.match(texts[0]) or (is_unfinished and not _has_an_object_a_line(texts)))

    def columns(self, file: InputFile) -> list[Profile]:
        return _profiles(self._read(file)[:SAMPLE_LINES])

    def records(self, file: InputFile) -> Iterator[Record]:
        return _records(((0, item) for item in self._read(file)), self, file)

    def _read(self, file: InputFile) -> list[Any]:
        if self._items is None:
            documents, self._items = list(_documents(file)), []
            for document in documents:
                items = _examples_in(document, file, or_one_example=len(documents) > 1)
                self._items += [document] if items is None else items
        return self._items


def _documents(file: InputFile) -> Iterator[Any]:
    """The file's JSON values. It has several if it was joined from several files, or printed by `jq`."""
    lines, size = [], 0
    for number, line in file.lines():
        if (size := size + len(line)) > MAX_JSON_CHARS:
            raise file.error(number, f"a JSON document may have {MAX_JSON_CHARS:,} characters. Save it as JSON Lines.")
        lines.append(line)
    text, end, decoder = "\n".join(lines).rstrip(), 0, json.JSONDecoder(strict=False)
    while end < len(text):
        try:
            document, end = decoder.raw_decode(text, _SPACE.match(text, end).end())  # type: ignore[union-attr]
        except (ValueError, RecursionError) as error:
            raise file.error(getattr(error, "lineno", 1), f"this is not JSON: {_cause(error)}.") from error
        yield document


def _examples_in(document: Any, file: InputFile, or_one_example: bool) -> list[Any] | None:
    """The examples of a document, or None if it is one example itself."""
    if isinstance(document, list):
        return None if or_one_example and _is_one_example(document, file) else document
    if not isinstance(document, dict):
        raise UserError(f"{file.location} holds the single value {document!r:.40}, where a list of examples is needed.")
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):  # pandas' orient="split"
        return [dict(zip(map(str, document["columns"]), row, strict=False)) for row in document["data"]]
    wanted = {normalise_name(str(column).partition(".")[0]) for column in file.columns.values()}
    has_fields = bool(wanted & set(map(normalise_name, document)))
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1 and not has_fields:
        return lists[0]
    if values and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        if all(key.isdecimal() for key in values[0]):  # pandas' default: each column by row number.
            return [{name: column[row] for name, column in document.items()} for row in values[0]]
        if len(values) > 1 and not has_fields:  # Each example by its id.
            return values
    if values and all(isinstance(value, list) for value in values) and _are_columns(document, file, or_one_example):
        if len(set(map(len, values))) > 1:
            sizes = ", ".join(f"{name} {len(column):,}" for name, column in document.items())
            raise UserError(f"{file.location}: its columns differ in length: {sizes}.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return None


def _is_one_example(items: list[Any], file: InputFile) -> bool:
    """Whether a list holds the values or the numbers of one example, and not several examples."""
    field, *others = file.fields.values()
    if not others and not field.is_text:
        return not all(isinstance(item, dict) for item in items)
    are_texts = not others and all(isinstance(item, str) for item in items)
    return not are_texts and not all(isinstance(item, dict | list) for item in items)


def _are_columns(lists: dict[str, list[Any]], file: InputFile, or_one_example: bool) -> bool:
    """Whether each list has a value for each example, and not the tokens or the numbers of one."""
    by_name = {normalise_name(name): values for name, values in lists.items()}
    for name, field in (file.declared | file.fields).items():
        values = by_name.get(normalise_name(str(field.config.column or name)), [])
        are_texts = field.is_text and any(isinstance(value, list) or len(str(value).split()) > 1 for value in values)
        if values and (field.is_scalar or are_texts):
            return True
    if or_one_example and all(field.is_text for field in file.fields.values()):
        advice = "If they are columns, add data.format=json."
        file.warn(f"{file.location} is read as one example, with lists of tokens. {advice}")
    return not or_one_example


def _records(items: Iterable[tuple[int, Any]], reader: FormatReader, file: InputFile) -> Iterator[Record]:
    """`items` has each example with its line, or with 0 if it has no line of its own."""
    for count, (line, item) in enumerate(items, 1):
        try:
            keys, values = zip(*(_look_up(item, field, file) for field in file.fields), strict=True)
        except LookupError as error:
            advice = advise_columns(file.fields, reader.columns(file)) if count == 1 else ""
            where = f"line {line:,}" if line else f"example {count:,}"
            raise UserError(f"{file.location}, {where}: {error} {advice}".rstrip()) from error
        if count == 1:
            places = [key for key in keys if isinstance(key, int)]
            file.describe(reader.description, places, [key for key in keys if isinstance(key, str)])
        yield file.record(values, line)


def _look_up(item: Any, field: str, file: InputFile) -> tuple[str | int | None, Any]:
    """A field's key or place in an example, and its value."""
    column = file.columns[field]
    if isinstance(item, dict):
        if column in item:
            return column, item[column]
        flat = flatten(item)
        wanted, keys = file.keys_of(field), list(flat)
        for name in wanted:
            if (index := file.find_column(name, keys)) is not None:
                return keys[index], flat[keys[index]]
        raise LookupError(f"there is no key {wanted[0]}.")
    if not isinstance(item, list):
        if len(file.fields) > 1:
            raise LookupError(f"{item!r:.40} is one value, where an object or a list is needed.")
        return None, item
    if isinstance(column, str) or (index := index_of(column, len(item))) is None:
        raise LookupError(f"this is a list, so {file.fields[field].key}.column must be a number from 1 to {len(item)}.")
    return column, item[index]


def _profiles(items: Iterable[Any]) -> list[Profile]:
    sample = [item for item in islice(items, SAMPLE_LINES) if isinstance(item, dict | list)]
    rows: list[dict[Any, Any]] = [
        flatten(item) if isinstance(item, dict) else dict(enumerate(item, 1)) for item in sample
    ]
    keys = dict.fromkeys(key for row in rows for key in row)
    return [Profile(key, [str(row[key]) for row in rows if row.get(key) is not None]) for key in keys]


def _has_an_object_a_line(texts: list[str]) -> bool:
    return 2 * sum(text.lstrip().startswith(("{", "[{")) and _parsed(text) is not None for text in texts) >= len(texts)


def _parsed(text: str) -> Item | None:
    """The object or list that a line is, if it is one."""
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _cause(error: Exception) -> str:
    return f"{error.msg}, at character {error.colno}" if isinstance(error, json.JSONDecodeError) else str(error)
