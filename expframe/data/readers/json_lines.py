"""Reads JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from expframe.config.tree import flatten
from expframe.core import suggest
from expframe.data.readers.base import FormatReader, InputFile, Record

_START_OF_JSON = re.compile(r'\s*(\[\s*)?(\{\s*(".*)?)?')
_ONE_A_LINE = "JSON Lines has one whole object on each line; `jq -c '.[]'` makes that of a JSON array."


class JsonLinesReader(FormatReader):
    """An object or a list on each line. A field's `column` is a key, which may be dotted, or a place in the list."""

    description = "JSON Lines"
    formats = ("jsonl",)

    def recognise(self, file: InputFile) -> bool:
        if file.format in self.formats:
            return True
        if not (texts := file.sample_texts):
            return False
        if 2 * sum(text.lstrip().startswith(("{", "[{")) and _is_json(text) for text in texts) >= len(texts):
            return True
        # Where one field is wanted, a line in brackets may be its bare value: a list of numbers, or text.
        return len(file.fields) > 1 and (_is_json(texts[0]) or bool(_START_OF_JSON.fullmatch(texts[0])))

    def records(self, file: InputFile) -> Iterator[Record]:
        for number, text in file.lines():
            if not text.strip():
                continue
            try:
                item = json.loads(text, strict=False)
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg}, at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                raise file.error(number, f"this is not JSON: {cause}. {_ONE_A_LINE}") from error
            if not isinstance(item, dict | list) or (isinstance(item, list) and item and isinstance(item[0], dict)):
                raise file.error(number, f"this is not one example. {_ONE_A_LINE}")
            yield file.record([_value(item, field, number, file) for field in file.fields], number)


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def _value(item: dict[str, Any] | list[Any], field: str, number: int, file: InputFile) -> Any:
    column, key = file.columns[field], f"data.fields.{field}.column"
    if isinstance(item, list):
        if isinstance(column, str) or column > len(item):
            raise file.error(number, f"this is a list, so {key} must be a number from 1 to {len(item)}.")
        return item[column - 1]
    if column in item:
        return item[str(column)]
    flat = flatten(item)
    # The keys of an object have no order, so a number, which is there for another split's table, cannot choose one.
    name = column if isinstance(column, str) else field
    if (index := file.find_column(name, list(flat))) is None:
        raise file.error(number, f"there is no key {name}. {suggest(name, flat)} Name the right one in {key}.")
    return list(flat.values())[index]
