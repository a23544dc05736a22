"""One thin module for each `mode`. Each has a `run(job)`, which hands the work to the packages below."""

from importlib import import_module
from typing import Any

from expframe.runs import Job, check_output


def execute(job: Job) -> Any:
    check_output(job)
    # Imported by name, so that a mode that needs no TensorFlow does not wait for it.
    return import_module(f"expframe.modes.{job.raw_config.mode}").run(job)
