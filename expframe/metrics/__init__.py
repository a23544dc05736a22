"""Metrics, which score a model's predictions against the references. Imports no TensorFlow."""

from collections.abc import Sequence
from typing import Any, Protocol

from expframe.metrics.classification import F1, Accuracy, Matthews, Precision, Recall
from expframe.metrics.perplexity import Perplexity
from expframe.metrics.probabilities import RocAuc
from expframe.metrics.regression import MAE, MSE, R2, Pearson, Spearman
from expframe.metrics.spans import SpanF1
from expframe.metrics.summarisation import ROUGE
from expframe.metrics.translation import BLEU, ChrF

__all__ = [
    "BLEU",
    "F1",
    "MAE",
    "MSE",
    "R2",
    "ROUGE",
    "Accuracy",
    "ChrF",
    "Matthews",
    "Metric",
    "Pearson",
    "Perplexity",
    "Precision",
    "Recall",
    "RocAuc",
    "SpanF1",
    "Spearman",
]


class Metric(Protocol):
    """Scores a split's decoded predictions. Higher is better, unless the class sets `higher_is_better = False`.

    With `needs_probabilities = True`, each prediction is a mapping from every class to its probability.
    """

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float: ...
