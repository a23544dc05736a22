import numpy as np

from expframe.core import tf, v1
from expframe.graph import session_config
from expframe.layers.loops import scan


def test_a_loop_over_a_matrix_for_each_example_is_right_and_has_no_op_for_which_onednn_would_compile_code():
    rows, matrices = (np.random.default_rng(0).normal(size=shape).astype("f") for shape in ((5, 3, 1, 4), (3, 4, 2)))
    options, metadata = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
    with tf.Graph().as_default(), v1.Session(config=session_config()) as session:
        x, matrix = v1.placeholder(tf.float32, [None, None, 1, 4]), v1.placeholder(tf.float32, [None] * 3)
        outputs = scan(lambda state, row, multiply: (state, multiply(row, matrix)), x, 0.0, [matrix])
        fetches = [outputs, *tf.gradients(tf.nn.l2_loss(outputs), [x, matrix])]
        found = session.run(fetches, {x: rows, matrix: matrices}, options, metadata)
    products = rows @ matrices
    expected = products, products @ matrices.transpose(0, 2, 1), np.einsum("tbin,tbim->bnm", rows, products)
    for result, right in zip(found, expected, strict=True):
        np.testing.assert_allclose(result, right, atol=1e-4)
    assert not [node.op for graph in metadata.partition_graphs for node in graph.node if "Mkl" in node.op]
