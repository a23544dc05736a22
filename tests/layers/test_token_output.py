import numpy as np
import pytest

from expframe.core.tensorflow import tf, v1
from expframe.layers.token_output import cross_entropy


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("scale", [1, 30])
@pytest.mark.parametrize(("rows", "r_drop"), [(1, 0), (5, 0), (4, 3)])
def test_the_fast_loss_and_its_gradients_equal_the_plain_ones(smoothing, scale, rows, r_drop):
    random = np.random.default_rng(0)
    with tf.Graph().as_default(), v1.Session() as session:
        inputs = [tf.constant(scale * random.normal(size=shape), tf.float32) for shape in ((rows, 3), (7, 3), (7,))]
        vectors, kernel, bias = inputs
        ids = tf.constant([0, 6, 6, 2, 1][:rows])
        labels = tf.one_hot(ids, 7) * (1 - smoothing) + smoothing / 7
        logits = vectors @ tf.transpose(kernel) + bias
        plain = tf.reduce_sum(tf.nn.softmax_cross_entropy_with_logits(labels, logits))
        if r_drop:
            p, q = tf.split(tf.nn.log_softmax(logits), 2)
            plain += r_drop * tf.reduce_sum(tf.exp(p) * (p - q) + tf.exp(q) * (q - p)) / 2
        fast = cross_entropy(*inputs, ids, smoothing, r_drop)
        expected, found = session.run([[loss, *tf.gradients(0.3 * loss, inputs)] for loss in (plain, fast)])
    for one, other in zip(expected, found, strict=True):
        np.testing.assert_allclose(other, one, rtol=1e-4, atol=1e-5 * scale)
