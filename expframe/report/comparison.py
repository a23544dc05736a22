"""Compares the runs in a folder: finds the settings that differ, in as few columns as will do, and ranks the runs."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from expframe.config.identity import DATA_LOCATIONS, NEUTRAL_KEYS
from expframe.config.model import SAME_AS
from expframe.config.structure import TARGET
from expframe.config.tree import Tree, lookup, within
from expframe.core import UserError
from expframe.data.corpus import ALL_FOLDS
from expframe.report.ranking import FOLD, REPEATS, Group, describe_repeats, rank, score_names, setting_names
from expframe.report.stored import StoredRun, class_name, find_runs

_MOST_COLUMNS = 6
_DIGEST_LENGTH = 8
_ABSENT: Any = object()

# A key is a tuple because names may hold dots, as the patterns of `init.rename` do.
Key = tuple[str, ...]
T = TypeVar("T")


class Comparison:
    """The runs of a folder, best first. `keys` are the settings that get a column, and `scores` the metrics that do."""

    def __init__(self, folder: Path) -> None:
        self.title = folder.resolve().name
        self.warnings: list[str] = []
        found = list(find_runs(folder, self.warnings.append))
        if not found:
            reasons = " ".join([f"there is no run in {folder}, at any depth.", *self.warnings])
            raise UserError(f"input: {reasons} Name a folder of runs.")
        self.warnings += [f"{run.name}: {problem}" for run in found for problem in run.problems] + _caveats(found)
        _fill_in_settings([run for run in found if run.config])
        self.groups = rank(found)
        self.warnings += _missing_folds(self.groups)
        self.runs = [run for group in self.groups for run in group.entries]
        self.keys = setting_names(self.runs)
        self.group_keys = [key for key in self.keys if key not in REPEATS]
        """Those that tell the groups apart."""
        self.repeats = describe_repeats(self.groups)
        monitors = {run.monitor for run in found}
        self.scores = sorted(score_names(self.runs), key=lambda key: (key not in monitors, not key.startswith("dev.")))


def _caveats(runs: list[StoredRun]) -> list[str]:
    """Warnings about scores that share a column, but were not measured in the same way."""
    caveats = []
    for monitor in dict.fromkeys(run.monitor for run in runs if run.monitor):
        alike = [run for run in runs if run.monitor == monitor and run.status == "finished"]
        if len({_dev_sets(run) for run in alike}) > 1:
            caveats.append(f"The runs that are ranked by {monitor} do not all have the same dev examples.")
        tested = [run for run in alike if any(name.startswith("test.") for name in run.metrics)]
        for key in ("data.test", "decode.beam_size", "decode.length_penalty", "decode.max_length"):
            if len({json.dumps(lookup(run.config, key), sort_keys=True) for run in tested}) > 1:
                caveats.append(f"The test scores were not all taken with the same {key}.")
    return list(dict.fromkeys(caveats))


def _missing_folds(groups: Sequence[Group[StoredRun]]) -> list[str]:
    """Warnings about means that would pass for a whole cross-validation's."""
    warnings = []
    for group in (group for group in groups if group.has_folds):
        first = group.entries[0]
        finished = {_json(run.settings.get(FOLD)) for run in group.entries if run.status == "finished"}
        if isinstance(folds := lookup(first.config, "data.folds"), int) and len(finished) < folds:
            warnings.append(f"{first.name} and the runs like it have finished {len(finished):,} of {folds:,} folds.")
    return warnings


def _corpus(run: StoredRun) -> dict[str, str]:
    """The digests of a run's examples. Those of a cross-validation are the same for every fold."""
    if ALL_FOLDS not in run.digests:
        return run.digests
    shared = [ALL_FOLDS, *(["dev"] if lookup(run.config, "data.dev") else [])]
    return {name: digest for name, digest in run.digests.items() if name in shared}


def _dev_sets(run: StoredRun) -> str:
    """Identifies the dev set, or in a cross-validation those of all folds together."""
    corpus, keys = _corpus(run), ("data.folds", "data.split_seed", "data.keep_copies_together", "data.dev_size")
    return corpus.get("dev") or _json([corpus, *(lookup(run.config, key) for key in keys)])


