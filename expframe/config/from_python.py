"""Turns a nested mapping of settings into the overrides that say the same, so that both mean the same run."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from expframe.config.hydra_adapter import quoted
from expframe.core import UserError

_KEY = re.compile(r"[A-Za-z_]\w*([./]\w+)*", re.ASCII)
_BARE_TEXT = re.compile(r"(?!(true|false|null|nan|inf)\Z)[a-z/][\w./:-]*", re.ASCII | re.IGNORECASE)


def as_overrides(config: Mapping[str, Any]) -> list[str]:
    """One for each leaf, so `{"train": {"epochs": 3}}` gives `train.epochs=3`. Keys may be dotted."""
    if not isinstance(config, Mapping):
        raise UserError(f'config is a mapping, such as {{"train": {{"epochs": 3}}}}, not {config!r:.60}.')
    for key in config:
        if not _is_key(key):
            raise UserError(f"config: {key!r} is not the name of a setting, such as train or train.epochs.")
    return [f"{key}={_written(_plain(value, key))}" for key, value in _leaves(config)]


def _is_key(key: object) -> bool:
    return isinstance(key, str) and bool(_KEY.fullmatch(key))


def _has_names_as_keys(key: str) -> bool:
    """Whether a setting's keys are the user's names, in which a dot, as in sci.med, does not nest."""
    return key.endswith((".class_weights", "data.sha256"))


def _leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A mapping whose keys no override could spell, such as numbers, is one value."""
    for name, value in config.items():
        # An empty mapping declares an entry, as in `data.fields.other={}`, but must not wipe out a whole section.
        declares = isinstance(value, Mapping) and not value and (prefix + name).startswith("data.fields.")
        if (
            isinstance(value, Mapping)
            and all(map(_is_key, value))
            and not declares
            and not _has_names_as_keys(prefix + name)
        ):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _plain(value: Any, key: str) -> Any:
    """The value in JSON's types."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(name): _plain(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return [_plain(item, key) for item in value]
    advice = "Pass examples in `data`, and name a class by its path, as in my_module.MyClass."
    raise UserError(f"config: {key} is a {type(value).__name__}, and a run's config holds only what YAML can. {advice}")


def _written(value: Any) -> str:
    """In the grammar of overrides."""
    if isinstance(value, str):
        return value if _BARE_TEXT.fullmatch(value) else quoted(value)
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    if isinstance(value, dict) and all(map(_is_key, value)):
        return f"{{{','.join(f'{name}:{_written(item)}' for name, item in value.items())}}}"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
