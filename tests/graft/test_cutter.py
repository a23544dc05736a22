from pathlib import Path

import numpy as np
import pytest

from expframe.core.tensorflow import tf, v1
from tests.graft.support import grafted, random, recurrent, saved, weight

X = random(5, 3)


def hidden():
    return tf.matmul(v1.placeholder(tf.float32, [None, 3], "x"), weight("w", 3, 2), name="hidden")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": "hiden", "x": X}, r"output_tensors\.y: .*Did you mean hidden:0\? Likely ones are: y:0"),
        ({"output": "hidden:1", "x": X}, "hidden:1 is no output of that MatMul op.*hidden:0"),
        ({"output": None, "x": X}, "output_tensors is needed. Likely outputs are: y:0"),
        ({"picture": X}, r"input_tensors\.picture: .*Likely ones are: x:0, shift:0"),
        ({"x": X}, r"nothing gives:\n  shift:0  float32 \[2\]  Wire a port"),
        ({}, "no `inputs`. Wire a port for each of: x:0, shift:0"),
        ({"output": "hidden", "x": random(5, 4)}, r"inputs\.x is \[\?, 4\], and x:0 takes \[\?, 3\]"),
        ({"output": "hidden", "x": X, "shift": X}, "the outputs do not depend on shift:0"),
        ({"x": X, "settings": {"input_tensors": {"z": "x"}}}, r"input_tensors\.z is not a port"),
        ({"x": X, "settings": {"constants": {"shift": [1, 2, 3]}}}, r"float32 \[2\], and the value is \[3\]"),
        ({"x": X, "settings": {"constants": {"shift": "one"}}}, "cannot hold 'one'"),
        ({"x": X, "settings": {"constants": {"x": 1}}}, "give x:0 more than one value"),
        ({"output": "hidden", "x": X, "settings": {"output_shapes": {"y": [7]}}}, r"\[\?, 7\], and hidden:0 is"),
        ({"output": "total", "x": X}, "total:0 must have the batch as its first axis"),
    ],
)
def test_a_mistake_is_reported_with_its_candidates(arguments, message):
    with saved():
        values = hidden()
        tf.reduce_mean(values, name="total")
        tf.add(values, v1.placeholder(tf.float32, [2], "shift") * weight("v", 2), name="y")
    with pytest.raises(ValueError, match=message):
        grafted(**arguments)


def test_a_tensor_inside_a_loop_is_no_output():
    with saved():
        recurrent()
    with pytest.raises(ValueError, match=r"only inside a loop. Likely outputs are: y:0"):
        grafted(output="while/matmul", x=random(5, 2, 3))


UNSAFE = {
    "WriteFile": lambda: tf.io.write_file("written.txt", "text"),
    "ReadFile": lambda: tf.io.read_file("written.txt"),
    "PyFunc": lambda: v1.py_func(lambda: 1.0, [], tf.float64),
    "PrintV2": lambda: tf.print("text", output_stream="file://written.txt"),
}


@pytest.mark.parametrize("op", UNSAFE)
def test_ops_that_reach_outside_are_refused_only_where_the_outputs_need_them(op):
    with saved():
        values = hidden()
        with tf.control_dependencies([UNSAFE[op]()]):
            tf.identity(values, name="y")
    with pytest.raises(ValueError, match=rf"allow_ops: \[{op}\]"):
        grafted(x=X)
    assert grafted(output="hidden", x=X).shape == (5, 2)
    assert not Path("written.txt").exists()
    if op == "WriteFile":
        grafted(x=X, settings={"allow_ops": [op]})
        assert Path("written.txt").read_text() == "text"


def test_an_unsafe_op_is_found_inside_a_function():
    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def serve(x):
        for _ in tf.range(2):
            x += tf.strings.to_number(tf.io.read_file("number.txt"))
        return {"y": x}

    tf.saved_model.save(tf.Module(), "model", serve)
    with pytest.raises(ValueError, match=r"allow_ops: \[ReadFile\]"):
        grafted(x=X)


def test_an_unknown_op_is_named_with_the_tensor_that_gets_round_it():
    with saved():
        prepared = tf.tanh(v1.placeholder(tf.float32, [None, 3], "x"), name="prepared")
        tf.matmul(prepared, weight("w", 3, 2), name="y")
    file = Path("model/model.ckpt.meta")
    file.write_bytes(file.read_bytes().replace(b"Tanh", b"Mine"))
    with pytest.raises(ValueError, match=r"prepared is a Mine op.*input_tensors: prepared:0"):
        grafted(x=X)
    assert np.allclose(grafted(prepared=X), X @ (0.5 * random(3, 2)), atol=1e-6)
