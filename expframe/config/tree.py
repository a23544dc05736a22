"""Nested plain mappings, addressed by dotted keys."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

Tree = dict[str, Any]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves by dotted key. An empty mapping has none."""
    leaves: dict[str, Any] = {}
    for name, value in tree.items():
        leaves |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
    return leaves


def lookup(tree: Any, key: str) -> Any:
    """The value at a key, or None."""
    for name in key.split("."):
        tree = tree.get(name) if isinstance(tree, Mapping) else None
    return tree


def put(tree: Tree, key: str, value: Any) -> None:
    """Sets a key, replacing its old value and any parent that is not a mapping."""
    *parents, last = key.split(".")
    for name in parents:
        if not isinstance(tree.get(name), dict):
            tree[name] = {}
        tree = tree[name]
    tree[last] = value


def merged(tree: Any, other: Any) -> Any:
    """The keys of both, at every depth. Where both have a leaf, it is that of `other`."""
    if not (isinstance(tree, dict) and isinstance(other, dict)):
        return other
    return tree | {key: merged(tree.get(key), value) for key, value in other.items()}


def map_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A copy in which `change` has been applied to each value, in lists too."""
    if isinstance(tree, Mapping):
        return {name: map_leaves(value, change) for name, value in tree.items()}
    if isinstance(tree, list):
        return [map_leaves(item, change) for item in tree]
    return change(tree)


def map_texts(tree: Any, change: Callable[[str], str]) -> Any:
    return map_leaves(tree, lambda leaf: change(leaf) if isinstance(leaf, str) else leaf)


def within(key: str, patterns: Iterable[str]) -> bool:
    """Whether a key is one of the patterns or lies under one. `*` stands for any one name."""
    names = key.split(".")
    return any(
        len(parts) <= len(names) and all(part in ("*", name) for part, name in zip(parts, names, strict=False))
        for parts in (pattern.split(".") for pattern in patterns)
    )
