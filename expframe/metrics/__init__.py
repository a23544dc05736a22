"""Metrics, which score a model's predictions against the references. Imports no TensorFlow."""

from collections.abc import Sequence
from typing import Any, Protocol

from expframe.metrics.classification import F1, Accuracy, Matthews
from expframe.metrics.regression import MAE, MSE, R2, Pearson, Spearman
from expframe.metrics.translation import BLEU, ChrF

__all__ = ["BLEU", "F1", "MAE", "MSE", "R2", "Accuracy", "ChrF", "Matthews", "Metric", "Pearson", "Spearman"]


class Metric(Protocol):
    """Scores a split's decoded predictions. Higher is better, unless the class sets `higher_is_better = False`."""

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float: ...
