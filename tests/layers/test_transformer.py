import numpy as np

from expframe.core.tensorflow import tf, v1
from expframe.layers.gradients import with_gradient
from expframe.layers.transformer import standardise


def test_the_hand_written_gradient_of_normalisation_equals_the_plain_one():
    values, weights = np.random.default_rng(0).normal(3, 2, (2, 4, 3, 5)).astype(np.float32)
    with tf.Graph().as_default(), v1.Session() as session:
        x = tf.constant(values)
        mean, variance = tf.nn.moments(x, [2], keepdims=True)
        results = (x - mean) / tf.sqrt(variance + 1e-5), with_gradient(standardise)(x)
        plain, fast = session.run([[result, *tf.gradients(result * weights, x)] for result in results])
    np.testing.assert_allclose(fast, plain, atol=1e-5)
