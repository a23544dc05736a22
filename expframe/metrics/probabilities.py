"""What is computed from the probabilities of classes: ROC AUC, and the threshold of a multi-label classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from expframe.metrics.classification import Average, as_set
from expframe.metrics.regression import ranks

Probabilities = Sequence[Mapping[Any, float]]
"""For each example, the probability of every class that the model has."""

# Of thresholds that do equally well, the first is chosen, which is the nearest to even odds.
_THRESHOLDS = [float(np.float32(percent / 100)) for percent in sorted(range(1, 100), key=lambda at: abs(at - 50))]


def needs_probabilities(metric: Any) -> bool:
    return getattr(metric, "needs_probabilities", False)


@dataclass(frozen=True)
class RocAuc:
    """The area under the ROC curve, for a label or a set of labels: 1 at best, and 0.5 for chance.

    Each class is scored against all others. One that all examples have, or none, has no curve and is left out.
    """

    average: Average = "macro"
    """`macro` is the mean over the classes. `micro` ranks the probabilities of all classes together."""

    needs_probabilities: ClassVar[bool] = True

    def __call__(self, predictions: Probabilities, references: Sequence[Any]) -> float:
        probabilities, is_answer = as_arrays(predictions, references)
        if self.average == "micro":
            probabilities, is_answer = probabilities.reshape(-1, 1), is_answer.reshape(-1, 1)
        columns = zip(probabilities.T, is_answer.T, strict=True)
        areas = [_area(scores, answers) for scores, answers in columns if 0 < answers.sum() < len(answers)]
        return fmean(areas) if areas else 0.5


def labels_from(probabilities: Probabilities, threshold: float) -> list[frozenset[Any]]:
    return [frozenset(name for name in row if row[name] >= threshold) for row in probabilities]


def best_threshold(predictions: Probabilities, references: Sequence[Any], average: Average) -> float:
    """The whole percentage from which to predict a label, for the highest F1."""
    probabilities, is_answer = as_arrays(predictions, references)

    def f1(threshold: float) -> float:
        is_chosen = probabilities >= threshold
        twice_right, sizes = 2 * (is_chosen & is_answer).sum(0), is_chosen.sum(0) + is_answer.sum(0)
        if average == "micro" or not sizes.any():
            return twice_right.sum() / max(sizes.sum(), 1)
        return np.mean(twice_right[sizes > 0] / sizes[sizes > 0])

    return max(_THRESHOLDS, key=f1)


def as_arrays(predictions: Probabilities, references: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """[examples, classes]: the probabilities, which are 0 for a class that the model lacks, and the answers."""
    answers = list(map(as_set, references))
    classes = [*predictions[0], *sorted(frozenset().union(*answers) - predictions[0].keys(), key=str)]
    probabilities = np.array([[row.get(name, 0.0) for name in classes] for row in predictions])
    return probabilities, np.array([[name in answer for name in classes] for answer in answers])


def _area(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The chance that a positive example has a higher score than a negative one, where a tie counts half."""
    ranked = ranks(scores)
    return 0.5 + (ranked[is_positive].mean() - ranked[~is_positive].mean()) / len(scores)
