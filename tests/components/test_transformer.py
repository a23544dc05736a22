import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.graph.variables import fill_all
from expframe.layers.gradients import with_gradient
from expframe.layers.transformer import standardise
from tests.support import built, changed, checkpoint

ENCODER = ("model.encoder._target_=expframe.components.TransformerEncoder", "model.encoder.layers=2")


def test_the_hand_written_gradient_of_normalisation_equals_the_plain_one():
    values, weights = np.random.default_rng(0).normal(3, 2, (2, 4, 3, 5)).astype(np.float32)
    with tf.Graph().as_default(), v1.Session() as session:
        x = tf.constant(values)
        mean, variance = tf.nn.moments(x, [2], keepdims=True)
        results = (x - mean) / tf.sqrt(variance + 1e-5), with_gradient(standardise)(x)
        plain, fast = session.run([[it, *tf.gradients(it * weights, x)] for it in results])
    np.testing.assert_allclose(fast, plain, atol=1e-5)


def test_the_encoder_follows_its_equations_for_each_sentence_whatever_its_padding(project):
    with built([*project.SEQ2SEQ, *ENCODER, "model.encoder.heads=2"]) as (model, session, batch):
        random = np.random.default_rng(0)
        fill_all(session, ((it, [random.normal(0, 0.5, it.spec.shape)]) for it in model.variables.values()))
        weights = {
            name.partition("/")[2]: it.read(session) for name, it in model.variables.items() if "tar" not in name
        }
        outputs = session.run(model.evaluation.outputs["encoder"]["output"].values, model.feed(batch))

    def affine(name, x):
        return x @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[f"{name}/gain"] + weights[f"{name}/bias"]

    for ids, length, output in zip(*batch["source"], outputs, strict=True):
        angles = np.arange(length)[:, None] / 10_000 ** (np.arange(0, 8, 2) / 8)
        x = norm("input/norm", affine("input/projection", weights["table"][ids[:length]]))
        x = x + np.stack([np.sin(angles), np.cos(angles)], 2).reshape(length, 8)
        for layer in ("layer0", "layer1"):
            name = f"{layer}/self_attention"
            parts = np.split(affine(f"{name}/query_key_value", norm(f"{name}/norm", x)), 6, axis=1)
            scores = [np.exp(parts[head] @ parts[2 + head].T / 2) for head in (0, 1)]
            heads = [it / it.sum(1, keepdims=True) @ values for it, values in zip(scores, parts[4:], strict=True)]
            x = x + affine(f"{name}/output", np.hstack(heads))
            name = f"{layer}/feed_forward"
            x = x + affine(f"{name}/output", np.maximum(affine(f"{name}/inner", norm(f"{name}/norm", x)), 0))
        np.testing.assert_allclose(output[:length], norm("norm", x), atol=1e-4)
        assert not output[length:].any()


def test_heads_must_divide_the_units(project):
    with pytest.raises(UserError, match="8 is none of 3"):
        project.train(*ENCODER, "model.encoder.heads=3")


def test_a_shared_table_with_dropout_and_accumulated_batches_resumes_exactly(project):
    settings = [
        *("+experiment=multi30k_transformer", "data.root=.", "data.test=null", "metrics=null", "train.monitor=loss"),
        *(f"data.{split}={{source: {split}.src, target: {split}.tgt}}" for split in ("train", "dev")),
        *(f"model.{part}.{size}" for part in ("encoder", "decoder") for size in ("units=8", "layers=1")),
        *("model.source_embedding.dim=8", "train.batch_tokens=40", "train.accumulate=2", "logging.samples=0"),
    ]
    whole = expframe.train([*settings, "train.steps=6", "run_dir=whole"])
    expframe.train([*settings, "train.steps=3"])
    assert not changed(checkpoint(whole), checkpoint(expframe.train([*settings, "train.steps=6"])))
