"""Runs a job in its mode."""

from importlib import import_module
from typing import Any

from expframe.modes.job import Job


def execute(job: Job) -> Any:
    # Imported by name, so that a mode that needs no TensorFlow does not wait for it.
    return import_module(f"expframe.modes.{job.written.mode}").run(job)
