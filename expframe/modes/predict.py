"""mode=predict: writes a run's answers to the examples in a file or a pipe."""

from expframe.inference.streaming import stream_predictions
from expframe.runs import Job


def run(job: Job) -> None:
    stream_predictions(job.raw_config, job.folder)
