"""mode=evaluate: scores a run on its dev or test set, and can write the metrics as JSON."""

import json

from expframe.core import UserError, format_metrics, say, tell, warn
from expframe.data.checks import check_scored
from expframe.data.columns import Examples
from expframe.data.findings import report
from expframe.data.reading import read_split
from expframe.data.summary import describe_files, format_facts
from expframe.files.outputs import open_output
from expframe.inference.trained import TrainedModel, describe_steps
from expframe.runs import Job, stored_config
from expframe.runs.corpus import precedent_of, read_as_begun


def run(job: Job) -> dict[str, float]:
    data, split = job.config.data, job.config.scored_split
    if split == "test" and not data.test:
        raise UserError("split=test needs a test set. Name its files in data.test.")
    has_files = bool(data.files(split))
    examples = _read_files(job, split) if has_files else _split_off_dev_set(job)
    report(check_scored(examples, split, job.folder.load_fields(data), has_files), data.allow)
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


def _read_files(job: Job, split: str) -> Examples:
    data = job.config.data
    examples = read_split(data, split, precedent_of(job.folder, data))
    tell(format_facts(list(describe_files(examples))))
    then, now = stored_config(job.folder)["data"], job.stored["data"]
    # Whoever names other files expects other examples.
    has_same_files = (then[split], then["root"]) == (now[split], now["root"])
    if has_same_files and job.folder.manifest().data.get(split) not in (None, examples.digest()):
        warn(f"data.{split} has changed since the run was scored on it, so these scores are of other examples.")
    return examples


def _split_off_dev_set(job: Job) -> Examples:
    dev = read_as_begun(job.folder, job.config.data).dev
    if dev.digest() != job.folder.manifest().data["dev"]:
        raise UserError(
            f"data.train has changed since {job.folder} began, so a dev set split off it now would hold other "
            "examples, and some that were trained on. Name the original corpus in data.train, or the examples to "
            "score in data.dev."
        )
    return dev
