"""mode=report: compares the runs in a folder."""

import os
from pathlib import Path

from expframe.config.overrides import key_of
from expframe.core import UserError
from expframe.report.output import FORMATS, write_report
from expframe.runs import Job

_KEYS = ("mode", "input", "output", "config_dir")


def run(job: Job) -> None:
    config = job.raw_config
    for key in map(key_of, job.arguments(without=_KEYS)):
        raise UserError(f"{key} has no effect on mode=report, which takes input=FOLDER and output=FILE.")
    if not config.input_location:
        raise UserError("mode=report needs input=FOLDER: a run, or a folder with runs in it, such as outputs.")
    if not os.path.isdir(folder := Path(config.input_location).expanduser()):  # noqa: PTH112 (Path.is_dir can raise)
        raise UserError(f"input: {config.input} is not a folder. Name a run, or a folder with runs in it.")
    output = None if config.output == "-" else config.output
    if output and Path(output).suffix.lower() not in FORMATS:
        raise UserError(f"output: {output} must end in .html, .csv or .txt. Leave it out for a table in the terminal.")
    write_report(folder, output)
