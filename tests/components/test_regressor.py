import numpy as np
import pytest
from numpy.testing import assert_allclose

from expframe.components import Answer, Regressor
from expframe.data.vocabulary import Vocabulary
from tests.components.support import RandomScope, apply, padded, random

CLASSES = Vocabulary("y", ["a", "b", "c"], {})
LABEL = Answer("y", "label", (), CLASSES)
NUMBER = Answer("y", "number", (1,), None)


@pytest.mark.parametrize("shape", [(1,), (2, 3), ()])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_regressor_answers_in_the_shape_of_its_field_and_loses_the_mean_squared_error(shape, dtype):
    scope, x = RandomScope(answer=Answer("y", "array", shape, None)), random(5, 4)
    target = (3 * random(5, *shape)).astype(dtype)
    loss = apply(Regressor(), scope, x=x, target=target)
    expected = (x @ scope["kernel"] + scope["bias"]).reshape(5, *shape)
    assert loss == {"total": pytest.approx(5 * np.mean((expected - target) ** 2), rel=1e-5), "count": 5}
    assert_allclose(apply(Regressor(), scope, x=x)["values"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("head", "answer", "ports", "message"),
    [
        (Regressor(), LABEL, {"x": random(2, 3)}, "Set data.fields.y.kind=number, or use a Classifier"),
        (Regressor(), NUMBER, {"x": padded([2, 1], 3)}, "Put a Pool or Flatten"),
        (Regressor(), NUMBER, {"x": random(2, 3), "target": padded([2, 1], 3)}, "Remove data.fields.y.length"),
    ],
)
def test_a_head_refuses_what_it_cannot_learn_from(head, answer, ports, message):
    with pytest.raises(ValueError, match=message):
        apply(head, RandomScope(answer=answer), **ports)
