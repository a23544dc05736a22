import numpy as np
import pytest

from expframe.config.decode import Decoding
from expframe.core.tensorflow import tf
from expframe.layers.sampling import draw

# The second token is banned.
PROBABILITIES = [0.1, -1.0, 0.4, 0.0, 0.3, 0.2]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1, 0, 4, 0, 3, 2]),
        ({"temperature": 0.5}, [1, 0, 16, 0, 9, 4]),
        ({"temperature": 1e9}, [1, 0, 1, 0, 1, 1]),
        ({"top_k": 3}, [0, 0, 4, 0, 3, 2]),
        ({"top_k": 99}, [1, 0, 4, 0, 3, 2]),
        ({"top_p": 0.65}, [0, 0, 4, 0, 3, 0]),
        ({"top_p": 0.75}, [0, 0, 4, 0, 3, 2]),
        ({"top_p": 0.75, "top_k": 3}, [0, 0, 4, 0, 3, 0]),
        ({"top_p": 0.5, "temperature": 0.5}, [0, 0, 1, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_as_often_as_the_settings_say(settings, weights):
    rows = 20_000
    ids = draw(tf.constant([PROBABILITIES] * rows), tf.range(rows)[:, None], Decoding(sample=True, **settings))
    shares = np.bincount(ids.numpy(), minlength=6) / rows
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.01)
    assert (shares > 0).tolist() == [weight > 0 for weight in weights]
