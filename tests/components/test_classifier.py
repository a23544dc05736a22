from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from expframe.components import Answer, Classifier
from expframe.data.fields import ClassCounts
from expframe.data.vocabulary import NO_CLASS, Vocabulary
from tests.components.support import RandomScope, apply, padded, random

CLASSES = Vocabulary("y", ["a", "b", "c"], {})
LABEL, TAGS = Answer("y", "label", (), CLASSES), Answer("y", "tags", (None,), CLASSES)
NUMBER = Answer("y", "number", (1,), None)
LABELS = Answer("y", "labels", (None,), CLASSES, counts=ClassCounts((1, 5, 8), 10))


def log_probabilities(scope, x):
    logits = x @ scope["kernel"].T + scope["bias"]
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.mark.parametrize(("path", "smoothing"), [("train", 0.3), ("evaluate", 0)])
def test_the_loss_is_cross_entropy_over_known_labels_and_is_smoothed_in_training_only(path, smoothing):
    scope, x = RandomScope(path, LABEL), random(3, 4)
    loss = apply(Classifier(label_smoothing=0.3), scope, x=x, target=np.int32([2, NO_CLASS, 0]))
    logs = log_probabilities(scope, x)[[0, 2]]
    expected = -(1 - smoothing) * (logs[0, 2] + logs[1, 0]) - smoothing * logs.mean(1).sum()
    assert loss == {"total": pytest.approx(expected, rel=1e-5), "count": 2}


@pytest.mark.parametrize(("weights", "theirs"), [("balanced",) * 2, ({"a": 3, "c": 0}, {0: 3, 1: 1, 2: 0})])
def test_class_weights_are_scikit_learns_and_count_in_training_only(weights, theirs):
    x, target, head = random(6, 4), np.int32([0, 1, 1, 1, 2, 2]), Classifier(class_weights=weights)
    for path, sample_weight in ("train", compute_sample_weight(theirs, target)), ("evaluate", None):
        scope = RandomScope(path, Answer("y", "label", (), CLASSES, counts=ClassCounts((1, 3, 2), 6)))
        loss = apply(head, scope, x=x, target=target)
        expected = log_loss(target, np.exp(log_probabilities(scope, x)), normalize=False, sample_weight=sample_weight)
        assert loss == {"total": pytest.approx(expected, rel=1e-5), "count": 6}


@pytest.mark.parametrize(("weights", "of_present"), [(None, 1), ("balanced", [9, 1, 1 / 4]), ({"b": 2}, [1, 2, 1])])
def test_each_of_a_set_of_labels_has_its_own_cross_entropy(weights, of_present):
    scope, x = RandomScope("train", LABELS), random(3, 4)
    target = np.int32([[2, 0], [NO_CLASS, NO_CLASS], [1, NO_CLASS]]), [2, 0, 2]
    loss = apply(Classifier(class_weights=weights, threshold=0.5), scope, x=x, target=target)
    chances, present = expit(x @ scope["kernel"].T + scope["bias"]), np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]])
    expected = -np.where(present, np.log(chances) * of_present, np.log1p(-chances)).sum()
    assert loss == {"total": pytest.approx(expected, rel=1e-5), "count": 3}


def test_the_labels_that_reach_the_threshold_are_predicted_with_the_log_probability_of_that_set():
    scope, x = RandomScope("predict", LABELS), random(9, 4)
    prediction = apply(Classifier(threshold=0.3), scope, x=x)
    chances = expit(x @ scope["kernel"].T + scope["bias"])
    chosen = [ids[:count].tolist() for ids, count in zip(prediction["values"], prediction["lengths"], strict=True)]
    assert chosen == [np.flatnonzero(row >= 0.3).tolist() for row in chances]
    assert_allclose(prediction["scores"], np.log(np.where(chances >= 0.3, chances, 1 - chances)).sum(1), atol=1e-5)


def test_a_subclass_keeps_its_own_settings_of_the_same_names():
    @dataclass(frozen=True)
    class Own(Classifier):
        threshold: float = 0.9
        class_weights: tuple = (1, 2, 3)

    ports = {"x": random(3, 4), "target": np.int32([2, 1, 0])}
    assert apply(Own(), RandomScope("train", LABEL), **ports) == apply(
        Classifier(), RandomScope("train", LABEL), **ports
    )


def test_a_batch_without_a_known_label_has_no_loss():
    loss = apply(Classifier(), RandomScope(answer=LABEL), x=random(1, 4), target=np.int32([NO_CLASS]))
    assert loss == {"total": 0, "count": 0}


def test_a_classifier_predicts_the_likeliest_label_with_its_log_probability():
    scope, x = RandomScope("predict", LABEL), random(9, 4)
    prediction = apply(Classifier(), scope, x=x)
    assert prediction["values"].tolist() == log_probabilities(scope, x).argmax(1).tolist()
    assert_allclose(prediction["scores"], log_probabilities(scope, x).max(1), atol=1e-5)


def test_tags_are_scored_and_predicted_at_real_positions_only():
    scope, (x, lengths) = RandomScope(answer=TAGS), padded([2, 1, 0], 4)
    loss = apply(Classifier(), scope, x=(x, lengths), target=(np.int32([[1, 2], [0, 1], [1, 1]]), lengths))
    logs = log_probabilities(scope, x)
    assert loss == {"total": pytest.approx(-logs[0, 0, 1] - logs[0, 1, 2] - logs[1, 0, 0], rel=1e-5), "count": 3}
    prediction = apply(Classifier(), scope, x=(x, lengths))
    assert prediction["lengths"].tolist() == lengths
    assert prediction["values"][0].tolist() == logs[0].argmax(1).tolist()
    assert_allclose(prediction["scores"], [logs[0].max(1).sum(), logs[1, 0].max(), 0], atol=1e-5)


def test_a_batch_of_empty_sentences_gets_no_tags():
    assert apply(Classifier(), RandomScope(answer=TAGS), x=padded([0, 0], 4))["values"].shape == (2, 0)


@pytest.mark.parametrize(
    ("head", "answer", "ports", "message"),
    [
        (Classifier(), NUMBER, {"x": random(2, 3)}, "y is of kind number. Set data.fields.y.kind=label"),
        (Classifier(), Answer("y", "text", (None,), CLASSES), {"x": random(2, 3)}, "y is of kind text"),
        (Classifier(), Answer("y", "label", (), Vocabulary("y", [], {})), {"x": random(2, 3)}, "no classes"),
        (Classifier(), LABEL, {"x": padded([2, 1], 3)}, "not a sequence. Put a Pool or Flatten"),
        (Classifier(), LABEL, {"x": random(2, 4, 4, 3)}, r"not \(4, 4, 3\). Put a Pool or Flatten"),
        (Classifier(), TAGS, {"x": random(2, 3)}, "needs a sequence"),
        (Classifier(threshold=0.4), LABEL, {"x": random(2, 3)}, "`threshold` is for a field of kind labels"),
        (Classifier(class_weights={"A": 2}), LABEL, {"x": random(2, 3)}, "class_weights: y has no class A"),
    ],
)
def test_a_head_refuses_what_it_cannot_learn_from(head, answer, ports, message):
    with pytest.raises(ValueError, match=message):
        apply(head, RandomScope("train", answer), **ports)
