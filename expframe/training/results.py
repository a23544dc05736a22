"""The results of a finished training: test scores and sample predictions from its best checkpoint, and their report."""

from textwrap import shorten

import numpy as np

from expframe.config.compose import is_demo
from expframe.config.tree import flatten
from expframe.core import UserError, format_metrics, say, warn
from expframe.data.columns import Examples
from expframe.data.fields import format_value
from expframe.hooks.context import TrainingContext
from expframe.hooks.logging import LoggingHook
from expframe.inference.trained import TrainedModel
from expframe.runs import Job, Manifest

_LONGEST_SAMPLE = 200


def score_best_checkpoint(context: TrainingContext, logging: LoggingHook, dev: Examples, test: Examples | None) -> None:
    """Records the test scores, and the predictions for the first few dev examples."""
    if test is None and not context.config.logging.samples:
        return
    try:
        best = TrainedModel(context.config, context.folder)
    except UserError as error:
        warn(f"{error} Final scoring is skipped. mode=evaluate checkpoint=last scores the newest checkpoint.")
        return
    with best:
        if test is not None:
            metrics = best.evaluate(test)
            context.manifest.record_test(test.digest(), metrics)
            logging.record("test", metrics)
        if best.predictor.predicts:
            first = dev.select(np.arange(min(len(dev), context.config.logging.samples)))
            context.manifest.record_samples(_samples(best, first))


def _samples(best: TrainedModel, examples: Examples) -> list[dict[str, str]]:
    columns = {name: field.references(examples) for name, field in best.model.fields.items()}
    columns["predicted"] = best.predictor.predict(best.session, examples)
    return [
        {name: shorten(format_value(value), _LONGEST_SAMPLE) for name, value in zip(columns, row, strict=True)}
        for row in zip(*columns.values(), strict=True)
    ]


def print_results(job: Job, manifest: Manifest) -> None:
    """Shows the samples and the scores, and the commands that the user is likely to want next."""
    for sample in manifest.samples:
        width = max(map(len, sample))
        say("".join(f"\n  {name:{width}}  {value}" for name, value in sample.items()))
    step = manifest.step or 0
    early = f", early: dev {job.config.train.monitor} had stopped improving" if manifest.stopped_early else ""
    say(f"\nFinished at step {step:,} in {job.folder}{early}")
    say(f"The best checkpoint is of step {manifest.best_step:,}:")
    for split in ("dev", "test"):
        if split in manifest.metrics:
            say(f"  {split:4}  {format_metrics(manifest.metrics[split])}")
    further = job.command(f"train.steps={step + max(step // 2, 1)}", without=["restart"])
    if step == manifest.starts[-1]["step"] and not manifest.stopped_early:
        say(f"No step was taken, as the run had reached its limit. To go further:\n  {further}")
    elif manifest.best_step == step:
        say(f"It was still improving when it ended. To go further:\n  {further}")
    demo_keys = [key for key, value in flatten(job.stored).items() if is_demo(value)]
    if any(key.startswith("data.train.") for key in demo_keys):
        own_files = [f"{key}=FILE" for key in demo_keys if not key.startswith(("data.dev.", "data.test."))]
        say("This data is synthetic, so the scores say nothing about real data. To train on your own:")
        say(f"  {job.command(*own_files, without=['restart', 'run_dir', 'train.steps'])}")
