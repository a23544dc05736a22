import numpy as np
import pytest
from numpy.testing import assert_allclose

from expframe.components import Pool
from tests.components.support import apply, padded, random

POOLS = {
    "mean": lambda x: x.mean(0),
    "max": lambda x: x.max(0),
    "sum": lambda x: x.sum(0),
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
}


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize("lengths", [[4, 1, 0, 2], [0, 0]])
@pytest.mark.parametrize("inner", [(3,), (2, 3)])
def test_pooling_sees_real_positions_only_and_gives_zeros_without_any(kind, lengths, inner):
    x, _ = padded(lengths, *inner)
    expected = [POOLS[kind](row[:n]) if n else np.zeros(inner) for row, n in zip(x, lengths, strict=True)]
    assert_allclose(apply(Pool(kind), x=(x, lengths))["values"], expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["mean", "max", "sum"])
@pytest.mark.parametrize("inner", [(4,), (4, 5), (2, 4, 5)])
def test_pooling_an_array_covers_all_its_inner_axes(kind, inner):
    x = random(2, *inner, 3)
    assert_allclose(apply(Pool(kind), x=x)["values"], [POOLS[kind](row.reshape(-1, 3)) for row in x], atol=1e-5)


@pytest.mark.parametrize(
    ("component", "ports", "message"),
    [
        (Pool(), {"x": random(2, 3)}, "needs a sequence"),
        (Pool("last"), {"x": random(2, 3, 3, 1)}, "no last position. Use mean, max or sum"),
    ],
)
def test_inputs_of_the_wrong_shape_or_type_are_refused(component, ports, message):
    with pytest.raises(ValueError, match=message):
        apply(component, **ports)
