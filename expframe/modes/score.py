"""mode=score: writes the log-probability that a run gives to the answer of each example in a file or a pipe."""

from expframe.inference.likelihood import stream_scores
from expframe.runs import Job


def run(job: Job) -> None:
    stream_scores(job.raw_config, job.folder)
