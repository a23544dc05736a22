"""What the references alone say about a metric."""

import pytest

from expframe.metrics import BLEU, F1, MAE, MSE, R2, Accuracy, ChrF, Matthews, Pearson, Spearman
from expframe.metrics.checks import MeaninglessScore, check_references, doubt, signature

LABELS, RATINGS, NUMBERS, TAGS = ["pos", "very neg"], ["1", "5"], [0.5, 2.0], [["B", "I"], ["O"]]
TEXTS, CHINESE = ["a man rides a bicycle", "two dogs chase a ball"], ["两只狗在草地上追一个球。"]


class OwnBLEU(BLEU):
    def __call__(self, predictions, references):
        return 1.0


@pytest.mark.parametrize(
    ("references", "are_classes", "suitable"),
    [
        pytest.param(LABELS, True, {Accuracy, F1, Matthews}, id="labels"),
        pytest.param(
            RATINGS, True, {Accuracy, F1, Matthews, MSE, MAE, R2, Pearson, Spearman}, id="labels that are numbers"
        ),
        pytest.param(TEXTS, True, {Accuracy, F1, Matthews, BLEU, ChrF}, id="labels that are sentences"),
        pytest.param(TAGS, True, {Accuracy, F1, Matthews}, id="tags"),
        pytest.param(NUMBERS, False, {MSE, MAE, R2, Pearson, Spearman}, id="numbers"),
        pytest.param(LABELS, False, {Accuracy, F1, Matthews, BLEU, ChrF}, id="short texts"),
        pytest.param(CHINESE, True, {Accuracy, F1, Matthews, BLEU, ChrF}, id="labels that are unspaced sentences"),
        pytest.param(["好评", "差评"], True, {Accuracy, F1, Matthews}, id="unspaced labels"),
    ],
)
def test_each_kind_of_answer_takes_the_metrics_that_suit_it(references, are_classes, suitable):
    def accepts(metric):
        try:
            check_references(metric(), references, are_classes)
        except ValueError:
            return False
        return True

    assert set(filter(accepts, (Accuracy, F1, Matthews, MSE, MAE, R2, Pearson, Spearman, BLEU, ChrF))) == suitable


def test_text_scores_of_classes_can_be_computed_but_mean_nothing():
    with pytest.raises(MeaninglessScore, match="Use Accuracy or F1"):
        check_references(ChrF(), LABELS, are_classes=True)


def test_a_users_metric_is_left_alone_even_if_it_extends_ours():
    metric = OwnBLEU(tokenize="13a")
    check_references(metric, NUMBERS, are_classes=False)
    assert (doubt("metrics.own", metric, CHINESE), signature(metric, CHINESE)) == (None, None)


@pytest.mark.parametrize("tokenize", ["13a", "intl", "none"])
def test_a_tokenizer_that_splits_at_spaces_is_doubted_where_there_are_none(tokenize):
    assert "Add metrics.b.tokenize=zh" in doubt("metrics.b", BLEU(tokenize=tokenize), CHINESE)


def test_bleu_is_doubted_where_even_the_references_score_0():
    assert BLEU()(LABELS, LABELS) == 0
    assert "metrics.b is always 0" in doubt("metrics.b", BLEU(), LABELS)


@pytest.mark.parametrize(
    ("metric", "references"),
    [(BLEU(), TEXTS), (BLEU(), CHINESE), (BLEU(tokenize="char"), CHINESE), (BLEU(), LABELS + TEXTS), (ChrF(), LABELS)],
)
def test_a_score_that_can_be_high_is_not_doubted(metric, references):
    assert metric(references, references) == pytest.approx(100)
    assert doubt("metrics.m", metric, references) is None


@pytest.mark.parametrize("metric", [Matthews(), Pearson(), Spearman()])
def test_a_correlation_is_doubted_where_all_answers_are_the_same(metric):
    assert "metrics.m is always 0" in doubt("metrics.m", metric, ["3", "3"])
    assert doubt("metrics.m", metric, RATINGS) is None
