"""The correlations, against SciPy's and scikit-learn's."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import matthews_corrcoef

from expframe.metrics import Matthews, Pearson, Spearman

# The few whole numbers make ties.
NUMBERS = st.integers(1, 3).map(float) | st.floats(-1000, 1000, width=16)


def columns(values):
    return st.lists(st.tuples(values, values), min_size=2).map(lambda pairs: list(zip(*pairs, strict=True)))


@pytest.mark.parametrize(("metric", "oracle"), [(Pearson(), pearsonr), (Spearman(), spearmanr)])
@given(sides=columns(NUMBERS))
def test_correlations_of_numbers_are_scipys(metric, oracle, sides):
    assume(all(len(set(side)) > 1 for side in sides))
    assert metric(*sides) == pytest.approx(oracle(*sides).statistic, abs=1e-9)


@pytest.mark.filterwarnings("ignore:A single label")
@pytest.mark.parametrize("classes", ["ab", "abcde"])
@given(data=st.data())
def test_matthews_correlation_is_scikit_learns(classes, data):
    predictions, references = data.draw(columns(st.sampled_from(classes)))
    assert Matthews()(predictions, references) == pytest.approx(matthews_corrcoef(references, predictions), abs=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("metric", "constant", "varied"),
    [(Pearson(), [0.1] * 3, [1, 2, 4]), (Spearman(), [0.1] * 3, [1, 2, 4]), (Matthews(), "aaa", "abc")],
)
def test_an_undefined_correlation_is_0(metric, constant, varied):
    assert metric(constant, varied) == metric(varied, constant) == metric(varied[:1], varied[:1]) == 0


@pytest.mark.parametrize("metric", [Pearson(), Spearman()])
def test_a_prediction_that_is_not_a_number_is_not_hidden(metric):
    assert math.isnan(metric([1, 2, math.nan], [1, 2, 3]))


def test_arrays_score_the_mean_of_their_elements_and_tags_count_one_by_one():
    predictions, references = np.array([[1, 5], [2, 5], [9, 5]]), np.array([[1, 1], [2, 2], [3, 3]])
    assert Spearman()(list(predictions), list(references)) == pytest.approx((1 + 0) / 2)
    assert Matthews()([list("aab"), ["b"]], [list("aaa"), ["b"]]) == Matthews()("aabb", "aaab")
