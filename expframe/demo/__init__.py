"""Synthetic inputs for the shipped experiments, named in YAML as `demo:<set>/<file>`."""

from importlib import import_module
from pathlib import Path
from typing import Any

from expframe.config.compose import DEMO, is_demo
from expframe.config.tree import Tree, map_leaves
from expframe.core.errors import UserError, suggest
from expframe.files.cache import cached_folder

# What a set holds must never change, or runs that began on it could not continue. Add a set instead.
_SETS = ("graft", "classification", "translation", "walks")


def materialise(tree: Tree) -> Tree:
    """The config with each demo input replaced by the path of a real file, made on first use."""
    return map_leaves(tree, _path_or_same)


def _path_or_same(value: Any) -> Any:
    return str(demo_path(value)) if is_demo(value) else value


def demo_path(location: str) -> Path:
    name, _, file = location.removeprefix(DEMO).partition("/")
    if name not in _SETS:
        raise UserError(f"{location}: there is no demo set {name}. {suggest(name, _SETS, DEMO)}")
    return cached_folder("demo", name, lambda folder: import_module(f"{__name__}.{name}").write(folder)) / file
