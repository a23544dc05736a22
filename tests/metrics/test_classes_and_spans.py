"""The scores of classes, sets of labels and spans equal scikit-learn's and seqeval's."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from seqeval import metrics as seqeval
from seqeval.metrics.sequence_labeling import get_entities
from sklearn import metrics as sklearn

from expframe.metrics import F1, Accuracy, Matthews, Precision, Recall, RocAuc, SpanF1
from expframe.metrics.checks import doubt
from expframe.metrics.probabilities import best_threshold, labels_from
from expframe.metrics.spans import spans

SCORES = {Precision: "precision_score", Recall: "recall_score", F1: "f1_score"}
CLASSES = list("abcd")
LABELS, LABEL_SETS = st.sampled_from(CLASSES), st.frozensets(st.sampled_from(CLASSES))
# Few values, so that many are tied.
ROWS = st.fixed_dictionaries(dict.fromkeys(CLASSES, st.sampled_from([0.0, 0.125, 0.25, 0.5, 0.875])))
AVERAGES = st.sampled_from(["macro", "micro"])
SCHEMES = {"IOB": "BI", "BIOES": "BIES", "IOE": "IE"}


def sides(predictions, references):
    return st.lists(st.tuples(predictions, references), min_size=1, max_size=30).map(
        lambda pairs: [list(side) for side in zip(*pairs, strict=True)]
    )


def indicators(answers, classes=CLASSES):
    return np.array([[name in answer for name in classes] for answer in answers])


def tagged(prefixes):
    """Any tags in any order, as a model may predict them."""
    tags = st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("PER", "WORK-OF-ART"))])
    return st.lists(sides(tags, tags), min_size=1, max_size=4).map(
        lambda pairs: list(map(list, zip(*pairs, strict=True)))
    )


@given(sides(LABELS, LABELS), AVERAGES, st.sampled_from(list(SCORES)))
def test_labels_are_scored_as_in_scikit_learn(pair, average, metric):
    expected = getattr(sklearn, SCORES[metric])(pair[1], pair[0], average=average, zero_division=0)
    assert metric(average=average)(*pair) == pytest.approx(expected)


@given(sides(st.integers(0, 1), st.integers(0, 1)), st.sampled_from(list(SCORES)))
def test_one_class_is_scored_as_scikit_learn_scores_the_positive_one(pair, metric):
    assume(1 in pair[1])
    assert metric(positive=1)(*pair) == pytest.approx(getattr(sklearn, SCORES[metric])(*pair[::-1], zero_division=0))


@given(sides(LABEL_SETS, LABEL_SETS), AVERAGES, st.sampled_from(list(SCORES)))
def test_sets_of_labels_are_scored_as_in_scikit_learn(pair, average, metric):
    used = [CLASSES.index(name) for name in frozenset().union(*pair[0], *pair[1])]
    assume(used)
    predicted, actual = map(indicators, pair)
    expected = getattr(sklearn, SCORES[metric])(actual, predicted, labels=used, average=average, zero_division=0)
    assert metric(average=average)(*pair) == pytest.approx(expected)
    assert Accuracy()(*pair) == pytest.approx(sklearn.accuracy_score(actual, predicted))


@given(st.one_of(sides(ROWS, LABELS), sides(ROWS, LABEL_SETS)), AVERAGES)
def test_roc_auc_is_scikit_learns_over_the_classes_that_have_a_curve(pair, average):
    scores, actual = np.array([[row[name] for name in CLASSES] for row in pair[0]]), indicators(pair[1])
    if average == "micro":
        scores, actual = scores.reshape(-1, 1), actual.reshape(-1, 1)
    has_curve = actual.any(0) & ~actual.all(0)
    assume(has_curve.any())
    expected = sklearn.roc_auc_score(actual[:, has_curve].squeeze(), scores[:, has_curve].squeeze())
    assert RocAuc(average)(*pair) == pytest.approx(expected)


@given(sides(ROWS, LABEL_SETS), AVERAGES)
def test_no_threshold_has_a_higher_f1_than_the_chosen_one(pair, average):
    def f1(threshold):
        return F1(average=average)(labels_from(pair[0], threshold), pair[1])

    assert f1(best_threshold(*pair, average)) == pytest.approx(max(map(f1, [0.1, 0.2, 0.4, 0.8, 0.9])))


@pytest.mark.parametrize("scheme", SCHEMES)
@given(data=st.data(), average=AVERAGES, score=st.sampled_from(["precision", "recall", "f1"]))
def test_spans_are_scored_as_in_seqeval(scheme, data, average, score):
    predictions, references = data.draw(tagged(SCHEMES[scheme]))
    for tags in predictions:
        assert [(kind, start, end - 1) for kind, start, end in spans(tags)] == get_entities(tags)
    assume(any(map(spans, predictions + references)))
    expected = getattr(seqeval, f"{score}_score")(references, predictions, average=average, zero_division=0)
    assert SpanF1(average, score)(predictions, references) == pytest.approx(expected)


@pytest.mark.parametrize(
    "tags",
    [
        "I-PER I-PER B-PER O I-LOC",
        "B-PER I-PER B-PER O B-LOC",
        "B-PER E-PER S-PER O S-LOC",
        "B-PER L-PER U-PER O U-LOC",
        "b_PER i_PER b_PER X b_LOC",
    ],
)
def test_every_scheme_marks_the_same_spans(tags):
    assert spans(tags.split()) == [("PER", 0, 2), ("PER", 2, 3), ("LOC", 4, 5)]


def test_numbered_tags_get_a_warning_as_they_may_stand_for_spans():
    assert "the tags are numbers" in doubt("metrics.span_f1", SpanF1(), [[0, 1, 2]])
    assert doubt("metrics.span_f1", SpanF1(), [["DT", "NN"]]) is None


def test_parts_of_speech_are_each_a_span():
    assert SpanF1()([["DT", "NN", "NN", "IN"]], [["DT", "NN", "VB", "IN"]]) == 3 / 4


@pytest.mark.parametrize(
    ("metric", "answers", "message"),
    [
        (SpanF1(), ["a"], "it scores tags"),
        (Matthews(), [frozenset("a")], "sets of labels. Use F1"),
        (Recall(positive="spma"), ["spam", "ham"], "Did you mean spam"),
    ],
)
def test_answers_that_it_cannot_score_are_refused(metric, answers, message):
    with pytest.raises(ValueError, match=message):
        metric(answers, answers)
