"""Synthetic inputs for the shipped experiments, named in YAML as `demo:<set>/<file>`."""

from pathlib import Path

from expframe.config.compose import DEMO, is_demo
from expframe.config.tree import Tree, map_leaves
from expframe.core import UserError, suggest
from expframe.demo.corpora import chunking, classification, translation
from expframe.demo.english import mixed_topics, similarity, topics
from expframe.demo.models import graft, walks
from expframe.files.cache import cached_folder

# What a set holds must never change, or runs that began on it could not continue. Add a set instead.
_SETS = {
    "graft": graft,
    "chunking": chunking,
    "classification": classification,
    "translation": translation,
    "walks": walks,
    "similarity": similarity,
    "mixed_topics": mixed_topics,
    "topics": topics,
}


def materialise(tree: Tree) -> Tree:
    """The config with each demo input replaced by the path of a real file, made on first use."""
    return map_leaves(tree, lambda value: str(demo_path(value)) if is_demo(value) else value)


def demo_path(location: str) -> Path:
    name, _, file = location.removeprefix(DEMO).partition("/")
    if name not in _SETS:
        raise UserError(f"{location}: there is no demo set {name}. {suggest(name, _SETS, DEMO)}")
    return cached_folder("demo", name, _SETS[name]) / file
