"""The results of a finished training: the test scores, samples and error analysis of its best checkpoint."""

from collections.abc import Callable
from contextlib import suppress
from textwrap import shorten

import numpy as np

from expframe.config.compose import is_demo
from expframe.config.tree import flatten
from expframe.core import UserError, format_metrics, say, warn
from expframe.data.columns import Examples
from expframe.data.fields import format_value
from expframe.data.running_text import running_text
from expframe.hooks.context import TrainingContext
from expframe.hooks.logging import LoggingHook
from expframe.inference.scoring import analyse, predict_split, score_split
from expframe.inference.trained import TrainedModel
from expframe.metrics import Perplexity
from expframe.report.analysis_text import format_thresholds
from expframe.runs import Job, Manifest

_LONGEST_SAMPLE = 200
_MOST_DEV_EXAMPLES = 2000
_PROMPT_WORDS = 3


def score_best_checkpoint(
    context: TrainingContext,
    logging: LoggingHook,
    dev: Examples,
    test: Examples | None,
    prepare: Callable[[TrainedModel], None] = lambda best: None,
) -> None:
    """Records the test scores, the predictions for the first few dev examples, and an error analysis.

    The analysis is of the test set, which is decoded anyway, or else of a sample of the dev set. `prepare` is given
    the model before anything is scored.
    """
    if test is None and not context.config.logging.samples:
        return
    try:
        best = TrainedModel(context.config, context.folder)
    except UserError as error:
        warn(f"{error} Final scoring is skipped. mode=evaluate checkpoint=last scores the newest checkpoint.")
        return
    with best:
        prepare(best)
        predictions = None
        if test is not None:
            metrics, predictions = score_split(best, test)
            context.manifest.record_test(test.digest(), metrics)
            logging.record("test", metrics)
        if not best.predictor.predicts:
            return
        first = dev.select(np.arange(min(len(dev), context.config.logging.samples)))
        if text := running_text(best.model.fields):
            context.manifest.record_samples(_continuations(best, text.references(first)))
            return
        context.manifest.record_samples(_samples(best, first))
        if predictions:
            analysis = analyse(best, predictions, "test")
        else:
            analysis = analyse(best, predict_split(best, dev.sample(_MOST_DEV_EXAMPLES)), "dev", len(dev))
    context.folder.write_analysis(analysis)


def _samples(best: TrainedModel, examples: Examples) -> list[dict[str, str]]:
    columns = {name: field.references(examples) for name, field in best.model.fields.items()}
    columns["predicted"] = best.predictor.predict(best.session, examples)
    return [
        {name: shorten(format_value(value), _LONGEST_SAMPLE) for name, value in zip(columns, row, strict=True)}
        for row in zip(*columns.values(), strict=True)
    ]


def _continuations(best: TrainedModel, lines: list[str]) -> list[dict[str, str]]:
    prompts = [" ".join(line.split()[:_PROMPT_WORDS]) for line in lines]
    return [
        {"prompt": shorten(prompt, _LONGEST_SAMPLE), "continued": shorten(ranked[0][0], _LONGEST_SAMPLE)}
        for prompt, ranked in zip(prompts, best.rank(prompts, "data.dev") if prompts else [], strict=True)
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
    for name, metric in job.config.metrics.items():
        if issubclass(metric.cls, Perplexity) and (signature := manifest.signatures.get("dev", {}).get(name)):
            say(f"  {name}  {signature}")
    with suppress(UserError):  # A damaged file is left from an earlier start, and is the report's to name.
        if (analysis := job.folder.analysis()) and analysis.step == manifest.best_step:
            for line in format_thresholds(analysis.thresholds):
                say(line)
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
