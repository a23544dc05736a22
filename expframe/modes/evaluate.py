"""mode=evaluate: scores a run on its dev or test set, and can write the metrics as JSON."""

import json

from expframe.core import UserError, format_metrics, say
from expframe.data.corpus import Corpus
from expframe.data.reading import read_split
from expframe.files.outputs import open_output
from expframe.inference.trained import TrainedModel, describe_steps
from expframe.runs import Job


def run(job: Job) -> dict[str, float]:
    data, split = job.config.data, job.config.scored_split
    if split == "test" and not data.test:
        raise UserError("split=test needs a test set. Name its files in data.test.")
    examples = read_split(data, split) if data.files(split) else Corpus.read(data).dev
    with TrainedModel(job.config, job.folder) as trained:
        trained.predictor.check(examples, trained=True)
        metrics, signatures = trained.evaluate(examples), trained.predictor.signatures(examples)
    steps = trained.steps
    say(f"{describe_steps(steps)} of {job.folder} on {len(examples):,} examples  {split} {format_metrics(metrics)}")
    for name, signature in signatures.items():
        say(f"  {name}  {signature}")
    if job.config.output:
        weights = {"step": steps[-1]} | ({"averaged_steps": steps} if len(steps) > 1 else {})
        with open_output(job.config.output) as file:
            file.write(json.dumps({**weights, "split": split, **metrics}).encode() + b"\n")
    return metrics
