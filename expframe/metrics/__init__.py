"""Scores of predictions against answers. Imports no TensorFlow."""

from expframe.core.protocols import Metric
from expframe.metrics.classification import F1, Accuracy
from expframe.metrics.regression import MAE, MSE, R2
from expframe.metrics.translation import BLEU, ChrF

__all__ = ["BLEU", "F1", "MAE", "MSE", "R2", "Accuracy", "ChrF", "Metric"]
