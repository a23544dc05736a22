"""Reads a JSON object, or a list, from each line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from expframe.core.errors import suggest
from expframe.data.readers.base import Line, Record, Request

_ONE_A_LINE = "JSON Lines has one whole object on each line; `jq -c '.[]'` makes that of a JSON array."


def is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def json_lines(lines: Iterable[Line], request: Request) -> Iterator[Record]:
    for number, text in lines:
        if not text.strip():
            continue
        try:
            item = json.loads(text, strict=False)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}, at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise request.error(number, f"this is not JSON: {cause}. {_ONE_A_LINE}") from error
        if not isinstance(item, dict | list) or (isinstance(item, list) and item and isinstance(item[0], dict)):
            raise request.error(number, f"this is not one example. {_ONE_A_LINE}")
        yield request.record([_value(item, field, number, request) for field in request.fields], number)


def _value(item: dict[str, Any] | list[Any], field: str, number: int, request: Request) -> Any:
    column, key = request.columns[field], f"data.fields.{field}.column"
    if isinstance(item, list):
        if isinstance(column, str) or column > len(item):
            raise request.error(number, f"this is a list, so {key} must be a number from 1 to {len(item)}.")
        return item[column - 1]
    if column in item:
        return item[str(column)]
    flat = dict(_flattened(item, ""))
    # The keys of an object have no order, so a number, which is there for another split's table, cannot choose one.
    name = column if isinstance(column, str) else field
    if (place := request.find(name, list(flat))) is None:
        raise request.error(number, f"there is no key {name}. {suggest(name, flat)} Name the right one in {key}.")
    return list(flat.values())[place]


def _flattened(item: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in item.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
