"""Writes a report in the format that the output's name asks for: a text table, CSV or HTML."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

from expframe.core import say, warn
from expframe.files.outputs import open_output
from expframe.report.comparison import Comparison
from expframe.report.page import to_html
from expframe.report.ranking import printable, text_table

# What a spreadsheet may take for the start of a formula, with the full-width signs of East Asian versions.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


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
    rows: list[list[Any]] = [header]
    for group in comparison.groups:
        monitor = group.monitor
        over_seeds = [monitor, len(group.values(monitor)), group.mean(monitor), group.spread(monitor)]
        for run in group.entries:
            settings = [_setting_cell(run.settings[key]) if key in run.settings else None for key in keys]
            values = map(run.metrics.get, scores)
            rows.append([run.name, *settings, run.status, run.step, run.best_step, *values, *over_seeds])
    text = io.StringIO()
    # Quotes keep a text in one cell for a spreadsheet that also splits at semicolons or tabs.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([map(_escape_formula, row) for row in rows])
    return text.getvalue()


def _setting_cell(value: Any) -> Any:
    return value if type(value) in (str, int, float) else json.dumps(value, ensure_ascii=False)


def _escape_formula(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\0", "\ufffd")
    return f"'{text}" if _FORMULA.match(text) else text


FORMATS = {".html": to_html, ".htm": to_html, ".csv": to_csv, ".txt": to_text}
