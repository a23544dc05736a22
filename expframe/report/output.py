"""Writes a report in the format that the output's name asks for: a text table, CSV or HTML."""

import json
from pathlib import Path
from typing import Any

from expframe.core import say, warn
from expframe.files.outputs import open_output
from expframe.report.comparison import Comparison
from expframe.report.page import to_html
from expframe.report.ranking import printable, text_table
from expframe.report.spreadsheet import delimited


def write_report(folder: Path, output: str | None) -> None:
    """Reports on the runs in `folder`, to a file with one of the suffixes in `FORMATS`, or to standard output."""
    render = FORMATS[Path(output).suffix.lower()] if output else to_text
    comparison = Comparison(folder)
    for warning in comparison.warnings:
        warn(printable(warning))
    with open_output(output or None) as file:
        # A folder's name need not be Unicode.
        file.write(render(comparison).encode(errors="backslashreplace"))
        file.flush()
    if output:
        count = len(comparison.runs)
        say(f"Wrote a report on {count:,} {'runs' if count > 1 else 'run'} to {printable(output)}")


def to_text(comparison: Comparison) -> str:
    return text_table(comparison.runs, with_names=True) + "\n"


def to_csv(comparison: Comparison) -> str:
    """A row for each run, best group first, with every digit of its scores."""
    keys, scores = comparison.keys, comparison.scores
    header = ["run", *keys, "status", "step", "best_step", *scores, "monitor", "seeds", "mean", "spread"]
    has_folds = any(group.has_folds for group in comparison.groups)
    rows: list[list[Any]] = [[*header, "test_mean", "test_spread"] if has_folds else header]
    for group in comparison.groups:
        monitor = group.monitor
        over_seeds = [monitor, len(group.values(monitor)), group.mean(monitor), group.spread(monitor)]
        if has_folds:
            over_seeds += [group.mean(group.test_metric), group.spread(group.test_metric)]
        for run in group.entries:
            settings = [_setting_cell(run.settings[key]) if key in run.settings else None for key in keys]
            values = map(run.metrics.get, scores)
            rows.append([run.name, *settings, run.status, run.step, run.best_step, *values, *over_seeds])
    return delimited(rows)


def _setting_cell(value: Any) -> Any:
    return value if type(value) in (str, int, float) else json.dumps(value, ensure_ascii=False)


FORMATS = {".html": to_html, ".htm": to_html, ".csv": to_csv, ".txt": to_text}
