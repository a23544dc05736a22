import gc
import weakref

from expframe.core.tensorflow import tf, v1
from expframe.layers.gradients import with_gradient


def test_a_hand_written_gradient_is_used_and_does_not_keep_its_graph_alive():
    def gradient_of_a_square():
        with tf.Graph().as_default() as graph, v1.Session() as session:
            x = tf.constant(3.0)
            square = with_gradient(lambda y: (y * y, lambda d_square: 7 * y * d_square))(x)
            return session.run(tf.gradients(2 * square, x)), weakref.ref(graph)

    gradient, graph = gradient_of_a_square()
    gc.collect()
    assert (gradient, graph()) == ([42], None)
