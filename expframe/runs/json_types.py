"""Checks stored JSON against type hints. Unlike a config, it may hold keys that a later version has added."""

import types
from collections.abc import Iterator
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict


def mismatches(hint: Any, value: Any, key: str = "") -> Iterator[str]:
    """A phrase for each value that is missing or not of its type, such as `starts.0.step is None`."""
    origin, arguments, prefix = get_origin(hint), get_args(hint), f"{key}." if key else ""
    if origin in (Union, types.UnionType):
        if all(any(mismatches(option, value)) for option in arguments):
            yield from mismatches(arguments[0], value, key)
    elif is_typeddict(hint) and isinstance(value, dict):
        for name, inner in get_type_hints(hint).items():
            if name in value:
                yield from mismatches(inner, value[name], f"{prefix}{name}")
            elif name in hint.__required_keys__:
                yield f"{prefix}{name} is missing"
    elif origin in (dict, list) and isinstance(value, origin):
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from mismatches(arguments[-1], item, f"{prefix}{place}")
    elif not (value in arguments if origin is Literal else _is_scalar_of(hint, value)):
        yield f"{key} is {value!r:.40}"


def _is_scalar_of(hint: Any, value: Any) -> bool:
    return hint is Any or type(value) is hint or (hint is float and type(value) is int)
