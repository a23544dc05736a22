"""A model that cannot be loaded gets a message that names the cause, and nothing is written."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import expframe
from expframe import UserError
from expframe.huggingface.description import EncoderDescription
from expframe.huggingface.model_files import ModelFiles
from tests.huggingface.support import CLASSIFY, copy_model, write_corpus
from tests.support import TINY_MODELS

QUERY = "encoder.layer.1.attention.self.query.weight"


def assert_refused(message, *overrides):
    write_corpus()
    with pytest.raises(UserError, match=message):
        # Frozen, as the backward pass would take most of the time, and weights are checked after it is built.
        expframe.train([*CLASSIFY, "model.encoder.path=model", "model.encoder.freeze=true", *overrides])
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("family", "config", "message"),
    [
        ("bert", {"model_type": "deberta-v2"}, "is a model of type deberta-v2. .* bert, distilbert"),
        ("bert", {"model_type": None}, "is of no known type"),
        ("bert", {"model_type": ["bert"]}, "config.json of model cannot be used"),
        ("bert", {"auto_map": {"AutoModel": "own.Model"}}, "needs Python code of its own"),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type is relative_key"),
        ("mpnet", {"relative_attention_num_buckets": 64}, "is 64, and only 32 can be loaded"),
        ("bert", {"is_decoder": True}, "it sets is_decoder"),
        ("bert", {"hidden_act": "mish"}, "activation must be .* not 'mish'"),
        ("bert", {"num_hidden_layers": 10**9}, "more than 1,000 layers"),
        ("bert", {"num_attention_heads": 3}, "3 heads do not divide a width of 16"),
        ("bert", {"hidden_size": "wide"}, "width must be a whole number"),
        ("modernbert", {"rope_scaling": {"rope_type": "yarn"}}, "rotary positions are scaled"),
    ],
)
def test_a_config_that_would_compute_something_else(family, config, message):
    copy_model(family, **config)
    with pytest.raises(UserError, match=message):
        EncoderDescription.of(ModelFiles("model"))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ({"type": "own.Projection", "path": "3"}, "modules Transformer, Pooling, Normalize, Projection"),
        ({"type": "models.Dense", "path": "../elsewhere"}, "refers to ../elsewhere/config.json, which is outside"),
        ({"type": "models.Dense", "path": "3_Dense"}, "has no 3_Dense/config.json"),
        ({"path": "3"}, "modules.json of model cannot be used: it lacks 'type'"),
    ],
)
def test_a_sentence_module_that_cannot_be_followed(module, message):
    path = copy_model() / "modules.json"
    path.write_text(json.dumps([*json.loads(path.read_bytes()), module]))
    with pytest.raises(UserError, match=message):
        EncoderDescription.of(ModelFiles("model"))


def test_an_unknown_architecture_is_refused_by_its_key():
    copy_model(model_type="gpt2")
    assert_refused("model.encoder: model is a model of type gpt2")


def test_pickled_weights_are_never_opened():
    (copy_model() / "model.safetensors").rename("model/pytorch_model.bin")
    assert_refused("model.encoder.path: .* has no model.safetensors. A pytorch_model.bin is a pickle")


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (None, f"lacks the tensor {QUERY}"),
        (np.zeros((16, 16), np.int8), f"{QUERY} of .* is I8. If the model is quantized"),
        (np.zeros((16, 8), np.float32), "config does not fit its weights: encoder/layer1/attention/query/kernel is"),
    ],
)
def test_a_tensor_that_is_missing_or_does_not_fit(tensor, message):
    path = copy_model() / "model.safetensors"
    tensors = load_file(path) | {QUERY: tensor}
    save_file({name: values for name, values in tensors.items() if values is not None}, path)
    assert_refused(message)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.safetensors", "model.safetensors of .* is damaged"),
        ("tokenizer.json", "tokenizer: tokenizer.json of model cannot be used"),
        ("config.json", "config.json of model cannot be used: it is not valid JSON"),
    ],
)
def test_a_file_that_was_cut_short(name, message):
    path = copy_model() / name
    path.write_bytes(path.read_bytes()[:-20])
    assert_refused(message)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.encoder.path=bert-base-uncased", "is no folder. .* as in hf:"),
        ("model.encoder.path=./modle", "modle does not exist. Did you mean model"),
        ("model.encoder.path=model/config.json", "is no folder"),
        (
            "data.fields.text.tokenizer=whitespace",
            "own tokenizer. Set data.fields.text.tokenizer.pretrained=/.*/model$",
        ),
        ("data.fields.text.tokenizer.pair=other", "Declare it: 'data.fields.other={}'"),
        (f"data.fields.text.tokenizer.pretrained={TINY_MODELS}/roberta", "needs the ids of its own tokenizer"),
        ("data.fields.text.tokenizer=pretrained", "name the tokenizer's model"),
        ("data.fields.text.tokenizer.max_length=65", "max_length is 65, and model takes 3 to 64 tokens"),
        ("data.fields.text.tokenizer.pair=label", "also reads a text field label"),
        ("data.fields.text.vocab.max_size=9", "vocab.max_size would have no effect"),
        ("data.fields.label.tokenizer={pretrained: model}", "a pretrained tokenizer is for a text"),
        ("model.pre_classifier.inputs.x=encoder.pooled", "wire `x` to the output `first`"),
    ],
)
def test_a_mistaken_setting(override, message):
    copy_model()
    assert_refused(message, override)


@pytest.mark.parametrize("library", ["tokenizers", "safetensors"])
def test_a_missing_library_names_the_extra(library, monkeypatch):
    copy_model()
    monkeypatch.setitem(sys.modules, library, None)
    assert_refused(r"pip install 'expframe\[hub\]'")