def _fill_in_settings(runs: Sequence[StoredRun]) -> None:
    """Gives each run its values of the keys that differ. Two get equal settings only if they should learn the same."""
    keys = _varying_keys(runs)
    if len(keys) > _MOST_COLUMNS:
        # Different experiments or models differ in nearly every key, so their names stand in for those keys.
        families = _group_by(runs, lambda run: (_experiment(run), _architecture(run)))
        inner = {key for family in families for key in _varying_keys(family)}
        keys = [key for key in keys if key in inner]
        if len(set(map(_experiment, runs))) > 1:
            for run in runs:
                run.settings["name"] = _experiment(run)
        for experiment in _group_by(runs, _experiment):
            for run, label in _model_labels(experiment):
                run.settings["model"] = label
    for key in keys:
        for run, value in zip(runs, _values([run.config for run in runs], key), strict=True):
            if value is not _ABSENT:
                run.settings[".".join(key)] = _abbreviated(value)
    # The same file may have held other examples at another time.
    for alike in _group_by(runs, lambda run: _json(run.settings | dict.fromkeys(REPEATS))):
        if len({_json(_corpus(run)) for run in alike}) > 1:
            for run in alike:
                run.settings["examples"] = "/".join(digest[:_DIGEST_LENGTH] for digest in _corpus(run).values())


def _varying_keys(runs: Sequence[StoredRun]) -> list[Key]:
    # A corpus is identified by its content, and may have moved.
    same_corpus = all(run.digests and _corpus(run) == _corpus(runs[0]) for run in runs)
    ignored = (*NEUTRAL_KEYS, *(DATA_LOCATIONS if same_corpus else ()))
    return list(dict.fromkeys(_varying([run.config for run in runs], (), ignored)))


def _varying(nodes: Sequence[Tree], parent: Key, ignored: Sequence[str]) -> Iterator[Key]:
    for name in dict.fromkeys(name for node in nodes for name in node):
        key, values = (*parent, name), _values(nodes, (name,))
        if within(".".join(key), ignored):
            continue
        kinds = _group_by(values, lambda node: (_json(node.get(TARGET)),) if isinstance(node, dict) else _json(node))
        if len(kinds) > 1:
            yield key
        # A class is shown by its name, and its settings are compared among the runs that have it.
        for kind in kinds:
            if isinstance(kind[0], dict) and (len(kinds) == 1 or TARGET in kind[0]):
                yield from _varying(kind, key, ignored)


def _values(nodes: Sequence[Tree], key: Key) -> list[Any]:
    """Each node's value at `key`. If one has it switched off, so have those that lack it: they predate the key."""
    values: list[Any] = list(nodes)
    for name in key:
        present = [node[name] for node in values if isinstance(node, dict) and name in node]
        off = next((value for value in present if value is None or value is False or value == {}), _ABSENT)
        values = [node.get(name, off) if isinstance(node, dict) else _ABSENT for node in values]
    return values


def _abbreviated(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if TARGET in value:
        return class_name(value[TARGET])
    return {name: item for name, item in value.items() if item is not None}


def _model_labels(runs: Sequence[StoredRun]) -> Iterator[tuple[StoredRun, str]]:
    """Where the runs have several models, names each by the classes that the others do not all have."""
    models = _group_by(runs, _architecture)
    if len(models) == 1:
        return
    shared = frozenset.intersection(*map(_architecture, runs))
    taken = Counter[str]()
    for model in models:
        own = (class_name(target) for name, target in _classes(model[0]) if (name, target) not in shared)
        label = " + ".join(dict.fromkeys(own)) or "base"
        taken[label] += 1
        yield from ((run, label if taken[label] == 1 else f"{label} ({taken[label]})") for run in model)


def _architecture(run: StoredRun) -> frozenset[tuple[str, str]]:
    return frozenset(_classes(run))


def _classes(run: StoredRun) -> list[tuple[str, str]]:
    """The name and `_target_` of each component, or what it is the same as."""
    model = run.config["model"]
    return [(name, str(entry.get(TARGET) or f"same as {entry.get(SAME_AS)}")) for name, entry in model.items()]


def _experiment(run: StoredRun) -> str:
    return str(run.config["name"])


def _json(value: Any) -> str:
    return "" if value is _ABSENT else json.dumps(value, sort_keys=True)


def _group_by(items: Iterable[T], by: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(by(item), []).append(item)
    return list(groups.values())
