"""mode=evaluate: scores a run's best checkpoint."""

import json

from expframe.core.console import say
from expframe.data.corpus import Corpus
from expframe.data.examples import read_split
from expframe.files.outputs import open_output
from expframe.hooks.evaluation import show
from expframe.modes.job import Job
from expframe.modes.trained import TrainedModel


def run(job: Job) -> dict[str, float]:
    """Scores the test set, or the dev set where there is none."""
    data = job.config.data
    split = "test" if data.test else "dev"
    examples = read_split(data, split) if data.test or data.dev else Corpus.read(data).dev
    with TrainedModel(job.config, job.folder) as trained:
        figures = trained.evaluate(examples)
    say(f"step {trained.step:,} of {job.folder} on {len(examples):,} examples  {split} {show(figures)}")
    if job.config.output:
        with open_output(job.config.output) as file:
            file.write(json.dumps({"step": trained.step, "split": split, **figures}).encode() + b"\n")
    return figures
