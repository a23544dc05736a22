"""Holds each family that writes text to what transformers gave for a tiny random model of it.

oracle/make_tiny_generators.py made the models and the recordings.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from expframe.config.decode import DecodeConfig, Decoding
from expframe.core import UserError, tf
from expframe.huggingface.description import GeneratorDescription
from expframe.huggingface.model_files import ModelFiles
from expframe.huggingface.tokenizer import ModelTokenizer
from expframe.vectors.formats.huggingface import token_words
from tests.huggingface.comparison import TOLERANCE, assert_close, recorded
from tests.huggingface.generating import assert_generates_alike, language_modelling, translating
from tests.huggingface.support import copy_model, edit_json
from tests.support import TINY_MODELS

EXPECTED = TINY_MODELS / "expected"
INPUTS = json.loads((EXPECTED / "translations.json").read_bytes())


def assert_same_gradients(model, session, batch, head, family):
    description = GeneratorDescription.of(ModelFiles(str(TINY_MODELS / family)))
    expected = recorded(EXPECTED / f"{family}.npz", "gradient")
    expected = {name.removeprefix(description.family.prefix): gradient for name, gradient in expected.items()}
    trained = [variable for variable in model.variables.values() if variable.spec.trainable]
    names = [variable.spec.local_name for variable in trained]
    sinusoids = {name for name in expected if family == "marian" and "embed_positions" in name}
    assert set(map(description.tensor_name, names)) == expected.keys() - sinusoids
    total = model.build("train", Decoding()).outputs[head]["output"].total
    gradients = map(tf.convert_to_tensor, tf.gradients(total, [variable.shards[0].variable for variable in trained]))
    for name, ours in zip(names, session.run(list(gradients), model.feed(batch) | {model.step: 0}), strict=True):
        theirs = expected[description.tensor_name(name)]
        scale = max(1, np.abs(theirs).max())
        assert_close(ours.T if description.is_transposed(name) else ours, theirs, TOLERANCE * scale, name)


@pytest.mark.parametrize("family", ["t5", "flan-t5", "bart", "marian"])
def test_a_translator_has_the_logits_greedy_texts_and_gradients_of_transformers(family):
    settings = "model.translator.dropout=0", "model.translator.label_smoothing=0"
    with translating(TINY_MODELS / family, INPUTS["pairs"], *settings) as parts:
        expected = dict(np.load(EXPECTED / f"{family}.npz"))
        assert_generates_alike(*parts, expected=expected, max_length=INPUTS["max_length"], tolerance=TOLERANCE)
        assert_same_gradients(*parts, "translator", family)


def test_gpt2_has_the_logits_continuations_and_gradients_of_transformers():
    with language_modelling(TINY_MODELS / "gpt2", INPUTS["pairs"], "model.language_model.dropout=0") as parts:
        expected = dict(np.load(EXPECTED / "gpt2.npz"))
        assert_generates_alike(*parts, expected=expected, max_length=INPUTS["max_length"], tolerance=TOLERANCE)
        assert_same_gradients(*parts[:3], "language_model", "gpt2")


def generation_of(folder):
    return GeneratorDescription.of(ModelFiles(str(folder))).generation


def test_generation_settings_become_defaults_that_count_only_the_text_and_decode_overrides_them():
    generation = generation_of(TINY_MODELS / "bart")
    assert (generation.start, generation.end) == ((2, 0), 2)
    own = {"beam_size": 3, "length_penalty": 2.0, "min_length": 4, "max_length": 11, "no_repeat_ngram_size": 2}
    assert DecodeConfig().resolve(generation.defaults) == Decoding(**own)
    given = {"beam_size": 1, "no_repeat_ngram_size": 0}
    assert DecodeConfig(**given).resolve(generation.defaults) == Decoding(**own | given)


@pytest.mark.parametrize(
    "decode", [{}, {"beam_size": 1, "min_length": 0}, {"top_p": 0.9, "max_length": 30, "length_penalty": 1.0}], ids=str
)
def test_the_generation_config_that_is_exported_reads_back_as_the_same_settings(decode):
    folder, original = copy_model("bart"), generation_of(TINY_MODELS / "bart")
    (folder / "generation_config.json").write_text(json.dumps(original.as_config(DecodeConfig(**decode))))
    again, expected = generation_of(folder), DecodeConfig(**decode).resolve(original.defaults)
    assert again.start == original.start
    assert DecodeConfig().resolve(again.defaults) == (replace(expected, beam_size=1) if expected.sample else expected)


def test_a_models_sampling_yields_to_a_beam_size_and_to_a_temperature_of_zero():
    edit_json((settings := copy_model("t5") / "generation_config.json"), do_sample=True)
    defaults = generation_of("model").defaults
    assert [DecodeConfig(beam_size=size).resolve(defaults).sample for size in (None, 1, 2)] == [True, False, False]
    edit_json(settings, temperature=0.0)
    assert not DecodeConfig().resolve(generation_of("model").defaults).sample


def test_an_older_model_has_its_generation_settings_in_its_config_and_those_that_cannot_be_followed_are_named():
    folder = copy_model("t5", num_beams=5, repetition_penalty=1.2, bad_words_ids=[[7], [8, 9]])
    (folder / "generation_config.json").unlink()
    description = GeneratorDescription.of(ModelFiles(str(folder)))
    assert (description.generation.defaults, description.generation.never) == ({"beam_size": 5}, (7,))
    assert "not used: repetition_penalty, bad_words_ids of several tokens" in str(description)


@pytest.mark.parametrize(
    ("family", "file", "changes", "message"),
    [
        ("bert", "config.json", {}, "of type bert. The models that write text that can be loaded are of these: t5"),
        ("t5", "config.json", {"relative_attention_max_distance": 8}, "32 buckets do not suit distances up to 8"),
        ("t5", "config.json", {"num_layers": 10**9}, "more than 1,000 layers"),
        ("t5", "generation_config.json", {"eos_token_id": 999}, "names the token 999"),
        ("t5", "generation_config.json", {"num_beams": 0}, "generation_config.json of model: beam_size must be"),
        ("marian", "config.json", {"share_encoder_decoder_embeddings": False}, "separate vocabularies"),
        ("marian", "vocab.json", {"▁new": 999}, "its ids have gaps"),
        ("flan-t5", "config.json", {"scale_decoder_outputs": True}, "lm_head.weight of model differs from shared"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(family, file, changes, message):
    edit_json(copy_model(family) / file, **changes)
    with pytest.raises(UserError, match=message):
        GeneratorDescription.of(files := ModelFiles("model")).open_tensors(files)


def test_a_mask_token_that_has_no_row_is_read_as_plain_text():
    rows = json.loads((TINY_MODELS / "bart" / "config.json").read_bytes())["vocab_size"] - 1
    tokenizer = ModelTokenizer.load(str(copy_model("bart", vocab_size=rows)), None, lowercase=False)
    assert len(tokenizer.tokens) == rows
    assert tokenizer.decode(tokenizer.split(["ant <mask>"])[0]) == "ant <mask>"
    assert len(token_words("model", json.loads(Path("model/tokenizer.json").read_bytes()), rows)) == rows
