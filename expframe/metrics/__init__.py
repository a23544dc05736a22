"""Scores of predictions against answers. Imports no TensorFlow."""

from expframe.core.protocols import Metric
from expframe.metrics.translation import BLEU, ChrF

__all__ = ["BLEU", "ChrF", "Metric"]
