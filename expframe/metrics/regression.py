"""Metrics for numbers and arrays."""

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
    """The coefficient of determination: 1 at best, 0 for always predicting the references' mean, negative if worse.

    For arrays it is the mean over their elements. A constant element scores 1 if it is predicted exactly, else 0.
    """

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        mse, expected = np.square(_errors(predictions, references)).mean(0), _matrix(references)
        varies = np.ptp(expected, axis=0) > 0
        return float(np.mean(np.where(varies, 1 - mse / np.where(varies, expected.var(0), 1), mse == 0)))


@dataclass(frozen=True)
class Pearson:
    """Pearson's linear correlation, from -1 to 1. For arrays it is the mean over their elements.

    It is 0 if the predictions or the references are constant, where the correlation is undefined.
    """

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return _correlation(*_matrices(predictions, references))


@dataclass(frozen=True)
class Spearman:
    """Spearman's rank correlation, from -1 to 1: `Pearson` of the ranks, where tied values share their mean rank."""

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return _correlation(*(np.apply_along_axis(ranks, 0, side) for side in _matrices(predictions, references)))


def _correlation(predicted: np.ndarray, expected: np.ndarray) -> float:
    # The deviation of a constant need not be 0, as its mean is rounded.
    is_constant = (np.ptp(predicted, axis=0) == 0) | (np.ptp(expected, axis=0) == 0)
    covariance = np.mean((predicted - predicted.mean(0)) * (expected - expected.mean(0)), 0)
    deviations = np.where(is_constant, np.inf, predicted.std(0) * expected.std(0))
    return float(np.mean(np.clip(covariance / deviations, -1, 1)))


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1. Tied values share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(np.isnan(values), np.nan, (np.cumsum(counts) - (counts - 1) / 2)[places])


def _errors(predictions: Sequence[Any], references: Sequence[Any]) -> np.ndarray:
    return np.subtract(*_matrices(predictions, references))


def _matrices(predictions: Sequence[Any], references: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    predicted, expected = _matrix(predictions), _matrix(references)
    if predicted.shape != expected.shape:
        raise ValueError(f"the predictions are {list(predicted.shape)}, and the answers {list(expected.shape)}.")
    return predicted, expected


def _matrix(values: Sequence[Any]) -> np.ndarray:
    """Shaped [examples, values per example]."""
    if not len(values):
        raise ValueError("there are no answers to score.")
    try:
        return np.array(values, np.float64).reshape(len(values), -1)
    except ValueError as error:
        raise ValueError(
            "it scores numbers, and the answers are classes or text. Use Accuracy or F1, or another `head`."
        ) from error
