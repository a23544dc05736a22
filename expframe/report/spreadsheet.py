"""A comparison as CSV."""

import csv
import io
import json
import re
from typing import Any

from expframe.report.comparison import Comparison

# What a spreadsheet may take for the start of a formula, with the full-width signs of East Asian versions.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


def spreadsheet(comparison: Comparison) -> str:
    """A row for each run, best group first, with every digit of its scores."""
    keys, scores = comparison.keys, comparison.scores
    rows: list[list[Any]] = [
        ["run", *keys, "status", "step", "best_step", *scores, "monitor", "seeds", "mean", "spread"]
    ]
    for group in comparison.groups:
        for entry in group.entries:
            run, monitor = comparison.runs[entry], entry.monitor
            settings = [_setting(entry.settings[key]) if key in entry.settings else None for key in keys]
            figures = [entry.metrics.get(name) for name in scores]
            over_seeds = [monitor, len(group.values(monitor)), group.mean(monitor), group.spread(monitor)]
            rows.append([run.name, *settings, run.status, run.step, run.best_step, *figures, *over_seeds])
    text = io.StringIO()
    # Quotes keep a text in one cell for a spreadsheet that also splits at semicolons or tabs.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([map(_inert, row) for row in rows])
    return text.getvalue()


def _setting(value: Any) -> Any:
    return value if type(value) in (str, int, float) else json.dumps(value, ensure_ascii=False)


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\0", "\ufffd")
    return f"'{text}" if _FORMULA.match(text) else text
