"""What tells runs apart, going by their stored configs, in as few columns as will do."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from expframe.config.identity import DATA_LOCATIONS, NEUTRAL_KEYS
from expframe.config.structure import TARGET
from expframe.config.tree import Tree, within
from expframe.report.entries import SEED
from expframe.report.parts import class_name
from expframe.report.stored import StoredRun

_FEW_COLUMNS = 6
_DIGEST_LENGTH = 8
_ABSENT: Any = object()

# Names may hold dots, as the patterns of `init.rename` do.
Key = tuple[str, ...]
T = TypeVar("T")


def settings_of(runs: Sequence[StoredRun]) -> dict[StoredRun, dict[str, Any]]:
    """For each run, by dotted key. Two runs get the same only if they should have learned the same."""
    known = [run for run in runs if run.config]
    settings: dict[StoredRun, dict[str, Any]] = {run: {} for run in runs}
    keys = _varying_keys(known)
    if len(keys) > _FEW_COLUMNS:
        # Unlike experiments or models differ in nearly every key, and their names say more.
        families = _split(known, lambda run: (_name(run), _components(run)))
        inner = {key for family in families for key in _varying_keys(family)}
        keys = [key for key in keys if key in inner]
        if len(set(map(_name, known))) > 1:
            for run in known:
                settings[run]["name"] = _name(run)
        for experiment in _split(known, _name):
            for run, label in _model_labels(experiment):
                settings[run]["model"] = label
    for key in keys:
        for run, value in zip(known, _values([run.config for run in known], key), strict=True):
            if value is not _ABSENT:
                settings[run][".".join(key)] = _brief(value)
    # The same file may have held other examples at another time.
    for alike in _split(known, lambda run: _text({**settings[run], SEED: None})):
        if len({_text(run.digests) for run in alike}) > 1:
            for run in alike:
                settings[run]["examples"] = "/".join(it[:_DIGEST_LENGTH] for it in run.digests.values())
    return settings


def _varying_keys(runs: Sequence[StoredRun]) -> list[Key]:
    # A corpus is known by its content, and may have moved.
    same_corpus = all(run.digests and run.digests == runs[0].digests for run in runs)
    ignored = (*NEUTRAL_KEYS, *(DATA_LOCATIONS if same_corpus else ()))
    return list(dict.fromkeys(_varying([run.config for run in runs], (), ignored)))


def _varying(nodes: Sequence[Tree], at: Key, ignored: Sequence[str]) -> Iterator[Key]:
    for name in dict.fromkeys(name for node in nodes for name in node):
        key, values = (*at, name), _values(nodes, (name,))
        if within(".".join(key), ignored):
            continue
        kinds = _split(values, lambda it: (_text(it.get(TARGET)),) if _is_tree(it) else _text(it))
        if len(kinds) > 1:
            yield key
        # A class is shown by its name, and its settings are compared among the runs that have it.
        for kind in kinds:
            if _is_tree(kind[0]) and (len(kinds) == 1 or TARGET in kind[0]):
                yield from _varying(kind, key, ignored)


def _values(nodes: Sequence[Tree], key: Key) -> list[Any]:
    """A key that a mapping lacks is taken as switched off, if another has it so: it was added in between."""
    values: list[Any] = list(nodes)
    for name in key:
        held = [it[name] for it in values if _is_tree(it) and name in it]
        off = next((it for it in held if it is None or it is False or it == {}), _ABSENT)
        values = [it.get(name, off) if _is_tree(it) else _ABSENT for it in values]
    return values


def _brief(value: Any) -> Any:
    if not _is_tree(value):
        return value
    if TARGET in value:
        return class_name(value[TARGET])
    return {name: it for name, it in value.items() if it is not None}


def _model_labels(runs: Sequence[StoredRun]) -> Iterator[tuple[StoredRun, str]]:
    """Where the runs have several models, names each by the classes that the others do not all have."""
    models = _split(runs, _components)
    if len(models) == 1:
        return
    shared = frozenset.intersection(*map(_components, runs))
    taken = Counter[str]()
    for model in models:
        own = (class_name(it.get(TARGET)) for at, it in model[0].config["model"].items() if _id(at, it) not in shared)
        label = " + ".join(dict.fromkeys(own)) or "base"
        taken[label] += 1
        yield from ((run, label if taken[label] == 1 else f"{label} ({taken[label]})") for run in model)


def _components(run: StoredRun) -> frozenset[tuple[str, str]]:
    return frozenset(_id(name, component) for name, component in run.config["model"].items())


def _id(name: str, component: Tree) -> tuple[str, str]:
    return name, str(component.get(TARGET))


def _name(run: StoredRun) -> str:
    return str(run.config["name"])


def _is_tree(value: Any) -> bool:
    return isinstance(value, dict)


def _text(value: Any) -> str:
    return "" if value is _ABSENT else json.dumps(value, sort_keys=True)


def _split(items: Iterable[T], by: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(by(item), []).append(item)
    return list(groups.values())
