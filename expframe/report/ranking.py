"""Ranks runs, grouping those that differ only in their fold or seed, and shows it as text. Sweeps use it too."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any, Generic, TypeVar

from rich.cells import cell_len

from expframe.config.schema import LOSS
from expframe.core.redaction import redact

FOLD, SEED = "data.fold", "seed"
REPEATS = (FOLD, SEED)
"""The settings that repeat a measurement. Runs that differ only in these are averaged."""


@dataclass(eq=False)
class Entry:
    """One run, as a row of a ranking."""

    name: str
    status: str
    settings: dict[str, Any] = field(default_factory=dict)
    """Its values of the settings in which the runs differ, by dotted key."""
    metrics: dict[str, float] = field(default_factory=dict)
    """By split and name, as in `dev.bleu`."""
    monitor: str = ""
    """The metric that it is ranked by. Empty if that is not known."""
    higher_is_better: bool = False


E = TypeVar("E", bound=Entry)


@dataclass(frozen=True)
class Group(Generic[E]):
    """Runs that differ only in their seed, best first, or also in their fold, and then in the order of the folds."""

    entries: list[E]

    @property
    def monitor(self) -> str:
        return self.entries[0].monitor

    @property
    def has_folds(self) -> bool:
        return _has_folds(self.entries)

    @property
    def test_metric(self) -> str:
        """The monitored metric on the test set. Its mean over folds is the result of a cross-validation."""
        return f"test.{self.monitor.partition('.')[2]}"

    def values(self, metric: str) -> list[float]:
        """The metric of each finished run. An unfinished one's best so far would drag the mean down.

        A seed counts once in a fold, or a copy of a run would narrow the spread.
        """
        by_repeat: dict[str, float] = {}
        for entry in self.entries:
            if entry.status == "finished":
                by_repeat.setdefault(str([*map(entry.settings.get, REPEATS)]), entry.metrics.get(metric, math.nan))
        return [value for value in by_repeat.values() if math.isfinite(value)]

    def mean(self, metric: str) -> float | None:
        return fmean(values) if (values := self.values(metric)) else None

    def spread(self, metric: str) -> float | None:
        """The sample standard deviation."""
        return stdev(values) if len(values := self.values(metric)) > 1 else None


def rank(entries: Iterable[E]) -> list[Group[E]]:
    """Best first, by the mean of the monitored metric. Runs that monitor different metrics are ranked apart."""
    alike: dict[str, list[E]] = {}
    for entry in entries:
        settings = {key: value for key, value in entry.settings.items() if key not in REPEATS}
        alike.setdefault(json.dumps([settings, entry.monitor], sort_keys=True), []).append(entry)
    groups = (Group(sorted(runs, key=_fold_order if _has_folds(runs) else _entry_order)) for runs in alike.values())
    return sorted(groups, key=_group_order)


def _has_folds(entries: Iterable[Entry]) -> bool:
    return any(entry.settings.get(FOLD) is not None for entry in entries)


def _fold_order(entry: Entry) -> list[float]:
    """Folds are scored on different examples, so none is better than another."""
    return [value if isinstance(value, int) else math.inf for value in map(entry.settings.get, REPEATS)]


def _entry_order(entry: Entry) -> tuple[bool, list[float]]:
    return entry.status != "finished", _score_order(entry, entry.metrics.get)


def _group_order(group: Group[E]) -> tuple[bool, str, list[float], list[float]]:
    """Groups without a finished run follow the rest, in the order of their best so far."""
    best = min(group.entries, key=_entry_order)
    return not best.monitor, best.monitor, _score_order(best, group.mean), _score_order(best, best.metrics.get)


def _score_order(entry: Entry, value_of: Callable[[str], float | None]) -> list[float]:
    """Sorts the best first. The loss on the same split breaks ties, which are common in accuracy on a small set."""
    loss = f"{entry.monitor.partition('.')[0]}.{LOSS}"
    signed = ((value_of(entry.monitor), -1 if entry.higher_is_better else 1), (value_of(loss), 1))
    return [math.inf if value is None or math.isnan(value) else sign * value for value, sign in signed]


def setting_names(entries: Iterable[Entry]) -> list[str]:
    """The fold and the seed come last, as they tell apart only the runs of one group."""
    names = dict.fromkeys(key for entry in entries for key in entry.settings)
    return [*(key for key in names if key not in REPEATS), *(key for key in REPEATS if key in names)]


def describe_repeats(groups: Sequence[Group[E]]) -> str:
    """What the means are taken over: `seeds`, `folds`, or `folds and seeds`."""
    if not any(group.has_folds for group in groups):
        return "seeds"
    has_seeds = any(len({str(entry.settings.get(SEED)) for entry in group.entries}) > 1 for group in groups)
    return "folds and seeds" if has_seeds else "folds"


def score_names(entries: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(name for entry in entries for name in entry.metrics if not name.startswith("train.")))


def printable(value: Any) -> str:
    """Any value as one line, without secrets or the control characters that a terminal would obey."""
    if isinstance(value, str) and value.isprintable():
        return redact(value)
    text = redact(json.dumps(value, ensure_ascii=False))
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)


def text_table(entries: Sequence[Entry], with_names: bool = False) -> str:
    """A row for each run, best group first, with the mean and spread over seeds where there are several.

    A cross-validation has its means in a second table, since they are its result, and that of no single run.
    """
    groups, keys, metrics = rank(entries), setting_names(entries), score_names(entries)
    repeated = [] if _has_folds(entries) else [group for group in groups if group.monitor and len(group.entries) > 1]
    averaged = list(dict.fromkeys(group.monitor for group in repeated))
    rows = [[*keys, "status", *metrics, *(f"mean {name}" for name in averaged), *(["run"] if with_names else [])]]
    for group in groups:
        for entry in group.entries:
            settings = _setting_cells(entry, keys)
            scores = [f"{entry.metrics[name]:.4g}" if name in entry.metrics else "" for name in metrics]
            mean = _format_mean(group, group.monitor) if entry is group.entries[0] else ""
            means = [mean if name == entry.monitor else "" for name in averaged]
            rows.append([*settings, entry.status, *scores, *means, *([entry.name] if with_names else [])])
    return _aligned(rows) + (f"\n\n{_table_of_means(groups, keys, metrics)}" if _has_folds(entries) else "")


def _table_of_means(groups: Sequence[Group[E]], keys: Sequence[str], metrics: Sequence[str]) -> str:
    keys = [key for key in keys if key not in REPEATS]
    rows = [[*keys, "runs", *metrics]]
    for group in groups:
        counted, total = len(group.values(group.monitor)), len(group.entries)
        runs = f"{counted:,}" + (f" of {total:,}" if counted < total else "")
        rows.append([*_setting_cells(group.entries[0], keys), runs, *(_format_mean(group, name) for name in metrics)])
    return f"Mean ± standard deviation over {describe_repeats(groups)}:\n{_aligned(rows)}"


def _setting_cells(entry: Entry, keys: Sequence[str]) -> list[str]:
    return [printable(entry.settings[key]) if key in entry.settings else "" for key in keys]


def _aligned(rows: list[list[str]]) -> str:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _format_mean(group: Group[E], metric: str) -> str:
    mean, spread = group.mean(metric), group.spread(metric)
    return "" if mean is None else f"{mean:.4g}" + ("" if spread is None else f" ± {spread:.2g}")
