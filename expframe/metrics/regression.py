"""Scores of numbers and arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class MSE:
    """The mean squared error over all values. Lower is better."""

    higher_is_better = False

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return float(np.mean(np.square(_errors(predictions, references))))


@dataclass(frozen=True)
class MAE:
    """The mean absolute error over all values. Lower is better."""

    higher_is_better = False

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return float(np.mean(np.abs(_errors(predictions, references))))


@dataclass(frozen=True)
class R2:
    """The share of the answers' variance that is explained: 1 at best, 0 for always giving their mean, or below.

    An array's score is the mean of its values' scores. A value that never varies scores 1 if it is met, and 0 if not.
    """

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        missed, answers = np.square(_errors(predictions, references)).mean(0), _matrix(references)
        varies = np.ptp(answers, axis=0) > 0
        return float(np.mean(np.where(varies, 1 - missed / np.where(varies, answers.var(0), 1), missed == 0)))


def _errors(predictions: Sequence[Any], references: Sequence[Any]) -> np.ndarray:
    given, right = _matrix(predictions), _matrix(references)
    if given.shape != right.shape:
        raise ValueError(f"the predictions are {list(given.shape)}, and the answers {list(right.shape)}.")
    return given - right


def _matrix(values: Sequence[Any]) -> np.ndarray:
    """[examples, values in each]."""
    if not len(values):
        raise ValueError("there are no answers to score.")
    try:
        return np.array(values, np.float64).reshape(len(values), -1)
    except ValueError as error:
        raise ValueError(
            "it scores numbers, and the answers are classes or text. Use Accuracy or F1, or another `head`."
        ) from error
