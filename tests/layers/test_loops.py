import numpy as np

from expframe.core import tf, v1
from expframe.graph import session_config
from expframe.layers.loops import _sum_of_outer_products


def test_the_gradient_of_attentions_memory_is_right_and_has_no_op_for_which_onednn_would_compile_code():
    left, right = (np.random.default_rng(0).normal(size=(5, 3, width)).astype(np.float32) for width in (4, 2))
    options, metadata = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
    with tf.Graph().as_default(), v1.Session(config=session_config()) as session:
        inputs = [v1.placeholder(tf.float32, [None] * 3) for _ in range(2)]
        feed = dict(zip(inputs, (left, right), strict=True))
        result = session.run(_sum_of_outer_products(*inputs), feed, options, metadata)
    np.testing.assert_allclose(result, np.einsum("tbn,tbm->bnm", left, right), atol=1e-5)
    assert not [node.op for graph in metadata.partition_graphs for node in graph.node if "Mkl" in node.op]
