"""Models that other people saved with TensorFlow 0.x and 1.x."""

import numpy as np
import pytest
import yaml

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.graft.inspection import describe
from tests.graft.support import GraftScope, grafted, random, train
from tests.support import changed, checkpoint

IMAGES = random(5, 32, 32, 3)
TEXT = {
    "inputs": np.random.default_rng(0).integers(4, 30, (5, 6), np.int32),
    "source_sequence_length": np.array([6, 3, 1, 4, 6], np.int32),
}
CIFAR = "cnn_cifar_dotnet/model.ckpt", {"Input": IMAGES}
# By path: the prefix of a plain import, the inputs, the output, and the constants.
MODELS = {
    "cnn_cifar_dotnet": (*CIFAR, "add_1", {}),
    "cnn_cifar_dotnet/frozen_model.pb": (None, CIFAR[1], "Output", {}),
    "savedmodel_cifar_dotnet": (None, CIFAR[1], "add_1", {}),
    "seq2seq_lstm_attention": ("seq2seq_lstm_attention/trained_model.ckpt", TEXT, "rnn/transpose_1", {}),
    "batchnorm_traffic": (
        "batchnorm_traffic/model.ckpt",
        {"x_input": IMAGES},
        "full_connect_3/add",
        {"phase_train": False},
    ),
    "abs_path_softmax_mnist": ("abs_path_softmax_mnist/model.ckpt", {"Placeholder": random(5, 784)}, "add", {}),
    "v1_format_srcnn": ("v1_format_srcnn/SRCNN.model-2550000", {"images": random(5, 33, 33, 1)}, "add_2", {}),
    "v1_sharded_half_plus_two": ("v1_sharded_half_plus_two/export-00000-of-00001", {"x": random(5, 1)}, "y", {}),
    "frozen_kws_lstm/Basic_LSTM_S.pb": (None, {"Reshape": random(5, 490)}, "labels_softmax", {}),
}


@pytest.fixture
def models(real_data):
    return real_data / "checkpoints"


def plainly_imported(models, path, weights):
    """The output for one example at a time, and some weights, by TensorFlow's own means."""
    prefix, inputs, output, constants = MODELS[path]
    with tf.Graph().as_default() as graph, v1.Session() as session:
        if prefix:
            meta = v1.MetaGraphDef.FromString((models / f"{prefix.removesuffix('-00000-of-00001')}.meta").read_bytes())
            meta.meta_info_def.tensorflow_version = "1.0"
            v1.train.import_meta_graph(meta, clear_devices=True).restore(session, str(models / prefix))
        elif (models / path).is_dir():
            v1.saved_model.load(session, ["serve"], str(models / path))
        else:
            tf.import_graph_def(v1.GraphDef.FromString((models / path).read_bytes()), name="")
        fixed = {f"{name}:0": value for name, value in constants.items()}
        fixed |= {op.outputs[0]: 1.0 for op in graph.get_operations() if op.name.endswith("/keep_prob")}
        feeds = ({f"{name}:0": array[row : row + 1] for name, array in inputs.items()} for row in range(5))
        outputs = np.concatenate([session.run(f"{output}:0", fixed | feed) for feed in feeds])
        return outputs, session.run({name: f"{name}:0" for name in weights})


@pytest.mark.parametrize("path", MODELS)
def test_a_graft_equals_a_plain_import_and_a_head_learns_on_it(models, path):
    _, inputs, output, constants = MODELS[path]
    fixed = yaml.dump(constants, default_flow_style=True).strip()
    graft = f"path: '{models / path}', output_tensors: {{y: {output}}}, constants: {fixed}"
    pooled = ["model.flat={_target_: expframe.components.Pool, inputs: {x: base}}"] if inputs is TEXT else []
    run = train(inputs, graft, "optimizer.lr=1e-5", "train.batch_size=5", "train.eval_every=1", *pooled)
    losses = [record["loss"] for record in run.history if record["split"] == "dev"]
    assert losses[-1] < losses[0]

    kept = {name.removeprefix("base/"): value for name, value in checkpoint(run).items() if name.startswith("base/")}
    expected, weights = plainly_imported(models, path, kept)
    assert kept
    assert not changed(kept, weights)
    actual = grafted(models / path, output, {"constants": constants}, **inputs)
    assert np.allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
    model, examples = (
        expframe.load(run.path),
        [{name: array[row] for name, array in inputs.items()} for row in range(5)],
    )
    assert model.predict(examples) == model.predict(examples)


@pytest.mark.parametrize("path", MODELS)
def test_the_config_that_inspect_prints_can_be_built(models, path):
    text = describe(str(models / path))
    settings = yaml.safe_load(text[text.index("  base:") :])["base"]
    examples = {
        "Reshape_1": random(5, 49, 10),
        "targets": TEXT["inputs"],
        "target_sequence_length": np.full(5, 6, np.int32),
    }
    ports = {
        port: (examples | MODELS[path][1])[tensor.removesuffix(":0")]
        for port, tensor in settings["input_tensors"].items()
    }
    settings = {key: value for key, value in settings.items() if key not in ("_target_", "inputs", "freeze")}
    assert len(grafted(settings.pop("path"), None, settings, **ports)) == 5


def test_the_checkpoint_with_an_empty_prefix_can_be_named(models):
    assert grafted(models / "abs_path_softmax_mnist/.meta", "add", Placeholder=random(5, 784)).shape == (5, 10)


def test_missing_weights_and_a_missing_graph_are_reported(models):
    unet = {"input_tensors": {"x": "placeholders/data"}, "constants": {"placeholders/training": False}}
    with pytest.raises(UserError, match=r"weights of .* are missing"):
        grafted(models / "no_data_fusedbn_unet", "Softmax", unet, x=random(1, 128, 128, 1))
    text = describe(str(models / "no_data_fusedbn_unet"))
    assert all(part in text for part in ("placeholders/data:0", "placeholders/training:0", "Softmax:0", "are missing"))
    with pytest.raises(UserError, match=r"no graph.*init\.checkpoint"):
        grafted(models / "no_meta_mnist", x=random(5, 784))
    assert "regression/W  float32 [784, 10]" in describe(str(models / "no_meta_mnist"))


def test_gradients_through_two_grafts_of_a_real_lstm_match_finite_differences(models):
    scope = GraftScope()
    first, second = (
        scope.graft(models / "seq2seq_lstm_attention", "rnn/transpose_1", prefix, **TEXT) for prefix in "ab"
    )
    with scope.graph.as_default():
        scope.check_gradients(first.with_values(first.values[:, -1] - 2 * second.values[:, 0]))
    assert len(scope.trainable) == 2 * 5
