"""A SavedModel without a signature is explained, and the advice is followed."""

import textwrap

import numpy as np
import pytest

from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.graft.inspection import describe
from tests.graft.support import grafted, random, train, weight

X, KERNEL = random(5, 3), random(3, 4)


def save(folder, **functions):
    """Each function comes with the arguments of each of its traces."""
    model = tf.Module()
    model.kernel = tf.Variable(KERNEL)
    for name, (function, *traces) in functions.items():
        traced = tf.function(function(model.kernel), autograph=False)
        setattr(model, name, traced)
        for arguments, named in traces:
            traced.get_concrete_function(*arguments, **named)
    tf.saved_model.save(model, folder)


def follow(advice):
    exec(textwrap.dedent("\n".join(line for line in advice.splitlines() if line.startswith("    "))), {})


def test_the_advice_gives_a_model_that_is_grafted_as_it_predicts():
    spec = tf.TensorSpec([None, 3])
    traces = [([spec], {"training": training}) for training in (True, False)]
    save(
        "it's here",
        Aside=(lambda kernel: lambda x: -x, ([spec], {})),
        __call__=(lambda kernel: lambda x, training: x @ kernel * (0.0 if training else 1.0), *traces),
    )
    with pytest.raises(UserError, match=r"model\.base: it's here has no signature.* graft it's here-signed") as refusal:
        train({"x": X}, """path: "it's here/saved_model.pb" """)
    described = describe("it's here")
    assert described.partition("\n\n")[0] in str(refusal.value)
    assert "float32 [3, 4]" in described
    follow(str(refusal.value))
    np.testing.assert_allclose(grafted("it's here-signed", None, x=X), X @ KERNEL, rtol=1e-5)


def test_the_advice_fits_a_function_of_another_name_with_nested_and_named_arguments():
    def encode(kernel):
        return lambda inputs, mask, *, scale: inputs["x"] @ kernel * tf.cast(inputs["n"], tf.float32) * scale

    inputs = {"x": tf.TensorSpec([None, 3]), "n": tf.TensorSpec([None, 1], tf.int32)}
    save("model", encode=(encode, ([inputs, None], {"scale": 0.5})))
    follow(describe("model"))
    ports = {"x": X, "n": np.full([5, 1], 2, np.int32)}
    np.testing.assert_allclose(grafted("model-signed", None, **ports), X @ KERNEL, rtol=1e-5)


def test_a_model_without_functions_is_told_to_be_saved_again():
    save("model")
    assert "no function to make one from. Save it again" in describe("model")


def test_a_saved_model_of_tensorflow_1_needs_no_signature():
    with tf.Graph().as_default(), v1.Session() as session:
        tf.matmul(v1.placeholder(tf.float32, [None, 3], "x"), weight("w", 3, 4), name="y")
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder("model")
        builder.add_meta_graph_and_variables(session, ["serve"])
        builder.save()
    assert "no signature" not in describe("model")
    np.testing.assert_allclose(grafted(x=X), X @ KERNEL / 2, rtol=1e-5)
