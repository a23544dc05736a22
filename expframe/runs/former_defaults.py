"""Lets a run keep a default that has changed since it began, so that the same command still continues it."""

from copy import deepcopy

from expframe.config.structure import TARGET
from expframe.config.tree import Tree, lookup
from expframe.runs.folder import RunFolder


def with_former_defaults(tree: Tree, own: RunFolder | None) -> Tree:
    """BLEU's tokenizer was `13a` for every script. A run keeps it, as its best score so far was computed with it."""
    if not (own and own.has_trained and isinstance(tree.get("metrics"), dict)):
        return tree
    tree, stored = deepcopy(tree), own.config()
    for name, metric in tree["metrics"].items():
        before = stored.get("metrics", {}).get(name)
        if lookup(before, "tokenize") == "13a" and lookup(before, TARGET) == lookup(metric, TARGET):
            metric.setdefault("tokenize", "13a")
    return tree
