import numpy as np
import pytest
from numpy.testing import assert_array_equal

from expframe.components import Concat
from expframe.core.tensorflow import tf
from tests.components.support import apply, padded, random


def test_concat_orders_by_port_name_however_the_ports_were_written():
    a, b = random(2, 3), random(2, 4)
    assert_array_equal(apply(Concat(), b=b, a=a)["values"], np.c_[a, b])
    assert_array_equal(apply(Concat(), a=a, b=b)["values"], np.c_[a, b])


def test_concat_joins_sequences_of_equal_lengths_only():
    a, b = random(2, 3, 1), random(2, 3, 2)
    result = apply(Concat(), a=(a, [3, 1]), b=(b, [3, 1]))
    assert_array_equal(result["values"], np.concatenate([a, b], -1))
    assert result["lengths"].tolist() == [3, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in length"):
        apply(Concat(), a=(a, [3, 1]), b=(b, [3, 2]))


@pytest.mark.parametrize(
    ("component", "ports", "message"),
    [
        (Concat(), {}, "nothing to join"),
        (Concat(), {"a": random(2, 3), "b": padded([2, 1], 3)}, r"a is \(None, 3\), b is \(None, None, 3\)"),
        (Concat(), {"a": random(2, 3), "b": np.ones((2, 3), np.int32)}, "port b: .*int32"),
    ],
)
def test_inputs_of_the_wrong_shape_or_type_are_refused(component, ports, message):
    with pytest.raises(ValueError, match=message):
        apply(component, **ports)
