"""Lets a run keep a default that has changed since it began, so that the same command still continues it."""

from copy import deepcopy

from expframe.config.structure import TARGET
from expframe.config.tree import Tree, lookup
from expframe.runs.folder import RunFolder


def as_it_was_meant(stored: Tree) -> Tree:
    """A run from before `train.cache_frozen` cached nothing, and the cache would change its last digits."""
    train = stored.get("train") or {}
    return stored | {"train": {"cache_frozen": False} | train} if isinstance(train, dict) else stored


def with_former_defaults(tree: Tree, own: RunFolder | None) -> Tree:
    """A command's tree, in which the keys that it leaves out have the values that its run began with."""
    if not (own and own.has_trained):
        return tree
    tree, stored = deepcopy(tree), as_it_was_meant(own.config())
    if lookup(stored, "train.cache_frozen") is False:
        tree = as_it_was_meant(tree)
    # BLEU's tokenizer was `13a` for every script. A run keeps it, as its best score so far was computed with it.
    for name, metric in tree["metrics"].items() if isinstance(tree.get("metrics"), dict) else ():
        before = stored.get("metrics", {}).get(name)
        if lookup(before, "tokenize") == "13a" and lookup(before, TARGET) == lookup(metric, TARGET):
            metric.setdefault("tokenize", "13a")
    return tree
