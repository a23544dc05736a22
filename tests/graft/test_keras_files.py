"""Keras's own files, against Keras's own predictions."""

import gc
import gzip
import re
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf
from expframe.graft import keras_files
from expframe.graft.inspection import describe
from tests.graft.support import GraftScope, grafted, printed_graft, random, train
from tests.support import changed, checkpoint

IMAGES, X = random(6, 8, 8, 2), random(6, 3)
IDS = np.array([[3, 4, 5, 6], [7, 2, 0, 0], [1, 0, 0, 0]], np.int32)
KERAS_2 = Path(__file__).parents[1] / "fixtures/keras_2"
IN_ITS_OWN_PROCESS = keras_files._run_converter

# Keras's own remarks, which users do not see.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def keras(monkeypatch, tmp_path):
    """Converts in a thread, which has no default graph, because a process takes seconds to import TensorFlow."""
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    import keras

    from expframe.graft import keras_converter

    def convert(arguments, folder):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(keras_converter.main, *arguments).result()

    monkeypatch.setattr(keras_files, "_run_converter", convert)
    keras.utils.set_random_seed(0)
    return keras


def convolutional(keras):
    """With moving statistics that are far from both their initial values and those of a batch."""
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input([8, 8, 2], name="image"),
            layers.Conv2D(3, 3, name="conv"),
            layers.BatchNormalization(name="norm"),
            layers.ReLU(),
            layers.Dropout(0.5),
            layers.GlobalAveragePooling2D(name="pool"),
            layers.Dense(2, name="logits"),
        ]
    )
    model.get_layer("norm").set_weights([1 + 0.1 * random(3), random(3), -random(3), 3 + random(3) ** 2])
    return model


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_batch_normalisation_and_dropout_predict_as_in_keras_and_the_run_needs_the_file_no_more(keras, monkeypatch):
    monkeypatch.setattr(keras_files, "_run_converter", IN_ITS_OWN_PROCESS)
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir="."))
    model = convolutional(keras)
    model.save("model.keras")
    first = train({"image": IMAGES}, "path: model.keras")
    gc.collect()
    assert not list(Path(tempfile.tempdir).glob("expframe-keras-*"))
    Path("model.keras").unlink()

    run = expframe.train([f"run_dir={first.path}", "train.steps=6"])
    weights = checkpoint(run)
    np.testing.assert_array_equal(weights["base/norm/moving_mean"], model.get_layer("norm").moving_mean)
    expected = model.predict(IMAGES, verbose=0) @ weights["head/kernel"] + weights["head/bias"]
    assert run.step == 6
    assert_close(expframe.load(run.path).predict([{"image": image} for image in IMAGES]), expected[:, 0])


def test_fine_tuning_leaves_the_moving_statistics_and_the_layers_that_keras_had_frozen(keras):
    model = convolutional(keras)
    model.get_layer("conv").trainable = False
    model.save("model.keras")
    weights = checkpoint(train({"image": IMAGES}, "path: model.keras", "model.base.freeze=false"))
    before = {f"base/{layer.name}/{x.name}": x.numpy() for layer in model.layers for x in layer.weights}
    moved = changed(before, {name: weights[name] for name in before})
    assert sorted(moved) == ["base/logits/bias", "base/logits/kernel", "base/norm/beta", "base/norm/gamma"]


def test_every_way_to_save_and_name_a_model_gives_the_same_graft(keras):
    model = convolutional(keras)
    model.save("model.h5")
    model.save("model.keras")
    with zipfile.ZipFile("model.keras") as archive:
        archive.extractall("folder")
    Path("MODEL.H5.gz").write_bytes(gzip.compress(Path("model.h5").read_bytes()))
    Path("model.h5").rename("best_model")
    for path in "MODEL.H5.gz", "best_model", "folder":
        assert_close(grafted(path, None, image=IMAGES), model.predict(IMAGES, verbose=0))


def test_layers_are_named_within_inner_models_and_by_their_calls_as_outputs_and_as_inputs(keras):
    inner = keras.Sequential([keras.Input([3]), keras.layers.Dense(4, name="hidden"), keras.layers.ReLU()], name="body")
    shared, left, right = keras.layers.Dense(2, name="shared"), *(keras.Input([3], name=name) for name in "ab")
    model = keras.Model({"a": left, "b": right}, [shared(inner(left)), shared(keras.layers.Dense(4)(right))])
    model.save("model.keras")
    first, second = model.predict({"a": X, "b": -X}, verbose=0)

    assert_close(grafted("model.keras", "body/hidden", a=X), inner.layers[0](X))
    text = describe("model.keras")
    calls = {name: call for call, name in re.findall(r"(shared@.) .* from (.)$", text, re.MULTILINE)}
    assert_close(grafted("model.keras", calls["b"], b=-X), second)
    assert_close(grafted("model.keras", calls["a"], {"input_tensors": {"x": "body"}}, x=inner(X).numpy()), first)
    with pytest.raises(ValueError, match="Did you mean shared@1 or shared@2"):
        grafted("model.keras", "shared", a=X)
    assert printed_graft(text, a=X, b=X).shape == (6, 2)


