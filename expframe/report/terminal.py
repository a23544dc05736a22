"""A comparison as plain text."""

import json
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from expframe.report.entries import Entry
from expframe.report.ranking import Group, rank


def table(entries: Sequence[Entry]) -> str:
    """A row for each run, best group first, with the mean and spread over seeds where there are several."""
    groups = rank(entries)
    keys = list(dict.fromkeys(key for entry in entries for key in entry.settings))
    metrics = list(dict.fromkeys(name for entry in entries for name in entry.metrics if not name.startswith("train.")))
    seeds = any(len(group.entries) > 1 for group in groups)
    rows = [[*keys, "status", *metrics, *[f"mean {groups[0].entries[0].monitor}"] * seeds]]
    for group in groups:
        for entry in group.entries:
            settings = [_shown(entry.settings[key]) if key in entry.settings else "" for key in keys]
            figures = [f"{entry.metrics[name]:.4g}" if name in entry.metrics else "" for name in metrics]
            rows.append([*settings, entry.status, *figures, *[_mean(group) * (entry is group.entries[0])] * seeds])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _mean(group: Group) -> str:
    monitor = group.entries[0].monitor
    mean, spread = group.mean(monitor), group.spread(monitor)
    return "" if mean is None else f"{mean:.4g}" + ("" if spread is None else f" ± {spread:.2g}")


def _shown(value: Any) -> str:
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)
