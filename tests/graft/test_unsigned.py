"""A SavedModel without a signature is grafted by its functions."""

import numpy as np
import pytest

from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.graft.inspection import describe
from tests.graft.support import grafted, printed_graft, random, train, weight
from tests.support import checkpoint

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


def test_its_call_is_grafted_as_it_predicts_and_can_be_fine_tuned():
    spec = tf.TensorSpec([None, 3])
    traces = [([spec], {"training": training}) for training in (True, False)]
    save(
        "it's here",
        Aside=(lambda kernel: lambda x: -x, ([spec], {})),
        __call__=(lambda kernel: lambda x, training: x @ kernel * (0.0 if training else 1.0), *traces),
    )
    np.testing.assert_allclose(printed_graft(describe("it's here"), x=X), X @ KERNEL, rtol=1e-5)
    np.testing.assert_allclose(grafted("it's here", None, {"signature": "Aside"}, x=X), -X)
    run = train({"x": X}, """path: "it's here/saved_model.pb" """, "model.base.freeze=false")
    assert 0 < np.abs(checkpoint(run)["base/kernel"] - KERNEL).max() < 0.1


def test_a_function_of_another_name_may_have_nested_and_named_arguments():
    def encode(kernel):
        return lambda inputs, mask, *, scale: inputs["x"] @ kernel * tf.cast(inputs["n"], tf.float32) * scale

    inputs = {"x": tf.TensorSpec([None, 3]), "n": tf.TensorSpec([None, 1], tf.int32)}
    save("model", encode=(encode, ([inputs, None], {"scale": 0.5})))
    np.testing.assert_allclose(grafted("model", None, x=X, n=np.full([5, 1], 2, np.int32)), X @ KERNEL, rtol=1e-5)


def test_traces_that_differ_in_a_setting_must_be_chosen_among():
    traces = [([tf.TensorSpec([None, 3])], {"scale": scale}) for scale in (1.0, 2.0)]
    save("model", __call__=(lambda kernel: lambda x, scale: scale * x @ kernel, *traces))
    with pytest.raises(ValueError, match=r"set `signature` to one of: __call__@1 \(.*scale=1.0\), __call__@2"):
        grafted("model", None, x=X)
    np.testing.assert_allclose(grafted("model", None, {"signature": "__call__@2"}, x=X), 2 * X @ KERNEL, rtol=1e-5)


def test_a_model_without_functions_is_told_to_be_saved_again():
    save("model")
    with pytest.raises(UserError, match=r"no signature, and no function .* Save it again .* They are: kernel"):
        describe("model")


def test_a_real_one_equals_its_own_call(real_data):
    folder = real_data / "cases/no-signature"
    expected = tf.saved_model.load(str(folder))(X, False)
    np.testing.assert_allclose(printed_graft(describe(str(folder)), x=X), expected, rtol=1e-5)


def test_a_saved_model_of_tensorflow_1_needs_no_signature():
    with tf.Graph().as_default(), v1.Session() as session:
        tf.matmul(v1.placeholder(tf.float32, [None, 3], "x"), weight("w", 3, 4), name="y")
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder("model")
        builder.add_meta_graph_and_variables(session, ["serve"])
        builder.save()
    assert "no signature" not in describe("model")
    np.testing.assert_allclose(grafted(x=X), X @ KERNEL / 2, rtol=1e-5)
