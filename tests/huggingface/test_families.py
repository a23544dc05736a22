"""Holds each family to what transformers, peft and sentence-transformers gave for a tiny random model of it.

The scripts in oracle/ made the models and the recordings.
"""

import json
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from expframe.config.decode import DecodeConfig
from expframe.core import tf
from expframe.graph.variables import fill_all
from expframe.huggingface.architecture import FAMILIES
from expframe.huggingface.description import EncoderDescription
from expframe.huggingface.model_files import ModelFiles
from tests.huggingface.comparison import TOLERANCE, assert_close, assert_same_encoding, encode, encoding, recorded
from tests.support import TINY_MODELS, write_lines

EXPECTED = TINY_MODELS / "expected"
INPUTS = json.loads((EXPECTED / "inputs.json").read_bytes())
TEXTS = INPUTS["texts"]

each_family = pytest.mark.parametrize("family", FAMILIES)


def expected(family, prefix):
    return recorded(EXPECTED / f"{family}.npz", prefix)


def copy_of(family):
    return shutil.copytree(TINY_MODELS / family, Path("model").absolute())


def by_torch_name(family, model):
    """The encoder's variables, by their names in transformers or peft."""
    description = EncoderDescription.of(ModelFiles(str(TINY_MODELS / family)))

    def name(variable):
        matrix, _, factor = variable.partition("/lora_")
        module = description.tensor_name(matrix)
        return module.replace(".weight", f".lora_{factor.upper()}") if factor else module

    return {name(variable.spec.local_name): variable for variable in model.variables_of("encoder")}


def transposed(variable, array):
    """Between our layout and PyTorch's, in which a kernel is [outputs, inputs]."""
    return array if variable.spec.is_table else array.T


def assert_same_gradients(model, session, feed, variables, gradients):
    """Of the sum that record_tiny_models.py describes, on the training path. The first token is read from `first`."""
    outputs, mask = model.build("train", DecodeConfig()).outputs["encoder"], model.inputs["text"].mask
    mask, width = session.run(mask, feed), outputs["output"].width
    upstream = np.zeros((*mask.shape, width), np.float32)
    upstream[mask] = np.cos(np.arange(mask.sum() * width)).reshape(-1, width)
    total = tf.reduce_sum(outputs["first"].values * upstream[:, 0])
    total += tf.reduce_sum(outputs["output"].values[:, 1:] * upstream[:, 1:])
    ours = tf.gradients(total, [variables[name].shards[0].variable for name in gradients])
    for name, gradient in zip(gradients, session.run(list(map(tf.convert_to_tensor, ours)), feed), strict=True):
        # Gradients reach 200, so the tolerance is relative to each tensor's largest.
        scale = max(1, np.abs(gradients[name]).max())
        assert_close(transposed(variables[name], gradient), gradients[name], TOLERANCE * scale, name)


@each_family
@pytest.mark.parametrize("kind", ["texts", "pairs"])
def test_a_padded_batch_has_the_ids_and_vectors_of_transformers(family, kind):
    assert_same_encoding(encode(TINY_MODELS / family, INPUTS[kind]), expected(family, kind))


@each_family
def test_every_variable_has_the_gradient_that_torch_gives_it(family):
    with encoding(TINY_MODELS / family, TEXTS, "model.encoder.dropout=0") as (model, session, feed):
        variables, gradients = by_torch_name(family, model), expected(family, "gradient")
        assert variables.keys() == gradients.keys()
        assert_same_gradients(model, session, feed, variables, gradients)


@pytest.mark.parametrize(
    "family",
    [pytest.param(name, marks=() if name in ("bert", "modernbert") else pytest.mark.slow) for name in FAMILIES],
)
def test_lora_has_the_adapters_outputs_and_gradients_of_peft(family):
    settings = "model.encoder.dropout=0", "model.encoder.lora={rank: 2, alpha: 3}"
    with encoding(TINY_MODELS / family, TEXTS, *settings) as (model, session, feed):
        variables, adapters = by_torch_name(family, model), expected(family, "lora")
        assert {name for name in variables if name.endswith(("lora_A", "lora_B"))} == adapters.keys()
        fill_all(session, ((variables[name], [factor.T]) for name, factor in adapters.items()))
        first = session.run(model.evaluation.outputs["encoder"]["first"].values, feed)
        assert_close(first, expected(family, "adapted")["first"])
        assert_same_gradients(model, session, feed, variables, expected(family, "lora_gradient"))


@pytest.mark.parametrize("modules", sorted(folder.name for folder in (TINY_MODELS / "poolings").iterdir()))
def test_the_sentence_vector_is_that_of_sentence_transformers(modules):
    folder = shutil.copytree(TINY_MODELS / "poolings" / modules, copy_of("bert"), dirs_exist_ok=True)
    assert_close(encode(folder, TEXTS)["pooled"], expected("poolings", modules)["pooled"])


def in_shards(folder):
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    shards = {name: f"model-0000{place % 3 + 1}-of-00003.safetensors" for place, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file({name: tensor for name, tensor in tensors.items() if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}))


def with_gamma_and_beta(folder):
    """As bert-base-uncased is stored: with a prefix, and with the names that its norms had in TensorFlow."""
    tensors = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(tensors | {"bert.embeddings.position_ids": np.arange(64)[None]}, folder / "model.safetensors")


def with_only_a_word_list(folder):
    vocab = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    (folder / "tokenizer.json").unlink()
    write_lines(folder / "vocab.txt", sorted(vocab, key=vocab.get))


def with_the_config_of_transformers_4(folder):
    config = json.loads((folder / "config.json").read_bytes())
    del config["layer_types"], config["rope_parameters"]
    config |= {"global_attn_every_n_layers": 3, "global_rope_theta": 1000.0, "local_rope_theta": 50.0}
    (folder / "config.json").write_text(json.dumps(config | {"position_embedding_type": "absolute"}))


@pytest.mark.parametrize(
    ("family", "rewrite"),
    [
        ("roberta", in_shards),
        ("bert", with_gamma_and_beta),
        ("distilbert", with_only_a_word_list),
        ("modernbert", with_the_config_of_transformers_4),
    ],
)
def test_a_model_that_is_stored_in_another_way_gives_the_same(family, rewrite):
    rewrite(folder := copy_of(family))
    assert_same_encoding(encode(folder, TEXTS), expected(family, "texts"))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_weights_of_16_bits_become_float32_exactly(dtype):
    file = copy_of("mpnet") / "model.safetensors"
    rounded = {name: tensor.astype(dtype) for name, tensor in load_file(file).items()}
    save_file(rounded, file)
    with encoding(file.parent, TEXTS) as (model, session, _):
        for name, variable in by_torch_name("mpnet", model).items():
            assert_close(transposed(variable, variable.read(session)), rounded[name].astype(np.float32), 0, name)
