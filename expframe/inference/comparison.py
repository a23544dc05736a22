"""Runs two trained models over the same examples, one after the other, and tests the difference in each metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from expframe.analysis.bootstrap import Difference, paired_bootstrap
from expframe.analysis.differences import Wins, find_wins
from expframe.analysis.pairing import DifferentExamples, ScoredSet, align, plain
from expframe.analysis.predictions import Predictions
from expframe.config.schema import MetricConfig
from expframe.config.structure import TARGET, unstructure
from expframe.core import UserError, listing, naming_key, warn
from expframe.data.columns import Examples
from expframe.inference.scoring import predict_split, read_examples
from expframe.inference.trained import TrainedModel
from expframe.metrics import Perplexity
from expframe.metrics.probabilities import needs_probabilities
from expframe.runs import Job


@dataclass(frozen=True)
class RunComparison:
    """Its pairs hold A's part and then B's."""

    examples: int
    steps: tuple[list[int], list[int]]
    differences: dict[str, Difference]
    wins: list[Wins]


def compare_runs(first: Job, second: Job) -> RunComparison:
    """Both are jobs of mode=evaluate. Whatever can be refused without a model is refused before one is loaded."""
    names = _shared_metrics(first.config.metrics, second.config.metrics)
    sets = [
        ScoredSet(name, read_examples(job, describe=False), job.folder.load_fields(job.config.data))
        for name, job in (("A", first), ("B", second))
    ]
    try:
        aligned = align(*sets)
    except DifferentExamples as error:
        raise _explained(error, first, second) from error
    (steps_a, by_a), (steps_b, by_b) = _predict(first, sets[0].examples, names), _predict(second, aligned, names)
    differences, pairs, note = {}, [], cache(warn)
    for name in names:
        (a, scored_a), (b, scored_b) = by_a[name], by_b[name]
        if not _are_equal(a.answers, b.answers):
            note("the runs spell the answers differently, as when one lowercases them. Both are scored in lower case.")
            a, b = (replace(side, answers=plain(side.answers), predicted=plain(side.predicted)) for side in (a, b))
            scored_a, scored_b = plain(scored_a), plain(scored_b)
            if not _are_equal(a.answers, b.answers):
                raise UserError(
                    f"metrics.{name} scores other answers in A than in B. Leave it out: metrics.{name}=null"
                )
        with naming_key(f"metrics.{name}", ValueError):
            differences[name] = paired_bootstrap(first.config.metrics[name].create(), scored_a, scored_b, a.answers)
        pairs.append((a, b))
    return RunComparison(len(aligned), (steps_a, steps_b), differences, list(find_wins(*pairs[0])))


def _shared_metrics(first: Mapping[str, MetricConfig], second: Mapping[str, MetricConfig]) -> list[str]:
    def definition(metric: MetricConfig) -> Any:
        return unstructure(metric) | {TARGET: metric.cls, "head": None}

    shared = [name for name in first if name in second and definition(first[name]) == definition(second[name])]
    if shared and all(issubclass(first[name].cls, Perplexity) for name in shared):
        raise UserError("mode=compare needs a metric of answers. For each run's perplexity, use mode=evaluate.")
    shared = [name for name in shared if not issubclass(first[name].cls, Perplexity)]
    if not shared:
        raise UserError(
            f"the runs share no metric with the same name and settings: A has {listing(first) or 'none'}, and B "
            f"{listing(second) or 'none'}. Give both one, as in metrics.accuracy._target_=expframe.metrics.Accuracy"
        )
    if others := [name for name in {**first, **second} if name not in shared]:
        warn(f"these metrics are left out, as they score no predictions or differ between the runs: {listing(others)}.")
    return shared


def _explained(error: DifferentExamples, first: Job, second: Job) -> UserError:
    split, sides = first.config.scored_split, (first.config.data, second.config.data)
    cause = ""
    if not all(data.files(split) for data in sides):
        settings = "data.folds, data.fold" if any(data.folds for data in sides) else "data.dev_size, data.max_length"
        cause = f"A {split} set that is split off data.train depends on that file, {settings} and data.split_seed. "
    files = " ".join(f"data.test.{name}=FILE" for name in sides[0].test or sides[0].train)
    return UserError(
        f"the runs do not have the same {split} examples: {error}\n"
        f"{cause}To compare them, name examples that neither was trained on: split=test {files}"
    )


def _predict(
    job: Job, examples: Examples, metrics: Sequence[str]
) -> tuple[list[int], dict[str, tuple[Predictions, list[Any]]]]:
    """The steps of the weights, and by metric its head's predictions and what it scores: those, or probabilities."""
    with TrainedModel(job.config, job.folder) as trained:
        predictor, found = trained.predictor, {}
        predictor.check(examples, trained=True)
        predictions = cache(partial(predict_split, trained, examples))
        probabilities = cache(partial(predictor.probabilities, trained.session, examples))
        for name in metrics:
            head, is_soft = predictor.metric_heads[name], needs_probabilities(job.config.metrics[name].create())
            found[name] = predictions(head), probabilities(head) if is_soft else list(predictions(head).predicted)
    return trained.steps, found


def _are_equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    if isinstance(first[0], float | np.ndarray):  # One file may hold them as float32, and another in decimals.
        return np.array_equal(np.asarray(first, np.float32), np.asarray(second, np.float32))
    return first == second
