"""Scores of labels, and of tags position by position."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class Accuracy:
    """The share of labels, tags or whole texts that are right, from 0 to 1."""

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return fmean(given == right for given, right in _pairs(predictions, references))


@dataclass(frozen=True)
class F1:
    """Macro F1, from 0 to 1: the mean over the classes that occur in answers or predictions. Tags count singly."""

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        pairs = _pairs(predictions, references)
        hits = Counter(right for given, right in pairs if given == right)
        mentions = Counter(name for pair in pairs for name in pair)
        return fmean(2 * hits[name] / count for name, count in mentions.items())


def _pairs(predictions: Sequence[Any], references: Sequence[Any]) -> list[tuple[Any, Any]]:
    pairs: list[tuple[Any, Any]] = []
    for number, (given, right) in enumerate(zip(predictions, references, strict=True), 1):
        if isinstance(right, list):
            if len(given) != len(right):
                raise ValueError(f"example {number:,} has {len(right)} tags, and {len(given)} were predicted.")
            pairs += zip(given, right, strict=True)
        elif isinstance(given, str | int) and isinstance(right, str | int):
            pairs.append((given, right))
        else:
            raise ValueError("it scores classes, and the answers are numbers. Use MSE, MAE or R2, or another `head`.")
    if not pairs:
        raise ValueError("there are no answers to score.")
    return pairs
