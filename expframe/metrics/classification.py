"""Metrics for class labels, and for tag sequences position by position."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class Accuracy:
    """The fraction of labels, tags or whole texts that are correct, from 0 to 1."""

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return fmean(predicted == reference for predicted, reference in _pairs(predictions, references))


@dataclass(frozen=True)
class F1:
    """Macro F1, from 0 to 1: the mean over the classes in references or predictions. Tags count one by one."""

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        pairs = _pairs(predictions, references)
        true_positives = Counter(reference for predicted, reference in pairs if predicted == reference)
        occurrences = Counter(name for pair in pairs for name in pair)
        return fmean(2 * true_positives[name] / count for name, count in occurrences.items())


@dataclass(frozen=True)
class Matthews:
    """Matthews correlation for any number of classes: 1 at best, 0 for chance, and at least -1. Tags count one by one.

    It is 0 if the predictions or the references are all of one class.
    """

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        pairs = _pairs(predictions, references)
        predicted, expected = (Counter(side) for side in zip(*pairs, strict=True))
        total, correct = len(pairs), sum(prediction == reference for prediction, reference in pairs)
        covariance = total * correct - sum(count * expected[name] for name, count in predicted.items())
        variances = math.prod(total**2 - sum(count**2 for count in side.values()) for side in (predicted, expected))
        return covariance / math.sqrt(variances) if variances else 0.0


def _pairs(predictions: Sequence[Any], references: Sequence[Any]) -> list[tuple[Any, Any]]:
    """(predicted, reference) for each label, with tag sequences flattened."""
    pairs: list[tuple[Any, Any]] = []
    for number, (predicted, reference) in enumerate(zip(predictions, references, strict=True), 1):
        if isinstance(reference, list):
            if len(predicted) != len(reference):
                raise ValueError(f"example {number:,} has {len(reference)} tags, and {len(predicted)} were predicted.")
            pairs += zip(predicted, reference, strict=True)
        elif isinstance(predicted, str | int) and isinstance(reference, str | int):
            pairs.append((predicted, reference))
        else:
            raise ValueError("it scores classes, and the answers are numbers. Use MSE, MAE or R2, or another `head`.")
    if not pairs:
        raise ValueError("there are no answers to score.")
    return pairs
