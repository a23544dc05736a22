"""Limits on a config's depth and on its copies of itself, checked before any library recurses over it.

A few lines of aliases or interpolations can stand for billions of values, so those are counted, and never expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import yaml

from expframe.core import UserError

MAX_DEPTH = 32
MAX_COPIED_VALUES = 10_000
MAX_JOBS = 10_000

_CHARACTERS_PER_VALUE = 100
_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"[^"]*"|\\.""")
_REFERENCE = re.compile(r"(?<!\\)\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.\[\]-]+)\s*[,}]")

_Key = tuple[str, ...]


@dataclass
class _Extent:
    """How large a node is once it is expanded: its number of values, and its levels of nesting."""

    values: int = 1
    depth: int = 0

    @classmethod
    def of_scalar(cls, value: object) -> "_Extent":
        return cls(1 + len(str(value)) // _CHARACTERS_PER_VALUE)

    def add(self, child: "_Extent") -> None:
        self.values, self.depth = self.values + child.values, max(self.depth, child.depth + 1)


def check_yaml_file(path: Path) -> None:
    """Leaves a file that is missing or is not YAML to its loader, which says so in its own words."""
    if path.is_file():
        check_yaml(path.read_text("utf-8", "replace"), str(path))


def check_yaml(text: str, origin: str) -> None:
    anchors: dict[str | None, _Extent] = {}
    parents: list[tuple[str | None, _Extent]] = [(None, _Extent())]
    copied = 0
    for event in _events(text):
        where, anchor, node = f"{origin}, line {event.start_mark.line + 1:,}", getattr(event, "anchor", None), _Extent()
        if isinstance(event, yaml.CollectionStartEvent):
            _check(where, len(parents), copied)
            parents.append((anchor, node))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, node = parents.pop()
        elif isinstance(event, yaml.ScalarEvent):
            node = _Extent.of_scalar(event.value)
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == name for name, _ in parents):
                raise UserError(f"{where}: the alias *{anchor} is inside the value that it stands for. Remove it.")
            node = anchors.get(anchor, node)
            copied += node.values
            _check(where, len(parents) - 1 + node.depth, copied)
        anchors[anchor] = node
        parents[-1][1].add(node)


def check_argument(text: str) -> None:
    """Refuses a `key=value` argument whose dotted key and brackets nest too deeply."""
    key, _, value = text.partition("=")
    steps = ((mark in "[{(") - (mark in "]})") for mark in _QUOTED_OR_ESCAPED.sub("", value))
    _check(f"{key:.60}", key.count(".") + 1 + max(accumulate(steps, initial=0)), 0)


def check_interpolations(tree: dict[str, Any]) -> None:
    """Refuses a composed config whose `${key}` references copy too much, or lead through too many others."""
    nodes, copied = dict(_nodes(tree, ())), 0
    extents: dict[_Key, _Extent] = {}

    def measure(path: _Key, level: int) -> _Extent:
        nonlocal copied
        if path not in extents:
            where, node = ".".join(path), nodes.get(path)
            _check(where, level, copied)
            # It is listed before it is complete, so that a cycle ends here. OmegaConf reports those.
            extents[path] = extent = _Extent() if _children(node) else _Extent.of_scalar(node)
            for name in _children(node):
                extent.add(measure((*path, name), level + 1))
            for dots, key in _REFERENCE.findall(node) if isinstance(node, str) else ():
                start = path[: -len(dots)] if dots else ()
                extent.add(target := measure((*start, *re.findall(r"[\w-]+", key)), level + 1))
                copied += target.values
                _check(where, len(path) + extent.depth, copied)
        return extents[path]

    measure((), 0)


def _check(where: str, depth: int, copied: int) -> None:
    if depth > MAX_DEPTH:
        raise UserError(f"{where}: values are nested over {MAX_DEPTH} levels deep, which is the limit. Flatten them.")
    if copied > MAX_COPIED_VALUES:
        raise UserError(
            f"{where}: aliases or interpolations copy over {MAX_COPIED_VALUES:,} values, which is the limit. "
            "Remove those that repeat one another."
        )


def _events(text: str) -> Iterator[Any]:
    """The parser's events up to the first syntax error. Unlike a loader, the parser does not recurse."""
    try:
        yield from yaml.parse(text, yaml.SafeLoader)
    except yaml.YAMLError:
        return


def _children(node: Any) -> dict[str, Any]:
    pairs = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    return {str(name): child for name, child in pairs}


def _nodes(node: Any, path: _Key) -> Iterator[tuple[_Key, Any]]:
    yield path, node
    for name, child in _children(node).items():
        yield from _nodes(child, (*path, name))
