"""mode=report: compares the runs in a folder."""

import os
from collections.abc import Callable
from pathlib import Path

from expframe.core.console import say, warn
from expframe.core.errors import UserError
from expframe.files.outputs import open_output
from expframe.report.comparison import Comparison
from expframe.report.entries import shown
from expframe.report.page import page
from expframe.report.spreadsheet import spreadsheet
from expframe.report.terminal import table
from expframe.runs.job import Job

_KEYS = ("mode", "input", "output", "config_dir")


def run(job: Job) -> None:
    config = job.raw_config
    if others := [it.key for it in job.overrides if it.key not in _KEYS and not it.is_hydras]:
        raise UserError(f"{others[0]} has no effect on mode=report, which takes input=FOLDER and output=FILE.")
    if not config.input:
        raise UserError("mode=report needs input=FOLDER: a run, or a folder with runs in it, such as outputs.")
    if not os.path.isdir(folder := Path(config.input).expanduser()):  # noqa: PTH112 (Path.is_dir can raise)
        raise UserError(f"input: {config.input} is not a folder. Name a run, or a folder with runs in it.")
    output = None if config.output == "-" else config.output
    render = _FORMS.get(Path(output).suffix.lower() if output else ".txt")
    if render is None:
        raise UserError(f"output: {output} must end in .html, .csv or .txt. Leave it out for a table in the terminal.")

    comparison = Comparison.of(folder)
    for note in comparison.notes:
        warn(shown(note))
    with open_output(output or None) as file:
        # A folder's name need not be Unicode.
        file.write(render(comparison).encode(errors="backslashreplace"))
        file.flush()
    if output:
        count = len(comparison.runs)
        say(f"Wrote a report on {count:,} run{'s' * (count > 1)} to {shown(output)}")


def _text(comparison: Comparison) -> str:
    return table(list(comparison.runs), {entry: run.name for entry, run in comparison.runs.items()}) + "\n"


_FORMS: dict[str, Callable[[Comparison], str]] = {".html": page, ".htm": page, ".csv": spreadsheet, ".txt": _text}
