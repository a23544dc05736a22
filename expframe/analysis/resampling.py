"""Scores a model on many resamples of the same examples, quickly: a built-in metric looks at each example once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from expframe.metrics import (
    F1,
    MAE,
    MSE,
    R2,
    ROUGE,
    Accuracy,
    Matthews,
    Pearson,
    Precision,
    Recall,
    RocAuc,
    SpanF1,
    Spearman,
)
from expframe.metrics.checks import is_sacrebleu
from expframe.metrics.classification import CountingMetric, Counts
from expframe.metrics.probabilities import as_arrays
from expframe.metrics.spans import are_span_tags, span_counts
from expframe.metrics.translation import reference_streams

Scorer = Callable[[np.ndarray], float]
"""The score on the examples at some indices, which are as many as the examples and may repeat."""


def resample_scorer(metric: Any, predicted: Sequence[Any], answers: Sequence[Any]) -> Scorer:
    """A user's own metric is called on each resample, even if it extends one of ours."""
    if is_sacrebleu(metric):
        scorer = metric._scorer(answers)
        # sacrebleu has no public way to the statistics of each sentence.
        statistics = np.array(scorer._extract_corpus_statistics(predicted, reference_streams(answers)), int)
        return lambda indices: scorer._compute_score_from_stats((_times(indices) @ statistics).tolist()).score
    if type(metric) is ROUGE:
        scores = np.array(metric.by_example(predicted, answers))
        return lambda indices: scores[indices].mean()
    examples = zip(predicted, answers, strict=True)
    if type(metric) in (F1, Precision, Recall, Matthews):
        return _from_counts(
            metric, [metric.counts([output], [answer]) if answer != [] else {} for output, answer in examples]
        )
    if type(metric) is SpanF1:
        mark_spans, pairs = are_span_tags(answers), zip(predicted, answers, strict=True)
        return _from_counts(metric, [span_counts([output], [answer], mark_spans) for output, answer in pairs])
    if type(metric) is Accuracy:
        sizes = np.array([len(answer) if isinstance(answer, list) else 1 for answer in answers])
        right = np.rint(sizes * [metric([output], [answer]) if answer != [] else 0 for output, answer in examples])
        return lambda indices: right[indices].sum() / max(1, sizes[indices].sum())
    if type(metric) is RocAuc:
        return _roc_auc(metric, *as_arrays(predicted, answers))
    if type(metric) in (MSE, MAE, R2, Pearson, Spearman):
        outputs, targets = np.array(predicted), np.array(answers)
        return lambda indices: metric(outputs[indices], targets[indices])
    return lambda indices: metric(*([side[index] for index in indices.tolist()] for side in (predicted, answers)))


def _times(indices: np.ndarray) -> np.ndarray:
    """How often a resample holds each example."""
    return np.bincount(indices, minlength=len(indices))


def _from_counts(metric: CountingMetric, by_example: Sequence[Mapping[Any, Counts]]) -> Scorer:
    places: dict[Any, int] = {}
    entries = [
        (example, places.setdefault(name, len(places)), *counts)
        for example, by_class in enumerate(by_example)
        for name, counts in by_class.items()
    ]
    examples, classes, *columns = np.array(entries, int).reshape(-1, 5).T

    def score(indices: np.ndarray) -> float:
        times = _times(indices)[examples]
        totals = (np.bincount(classes, times * column, len(places)).astype(int).tolist() for column in columns)
        rows = zip(places, zip(*totals, strict=True), strict=True)
        return metric.from_counts({name: Counts(*row) for name, row in rows if any(row)})

    return score


def _roc_auc(metric: RocAuc, probabilities: np.ndarray, is_answer: np.ndarray) -> Scorer:
    """The probabilities are sorted once. A resample then only weighs them."""
    shape = (1, -1) if metric.average == "micro" else probabilities.T.shape
    owners = np.broadcast_to(np.arange(len(probabilities)), probabilities.T.shape)
    curves = []
    for scores, positive, owner in zip(
        *(part.reshape(shape) for part in (probabilities.T, is_answer.T, owners)), strict=True
    ):
        order = np.argsort(scores[~positive])
        below, up_to = (np.searchsorted(scores[~positive][order], scores[positive], side) for side in ("left", "right"))
        curves.append((owner[positive], owner[~positive][order], below, up_to))

    def score(indices: np.ndarray) -> float:
        times, areas = _times(indices), []
        for positives, negatives, below, up_to in curves:
            weights, lower = times[positives], np.concatenate([[0], times[negatives].cumsum()])
            if pairs := weights.sum() * lower[-1]:
                areas.append(weights @ (lower[below] + lower[up_to]) / 2 / pairs)
        return float(np.mean(areas)) if areas else 0.5

    return score
