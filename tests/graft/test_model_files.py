import shutil
from pathlib import Path

import numpy as np
import pytest

from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.graft.inspection import describe
from tests.graft.support import GraftScope, freeze, grafted, random, saved, weight

X = random(5, 3)


def affine(**options):
    return tf.matmul(v1.placeholder(tf.float32, [None, 3], "x"), weight("w", 3, 2, **options), name="y")


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_checkpoint_is_found_by_its_folder_its_prefix_or_any_file(use_resource):
    with saved(feed={"x:0": X}) as expected, tf.device("/job:localhost/cpu:0"):
        affine(use_resource=use_resource)
    Path("model/checkpoint").write_text('model_checkpoint_path: "/home/someone/model.ckpt-9"')
    freeze("model", "frozen.pb")
    for path in ["model", "model/model.ckpt", *Path("model").iterdir(), "frozen.pb"]:
        assert np.allclose(grafted(path, x=X), expected[0])


def test_the_graph_of_an_earlier_step_serves_and_the_savers_own_keys_and_slices_are_followed():
    with tf.Graph().as_default(), v1.Session() as session:
        parts = v1.get_variable("parts", [5, 2], partitioner=v1.fixed_size_partitioner(2))
        first = weight("w", 3, 5)
        y = tf.matmul(v1.placeholder(tf.float32, [None, 3], "x") @ first, parts, name="y")
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver({"renamed": first, "parts": parts})
        saver.save(session, "model/net", 0)
        session.run(first.assign(2 * first))
        saver.save(session, "model/net", 100, write_meta_graph=False)
        assert np.allclose(grafted(x=X), session.run(y, {"x:0": X}))


def test_a_queue_is_left_behind_when_its_output_is_fed():
    with saved():
        queue = v1.FIFOQueue(10, [tf.float32, tf.int32], [[3], []])
        tf.matmul(queue.dequeue_many(2, name="batch")[0], weight("w", 3, 2), name="y")
    assert 'input_tensors: {batch: "batch:0"}' in describe("model")
    assert np.allclose(grafted(batch=X), X @ (0.5 * random(3, 2)), atol=1e-6)


def test_damaged_and_unrelated_files_are_refused():
    with saved():
        affine()
    with saved("other"):
        weight("w", 4, 4)
    shutil.copy("model/model.ckpt.meta", "other")
    with pytest.raises(ValueError, match=r"w is \[3, 2\] in the graph and \[4, 4\] in"):
        grafted("other", x=X)
    Path("page.pb").write_text("<html>Not found</html>")
    with pytest.raises(UserError, match="damaged, or is not a TensorFlow GraphDef"):
        grafted("page.pb", x=X)
    with pytest.raises(UserError, match=r"modle does not exist\. Did you mean model"):
        grafted("modle", x=X)


@pytest.fixture(scope="module")
def keras_model(tmp_path_factory):
    """The folder of a SavedModel of TensorFlow 2, and what it gives for random(5, 4, 3)."""
    layers, folder = tf.keras.layers, tmp_path_factory.mktemp("keras")
    tf.keras.utils.set_random_seed(0)
    inputs = tf.keras.Input((4, 3), name="steps")
    hidden = layers.Dropout(0.5)(layers.BatchNormalization()(layers.LSTM(4)(inputs)))
    model = tf.keras.Model(inputs, layers.Dense(2)(hidden))
    model.export(str(folder), verbose=False)
    return folder, model(random(5, 4, 3)).numpy()


def test_a_saved_model_of_tensorflow_2_needs_only_its_path(keras_model):
    folder, expected = keras_model
    for path in (folder, folder / "variables" / "variables.index"):
        assert np.allclose(grafted(path, None, x=random(5, 4, 3)), expected, atol=1e-5)
    assert "`steps` in the signature" in describe(str(folder))
    with pytest.raises(ValueError, match=r"no signature serving\. Did you mean serve"):
        grafted(folder, None, {"signature": "serving"}, x=X)


def test_gradients_through_two_keras_lstms_of_which_one_is_chunked_match_finite_differences(keras_model):
    scope = GraftScope()
    outputs = [
        scope.graft(keras_model[0], None, f"{size}/", {"batch_size": size}, x=random(5, 4, 3)) for size in ("auto", 2)
    ]
    with scope.graph.as_default():
        scope.check_gradients(outputs[0].with_values(outputs[0].values + outputs[1].values))
    assert len(scope.trainable) == 2 * 7
    assert len(scope.variables) == 2 * 9


def test_each_signature_can_be_chosen_and_a_function_changes_no_variable():
    module = tf.Module()
    module.scale, module.calls = tf.Variable(3.0), tf.Variable(0.0, trainable=False)

    def counting(x):
        for _ in tf.range(tf.shape(x)[0]):
            module.calls.assign_add(1.0)
        return {"scaled": x * module.scale + module.calls}

    shape = [tf.TensorSpec([None, 3])]
    functions = {"counting": counting, "negated": lambda x: {"scaled": -x * module.scale}}
    tf.saved_model.save(
        module, "model", {name: tf.function(function, input_signature=shape) for name, function in functions.items()}
    )
    assert np.allclose(grafted("model", "scaled", {"signature": "negated"}, x=X), -3 * X)
    assert np.allclose(grafted("model", "scaled", {"signature": "counting"}, x=X), 3 * X)
