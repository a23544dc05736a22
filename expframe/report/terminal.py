"""A comparison as plain text."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len

from expframe.report.entries import Entry, score_names, setting_names, shown
from expframe.report.ranking import Group, rank


def table(entries: Sequence[Entry], names: Mapping[Entry, str] | None = None) -> str:
    """A row for each run, best group first, with the mean and spread over seeds where there are several."""
    groups, keys, metrics = rank(entries), setting_names(entries), score_names(entries)
    means = list(dict.fromkeys(it.monitor for it in groups if it.monitor and len(it.entries) > 1))
    rows = [[*keys, "status", *metrics, *(f"mean {name}" for name in means), *["run"] * bool(names)]]
    for group in groups:
        for entry in group.entries:
            settings = [shown(entry.settings[key]) if key in entry.settings else "" for key in keys]
            figures = [f"{entry.metrics[name]:.4g}" if name in entry.metrics else "" for name in metrics]
            figures += [_mean(group) * (name == entry.monitor and entry is group.entries[0]) for name in means]
            rows.append([*settings, entry.status, *figures, *([names[entry]] if names else [])])
    rows = [list(map(shown, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _mean(group: Group) -> str:
    mean, spread = group.mean(group.monitor), group.spread(group.monitor)
    return "" if mean is None else f"{mean:.4g}" + ("" if spread is None else f" ± {spread:.2g}")