def test_a_masked_lstm_skips_padding_and_has_the_right_gradients(keras):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input([None], dtype="int32"),
            layers.Embedding(8, 3, mask_zero=True, embeddings_initializer="glorot_normal"),
            layers.Bidirectional(layers.LSTM(2, dropout=0.5)),
        ]
    )
    model.save("model.keras")
    scope = GraftScope()
    output = scope.graft("model.keras", None, ids=scope.wire(IDS, [4, 2, 1]))
    assert_close(scope.run(output.values), model.predict(IDS, verbose=0))
    assert_close(scope.run(output.values)[2:], model(IDS[2:, :1]))
    scope.check_gradients(output)
    again = GraftScope()
    again.graft("model.keras", None, ids=IDS)
    assert again.record == scope.record  # So mode=reproduce finds the same checksums, though dropout has seeds.


def test_dropout_that_is_forced_on_is_off_with_a_warning(keras, capsys):
    x = keras.Input([3])
    keras.Model(x, keras.layers.Dropout(0.5, name="always")(x, training=True)).save("model.keras")
    assert_close(grafted("model.keras", None, x=X), X)
    assert "calls always with training=True" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["sequential.h5", "functional.h5", "functional.keras"])
def test_the_files_of_keras_2_predict_as_in_keras_2(name):
    with np.load(KERAS_2 / f"{Path(name).stem}.npz") as arrays:
        inputs = dict(arrays)
    expected = inputs.pop("expected")
    assert_close(grafted(KERAS_2 / name, None, **inputs), expected)


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_code_in_a_file_is_not_run_and_the_advice_gives_a_graft(keras, name):
    def double(x):  # Keras saves the code of a lambda, and only the name of any other function.
        __import__("pathlib").Path("ran").touch()
        return 2 * x

    double.__name__ = "<lambda>"
    marking = keras.layers.Lambda(double, output_shape=(3,), name="double")
    keras.Sequential([keras.Input([3]), marking]).save(name)
    Path("ran").unlink(missing_ok=True)
    with pytest.raises(UserError, match="Lambda layer double, and loading that would run code") as refusal:
        grafted(name, None, x=X)
    assert not Path("ran").exists()
    exec("\n".join(line.strip() for line in str(refusal.value).splitlines()[1:]), {})
    assert_close(grafted("model-exported", None, x=X), 2 * X)


def test_what_cannot_be_loaded_is_explained(keras):
    class Doubling(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    keras.Sequential([keras.Input([3]), Doubling()]).save("own.keras")
    model = convolutional(keras)
    model.save_weights("only.weights.h5")
    for suffix in "keras", "h5":
        model.save(f"model.{suffix}")
        Path(f"cut.{suffix}").write_bytes(Path(f"model.{suffix}").read_bytes()[:3000])
    Path("page.h5").write_text("<html>Not found</html>")
    for name, message in {
        "own.keras": "Doubling.*export it in Python",
        "only.weights.h5": "holds no model: at most weights",
        "cut.keras": "damaged|cut short",
        "cut.h5": "is damaged",
        "page.h5": "is damaged, or is not a Keras model",
        "absent.keras": "does not exist",
    }.items():
        with pytest.raises(UserError, match=message):
            grafted(name, None, x=X)


def test_a_model_that_starts_from_text_is_grafted_after_its_vectorizer(keras, capsys):
    vectorizer = keras.layers.TextVectorization(vocabulary=list("abcdef"), output_sequence_length=4, name="ids")
    rest = [keras.layers.Embedding(8, 3), keras.layers.GlobalMaxPooling1D()]
    keras.Sequential([keras.Input([1], dtype=tf.string.name), vectorizer, *rest]).save("model.keras")
    assert_close(printed_graft(describe("model.keras"), ids=IDS), rest[1](rest[0](IDS)))
    assert "begins after ids" in capsys.readouterr().err


def test_a_layer_that_keras_computes_in_a_function_has_its_type_and_shape(keras):
    pool = keras.layers.GlobalAveragePooling2D(name="pool", dtype="mixed_float16")
    keras.Sequential([keras.Input([8, 8, 2]), pool, keras.layers.Dense(2)]).save("model.keras")
    assert re.search(r"pool +float16 \[\?, 2\]", describe("model.keras"))
