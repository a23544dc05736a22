"""The paired bootstrap: how far the difference between two models' scores depends on the choice of examples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
from sacrebleu.significance import PairedTest, Result

from expframe.analysis.resampling import Scorer, resample_scorer
from expframe.core import progress
from expframe.metrics.checks import is_sacrebleu
from expframe.metrics.translation import reference_streams

# Both are sacrebleu's defaults, so that every metric sees the same resamples.
RESAMPLES = 1000
SEED = 12345
CONFIDENCE = 0.95
_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Difference:
    """Two models' scores in one metric, and the test of `b - a`. The names of the fields are keys in JSON output."""

    a: float
    b: float
    difference: float
    interval: tuple[float, float]
    p_value: float
    """Two-sided."""
    better: Literal["A", "B"] | None
    """None unless the p-value is below 0.05 and the interval excludes 0."""
    resamples: int
    """Those on which the metric is defined."""
    signature: str | None
    """sacrebleu's, if the test is."""


def paired_bootstrap(metric: Any, first: Sequence[Any], second: Sequence[Any], answers: Sequence[Any]) -> Difference:
    """Scores both models' predictions on the same resamples of the examples.

    The interval is between percentiles of the resampled differences. The p-value is twice the share of them that lie
    on the rarer side of 0, so it agrees with the interval. For BLEU and chrF the p-value is sacrebleu's.
    """
    a, b = (float(metric(predicted, answers)) for predicted in (first, second))
    scorers = [resample_scorer(metric, predicted, answers) for predicted in (first, second)]
    differences = np.array([_difference(scorers, indices) for indices in _resamples(len(answers))])
    if not len(differences := differences[np.isfinite(differences)]):
        raise ValueError("it is not a finite number on any resample of the examples.")
    low, high = np.quantile(differences, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    rarer, described = int(min(np.sum(differences <= 0), np.sum(differences >= 0))), None
    p_value = min(1.0, 2 * (rarer + 1) / (len(differences) + 1))
    # sacrebleu counts only larger differences as chance, and so would find a system to differ from itself.
    if is_sacrebleu(metric) and differences.any():
        p_value, described = _sacrebleu_test(metric, first, second, answers)
    b_leads = (b > a) == getattr(metric, "higher_is_better", True)
    better: Literal["A", "B"] | None = None if p_value >= _SIGNIFICANT or low <= 0 <= high else "B" if b_leads else "A"
    return Difference(a, b, b - a, (low, high), p_value, better, len(differences), described)


def _difference(scorers: Sequence[Scorer], indices: np.ndarray) -> float:
    try:
        return scorers[1](indices) - scorers[0](indices)
    except (ValueError, ZeroDivisionError):  # A resample may lack a class that the metric needs.
        return math.nan


def _sacrebleu_test(
    metric: Any, first: Sequence[str], second: Sequence[str], answers: Sequence[str]
) -> tuple[float, str]:
    """The p-value and the signature of `sacrebleu --paired-bs`, with the first system as the baseline."""
    systems = [("A", first), ("B", second)]
    test = PairedTest(systems, {"": metric._scorer(answers)}, reference_streams(answers), "bs", RESAMPLES)
    signatures, results = test()
    ((name, described),) = signatures.items()
    return cast(float, cast(Result, results[name][1]).p_value), described.format()


def _resamples(size: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng(SEED)
    with progress("Resampling", RESAMPLES) as show_progress:
        for done in range(RESAMPLES):
            yield random.integers(size, size=size)
            show_progress(done + 1)
