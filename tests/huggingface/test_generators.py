"""Holds each family that writes text to what transformers gave for a tiny random model of it.

oracle/make_tiny_generators.py made the models and the recordings.
"""

import json

import numpy as np
import pytest

from expframe.config.decode import Decoding
from expframe.core import tf
from expframe.huggingface.description import GeneratorDescription
from expframe.huggingface.model_files import ModelFiles
from tests.huggingface.comparison import TOLERANCE, assert_close, recorded
from tests.huggingface.generating import assert_generates_alike, translating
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
        assert_generates_alike(*parts, "translator", expected, INPUTS["max_length"], TOLERANCE)
        assert_same_gradients(*parts, "translator", family)
