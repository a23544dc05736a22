import numpy as np
import pytest

from expframe.metrics import BLEU, F1, MAE, MSE, R2, Accuracy, ChrF


@pytest.mark.parametrize(
    ("metric", "predictions", "references", "score"),
    [
        (Accuracy(), list("aabc"), list("abbd"), 2 / 4),
        (Accuracy(), [0, 1, 1], [0, 1, "other"], 2 / 3),
        (Accuracy(), [list("aab"), ["b"], []], [list("aaa"), ["b"], []], 3 / 4),
        (F1(), list("aabc"), list("abbd"), (2 / 3 + 2 / 3 + 0 + 0) / 4),
        (F1(), [list("aab"), ["b"]], [list("aaa"), ["b"]], (4 / 5 + 2 / 3) / 2),
        (MSE(), [1.0, 2.0], [2.0, 5.0], 5),
        (MAE(), [1.0, 7.0], [2.0, 4.0], 2),
        (MSE(), [np.uint8([0, 100])], [np.uint8([200, 100])], 20_000),
        (R2(), [1.0, 2.0, 4.0], [1.0, 2.0, 3.0], 0.5),
        (R2(), [2.0, 2.0, 2.0], [1.0, 2.0, 3.0], 0),
        (R2(), list(np.array([[1, 30], [2, 20], [3, 10]])), list(np.array([[1, 10], [2, 20], [3, 30]])), (1 - 3) / 2),
        (R2(), [0.1, 0.1, 0.1], [0.1, 0.1, 0.1], 1),
        (R2(), [0.1, 0.1, 0.2], [0.1, 0.1, 0.1], 0),
    ],
)
def test_scores_are_those_worked_out_by_hand(metric, predictions, references, score):
    assert metric(predictions, references) == pytest.approx(score)


def test_only_errors_are_better_when_lower():
    lower = [metric for metric in (Accuracy, F1, MSE, MAE, R2) if not getattr(metric(), "higher_is_better", True)]
    assert lower == [MSE, MAE]


@pytest.mark.parametrize(
    ("metric", "predictions", "references", "message"),
    [
        (Accuracy(), [1.0], [1], "Use MSE"),
        (F1(), [np.ones(2)], [np.ones(2)], "Use MSE"),
        (Accuracy(), [["a"]], [["a", "b"]], "example 1 has 2 tags, and 1 were predicted"),
        (F1(), [[]], [[]], "no answers"),
        (MAE(), [], [], "no answers"),
        (MSE(), ["a"], ["b"], "Use Accuracy"),
        (R2(), [np.ones(2)], [1.0], r"predictions are \[1, 2\], and the answers \[1, 1\]"),
        (BLEU(), [1], [1], "scores text"),
        (ChrF(), [["a"]], [["a"]], "scores text"),
    ],
)
def test_answers_of_another_kind_are_refused(metric, predictions, references, message):
    with pytest.raises(ValueError, match=message):
        metric(predictions, references)
