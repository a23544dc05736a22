"""Groups the runs that differ only in their seed, and ranks the groups."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, stdev

from expframe.report.entries import Entry

SEED = "seed"


@dataclass(frozen=True)
class Group:
    entries: list[Entry]
    """Best first."""

    def values(self, metric: str) -> list[float]:
        """Of the runs that have finished: an unfinished one's best so far would drag the mean down."""
        finished = (it.metrics.get(metric, math.nan) for it in self.entries if it.status == "finished")
        return [value for value in finished if math.isfinite(value)]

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
        Group(sorted(them, key=lambda it: (it.status != "finished", _badness(it, it.metrics.get(it.monitor)))))
        for them in alike.values()
    ]
    return sorted(groups, key=lambda it: ((best := it.entries[0]).monitor, _badness(best, it.mean(best.monitor))))


def _badness(entry: Entry, value: float | None) -> float:
    return math.inf if value is None or math.isnan(value) else -value if entry.higher_is_better else value
