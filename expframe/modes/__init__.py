"""One thin module for each `mode`. Each has a `run(job)`, which hands the work to the packages below."""

from importlib import import_module
from typing import Any

from expframe.runs import Job, check_output


def execute(job: Job) -> Any:
    if job.raw_config.mode in ("predict", "score", "evaluate", "export", "serve", "reproduce"):
        job.folder.verify()  # Now, because the examples are read by the run's config before its model is loaded.
    if job.raw_config.mode != "compare":  # Which checks it for each of its runs.
        check_output(job)
    # Imported by name, so that a mode that needs no TensorFlow does not wait for it.
    return import_module(f"expframe.modes.{job.raw_config.mode}").run(job)
