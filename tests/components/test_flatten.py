import pytest
from numpy.testing import assert_array_equal

from expframe.components import Flatten
from tests.components.support import apply, padded, random


@pytest.mark.parametrize("shape", [(2,), (2, 3), (2, 3, 4, 5)])
def test_flatten_gives_a_vector_an_example(shape):
    assert_array_equal(apply(Flatten(), x=random(*shape))["values"], random(*shape).reshape(2, -1))


def test_examples_of_unknown_size_are_refused():
    with pytest.raises(ValueError, match="Use a Pool"):
        apply(Flatten(), x=padded([2, 1], 3))
