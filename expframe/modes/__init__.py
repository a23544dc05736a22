"""What each `mode` does, and the Python calls over them."""

from importlib import import_module
from typing import Any

from expframe.runs.job import Job


def execute(job: Job) -> Any:
    # Imported by name, so that a mode that needs no TensorFlow does not wait for it.
    return import_module(f"expframe.modes.{job.raw_config.mode}").run(job)
