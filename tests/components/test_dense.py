import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from expframe.components import Dense
from tests.components.support import RandomScope, apply, random

ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": np.vectorize(lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_dense_maps_the_last_axis_and_keeps_the_lengths(activation):
    scope, x = RandomScope(), random(2, 3, 4)
    result = apply(Dense(5, activation), scope, x=(x, [3, 1]))
    assert_allclose(result["values"], ACTIVATIONS[activation](x @ scope["kernel"] + scope["bias"]), atol=1e-5)
    assert result["lengths"].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("component", "ports", "message"),
    [
        (Dense(2), {"x": np.ones((2, 3), np.int32)}, "dtype=float32"),
        (Dense(2), {"x": (random(2, 3), [3, 1])}, r"not a number. Store the array as \[time, 1\]"),
    ],
)
def test_inputs_of_the_wrong_shape_or_type_are_refused(component, ports, message):
    with pytest.raises(ValueError, match=message):
        apply(component, **ports)
