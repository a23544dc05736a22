"""Metrics for class labels, for sets of labels, and for tag sequences position by position."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import mul
from statistics import fmean
from typing import Any, ClassVar, Literal, NamedTuple

from expframe.core import suggest
from expframe.data.references import all_references

Average = Literal["macro", "micro"]


class Counts(NamedTuple):
    """How often a class was predicted rightly, was predicted at all, and is the answer. A share of nothing is 0."""

    right: int
    predicted: int
    actual: int

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        return cls(*map(sum, zip(cls(0, 0, 0), *parts, strict=True)))

    @property
    def precision(self) -> float:
        return self.right / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.actual, 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(self.predicted + self.actual, 1)


def tally(right: Iterable[Any], predicted: Iterable[Any], actual: Iterable[Any]) -> dict[Any, Counts]:
    """The counts of each class, from the classes of the right predictions, of all predictions, and of the answers."""
    counters = [Counter(classes) for classes in (right, predicted, actual)]
    return {name: Counts(*(counter[name] for counter in counters)) for name in counters[2] | counters[1]}


def class_counts(predictions: Sequence[Any], references: Sequence[Any]) -> dict[Any, Counts]:
    """For each class in the references or the predictions. Tags count one by one."""
    pairs = [tuple(map(as_set, pair)) for pair in _pairs(predictions, references)]
    return tally(
        (name for predicted, reference in pairs for name in predicted & reference),
        (name for predicted, _ in pairs for name in predicted),
        (name for _, reference in pairs for name in reference),
    )


def averaged(counts: Mapping[Any, Counts], score: str, average: Average) -> float:
    """`score` is `precision`, `recall` or `f1`."""
    if average == "micro" or not counts:
        return getattr(Counts.total(counts.values()), score)
    return fmean(getattr(of_class, score) for of_class in counts.values())


def as_set(answer: Any) -> frozenset[Any]:
    return frozenset(answer if isinstance(answer, frozenset | set) else [answer])


@dataclass(frozen=True)
class Accuracy:
    """The fraction of labels, tags, whole sets of labels or whole texts that are correct, from 0 to 1.

    A text with several references is correct if it equals any of them.
    """

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return fmean(predicted in all_references(answer) for predicted, answer in _pairs(predictions, references))


class CountingMetric(ABC):
    """A metric that follows from counts which add up over examples, so that a bootstrap can resample those."""

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        return self.from_counts(self.counts(predictions, references))

    def counts(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[Any, Counts]:
        return class_counts(predictions, references)

    @abstractmethod
    def from_counts(self, counts: Mapping[Any, Counts]) -> float: ...


@dataclass(frozen=True, kw_only=True)
class _ScoreOfClasses(CountingMetric):
    average: Average = "macro"
    """`macro` is the mean over the classes in references or predictions. `micro` pools their counts."""
    positive: str | int | None = None
    """Score this one class, such as the positive one of two, in place of an average."""

    _score: ClassVar[str]

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float:
        counts = self.counts(predictions, references)
        if self.positive is not None and (positive := str(self.positive)) not in (names := list(map(str, counts))):
            raise ValueError(f"no example has the `positive` class {positive}. {suggest(positive, names)}")
        return self.from_counts(counts)

    def from_counts(self, counts: Mapping[Any, Counts]) -> float:
        if self.positive is not None:
            counts = {name: counts[name] for name in counts if str(name) == str(self.positive)}
        return averaged(counts, self._score, self.average)


@dataclass(frozen=True)
class Precision(_ScoreOfClasses):
    """The fraction of a class's predictions that are right, from 0 to 1. Tags count one by one."""

    _score = "precision"


@dataclass(frozen=True)
class Recall(_ScoreOfClasses):
    """The fraction of a class's examples that are found, from 0 to 1. Tags count one by one."""

    _score = "recall"


@dataclass(frozen=True)
class F1(_ScoreOfClasses):
    """The harmonic mean of a class's precision and recall, from 0 to 1. Tags count one by one."""

    _score = "f1"


@dataclass(frozen=True)
class Matthews(CountingMetric):
    """Matthews correlation for any number of classes: 1 at best, 0 for chance, and at least -1. Tags count one by one.

    It is 0 if the predictions or the references are all of one class.
    """

    def counts(self, predictions: Sequence[Any], references: Sequence[Any]) -> dict[Any, Counts]:
        if any(isinstance(reference, frozenset) for reference in references):
            raise ValueError("it scores one class for each example, and the answers are sets of labels. Use F1.")
        return class_counts(predictions, references)

    def from_counts(self, counts: Mapping[Any, Counts]) -> float:
        right, predicted, actual = zip(*counts.values(), strict=True)
        total = sum(actual)
        covariance = total * sum(right) - sum(map(mul, predicted, actual))
        variances = math.prod(total**2 - sum(count**2 for count in side) for side in (predicted, actual))
        return covariance / math.sqrt(variances) if variances else 0.0


def require_equal_lengths(number: int, predicted: Sequence[Any], reference: Sequence[Any]) -> None:
    if len(predicted) != len(reference):
        raise ValueError(f"example {number:,} has {len(reference)} tags, and {len(predicted)} were predicted.")


def _pairs(predictions: Sequence[Any], references: Sequence[Any]) -> list[tuple[Any, Any]]:
    """(predicted, reference) for each label or set of labels, with tag sequences flattened."""
    pairs: list[tuple[Any, Any]] = []
    for number, (predicted, reference) in enumerate(zip(predictions, references, strict=True), 1):
        if isinstance(reference, list):
            require_equal_lengths(number, predicted, reference)
            pairs += zip(predicted, reference, strict=True)
        elif all(isinstance(answer, str | int | frozenset | set) for answer in (predicted, reference)):
            pairs.append((predicted, reference))
        else:
            raise ValueError("it scores classes, and the answers are numbers. Use MSE, MAE or R2, or another `head`.")
    if not pairs:
        raise ValueError("there are no answers to score.")
    return pairs
