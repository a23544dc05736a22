import numpy as np
import pytest
from numpy.testing import assert_allclose

from expframe.components import Answer, CosineSimilarity, Features
from expframe.core import tf
from expframe.layers.similarity import unit_vectors
from tests.components.support import RandomScope, apply, padded, random

X, OTHER = np.split(random(12, 4), 2)
COSINES = (X * OTHER).sum(1, keepdims=True) / np.sqrt((X**2).sum(1) * (OTHER**2).sum(1))[:, None]


def scores(ends):
    return Answer("y", "number", (1,), None, ends)


@pytest.mark.parametrize(
    ("setting", "trained"), [(None, (0, 1)), (None, (1, 5)), (None, (-1, 1)), ((0, 100), (20, 90)), ((5, 1), None)]
)
def test_it_learns_on_the_scale_of_0_to_1_and_predicts_on_that_of_the_scores(setting, trained):
    (low, high), head, scope = setting or trained, CosineSimilarity(setting), RandomScope(answer=scores(trained))
    shares = np.linspace(0, 1, 6, dtype=np.float32)[:, None]
    loss = apply(head, scope, x=X, other=OTHER, target=low + (high - low) * shares)
    similarity = scope["scale"] * COSINES + scope["bias"]
    assert loss == {"total": pytest.approx(np.sum((similarity - shares) ** 2), rel=1e-5), "count": 6}
    assert_allclose(apply(head, scope, x=X, other=OTHER)["values"], low + (high - low) * similarity, atol=1e-4)


def test_negative_cosines_are_not_clipped():
    scope = RandomScope(answer=scores((1, 5)))
    scope.update(scale=1.0, bias=0.0)
    assert apply(CosineSimilarity(), scope, x=X, other=-X)["values"] == pytest.approx(-3)


def test_a_zero_vector_stays_zero_and_gets_no_gradient():
    vectors = tf.constant([[0.0, 0.0], [1e-30, 0.0], [3.0, 4.0]])
    with tf.GradientTape() as tape:
        tape.watch(vectors)
        (units,) = unit_vectors(x=Features(vectors))
    assert_allclose(units, [[0, 0], [0, 0], [0.6, 0.8]], rtol=1e-6)
    assert_allclose(tape.gradient(units, vectors), [[0, 0], [0, 0], [0.032, -0.024]], rtol=1e-4)


@pytest.mark.parametrize(
    ("answer", "other", "message"),
    [
        (Answer("y", "label", (), None), OTHER, "Set data.fields.y.kind=number"),
        (scores(None), OTHER, "no record of the range of y. Set its `range`"),
        (scores((1, 1)), OTHER, "y is 1 in every training example.*InBatchNegatives"),
        (scores((0, 1)), random(6, 3), "x has 4, other has 3"),
        (scores((0, 1)), padded([2, 1], 4), "Put a Pool"),
    ],
)
def test_it_refuses_what_it_cannot_learn_from(answer, other, message):
    with pytest.raises(ValueError, match=message):
        apply(CosineSimilarity(), RandomScope(answer=answer), x=X, other=other)


@pytest.mark.parametrize("ends", [(), (5,), (1, 1), (1, 3, 5)])
def test_a_range_is_two_different_scores(ends):
    with pytest.raises(ValueError, match="two different scores"):
        CosineSimilarity(ends)
