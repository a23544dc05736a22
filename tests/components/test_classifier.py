import numpy as np
import pytest
from numpy.testing import assert_allclose

from expframe.components import Answer, Classifier
from expframe.data.vocabulary import NO_CLASS, Vocabulary
from tests.components.support import RandomScope, apply, padded, random

CLASSES = Vocabulary("y", ["a", "b", "c"], {})
LABEL, TAGS = Answer("y", "label", (), CLASSES), Answer("y", "tags", (None,), CLASSES)
NUMBER = Answer("y", "number", (1,), None)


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
    ],
)
def test_a_head_refuses_what_it_cannot_learn_from(head, answer, ports, message):
    with pytest.raises(ValueError, match=message):
        apply(head, RandomScope(answer=answer), **ports)
