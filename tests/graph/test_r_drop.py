from dataclasses import replace

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.components import Features
from expframe.contract import Threshold
from expframe.core.tensorflow import tf
from expframe.layers.classes import Categorical, LabelSet
from tests.graph.support import train

CLASSIFY = (
    "+experiment=classify_w2v",
    "train.steps=1",
    "logging.every=1",
    "logging.samples=0",
    "data.test=null",
    "model.embedding_dropout.rate=0",
)
LOGITS = np.float32([[1, 0], [0, 2], [0, 0], [3, 2]])


def divergence(probabilities):
    p, q = np.split(probabilities, 2)
    return (np.sum(p * np.log(p / q)) + np.sum(q * np.log(q / p))) / 2


def test_each_kind_of_classifier_adds_the_divergence_between_the_halves_of_its_batch():
    one = Categorical(Features(tf.constant(LOGITS))).loss(Features(tf.constant([0, 1, 0, 1])))
    assert float(one.with_r_drop(3) - one.total) == pytest.approx(3 * divergence(tf.nn.softmax(LOGITS).numpy()), 1e-4)
    assert replace(one, total=one.total + 1).with_r_drop is None
    several = LabelSet(tf.constant(LOGITS), Threshold(0.5)).loss(Features(tf.zeros([4, 1], tf.int32)))
    present = tf.sigmoid(LOGITS).numpy()
    expected = divergence(present) + divergence(1 - present)
    assert float(several.with_r_drop(3) - several.total) == pytest.approx(3 * expected, 1e-4)


def test_each_example_meets_itself_so_that_only_dropout_makes_a_difference():
    def first_loss(weight, rate):
        run = expframe.train([*CLASSIFY, f"train.r_drop={weight}", f"model.dropout.rate={rate}"])
        return run.history[0]["loss"]

    assert first_loss(100, 1e-9) == pytest.approx(first_loss(0, 1e-9), 1e-5)
    assert first_loss(100, 0.5) > first_loss(1, 0.5) + 1


def test_a_model_without_dropout_or_without_probabilities_is_refused(project):
    with pytest.raises(UserError, match="no component that learns has any"):
        expframe.train([*CLASSIFY, "train.r_drop=1", "model.dropout.rate=0"])
    with pytest.raises(UserError, match=r"model\.decoder gives it none"):
        train("train.r_drop=1")
