"""Groups the runs that differ only in their seed, and ranks the groups."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean, stdev

from expframe.config.schema import LOSS
from expframe.report.entries import SEED, Entry


@dataclass(frozen=True)
class Group:
    entries: list[Entry]
    """Best first."""

    @property
    def monitor(self) -> str:
        return self.entries[0].monitor

    def values(self, metric: str) -> list[float]:
        """Of the runs that have finished: an unfinished one's best so far would drag the mean down.

        A seed counts once, or a copy of a run would narrow the spread.
        """
        by_seed: dict[str, float] = {}
        for entry in self.entries:
            if entry.status == "finished":
                by_seed.setdefault(str(entry.settings.get(SEED)), entry.metrics.get(metric, math.nan))
        return [value for value in by_seed.values() if math.isfinite(value)]

    def mean(self, metric: str) -> float | None:
        return fmean(values) if (values := self.values(metric)) else None

    def spread(self, metric: str) -> float | None:
        """The sample's standard deviation."""
        return stdev(values) if len(values := self.values(metric)) > 1 else None


def rank(entries: Iterable[Entry]) -> list[Group]:
    """Best first, by the mean of the monitored metric. Runs that monitor different metrics are ranked apart."""
    alike: dict[str, list[Entry]] = {}
    for entry in entries:
        settings = {key: value for key, value in entry.settings.items() if key != SEED}
        alike.setdefault(json.dumps([settings, entry.monitor], sort_keys=True), []).append(entry)
    groups = [
        Group(sorted(them, key=lambda it: (it.status != "finished", _badness(it, it.metrics.get))))
        for them in alike.values()
    ]
    return sorted(groups, key=_place)


def _place(group: Group) -> tuple[bool, str, list[float], list[float]]:
    """Groups without a finished run follow the rest, in the order of their best so far."""
    best = group.entries[0]
    return not best.monitor, best.monitor, _badness(best, group.mean), _badness(best, best.metrics.get)


def _badness(entry: Entry, figure: Callable[[str], float | None]) -> list[float]:
    """The loss on the same examples breaks ties, which are common in accuracy on a small set."""
    loss = f"{entry.monitor.partition('.')[0]}.{LOSS}"
    signed = ((figure(entry.monitor), -1 if entry.higher_is_better else 1), (figure(loss), 1))
    return [math.inf if value is None or math.isnan(value) else sign * value for value, sign in signed]
