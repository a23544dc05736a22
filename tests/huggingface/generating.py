"""Runs a model that writes text, and gives its results in the form that oracle/generator_reference.py records."""

import json
from contextlib import contextmanager

import numpy as np

from expframe.config.decode import DecodeConfig
from expframe.config.overrides import assignment
from expframe.core import tf
from expframe.data.fields import FieldBatch
from expframe.data.fields.tokens import without_padding
from tests.huggingface.comparison import assert_close
from tests.support import built, write_lines


@contextmanager
def translating(path, pairs, *overrides):
    """The model at `path` in a session, and a batch of all the pairs."""
    write_lines("dev.jsonl", (json.dumps({"source": source, "target": target}) for source, target in pairs))
    write_lines("train.jsonl", [json.dumps({"source": "gnu hen gnu", "target": "ung neh ung"})])
    files = "data.train={path: train.jsonl}", "data.dev={path: dev.jsonl}", "data.fields.source.prefix=''"
    with built(["+experiment=seq2seq_hf", *files, assignment("model.translator.path", str(path)), *overrides]) as parts:
        yield parts


@contextmanager
def language_modelling(path, pairs, *overrides):
    """The model at `path` in a session; a batch of the targets, each with its end token; and one of the sources."""
    write_lines("train.txt", ["gnu hen gnu"])
    write_lines("dev.jsonl", (json.dumps({"text": text}) for texts in zip(*pairs, strict=True) for text in texts))
    files = "data.train.path=train.txt", "data.dev.path=dev.jsonl", "data.fields.text.window=8"
    settings = "+experiment=language_model", "architecture=gpt2", assignment("model.language_model.path", str(path))
    with built([*settings, *files, *overrides]) as (model, session, batch):
        ids, lengths = batch["text"]
        ids, count = np.pad(ids, [(0, 0), (0, 1)]), len(pairs)
        ids[np.arange(len(ids)), lengths] = model.fields["text"].line_start
        targets = FieldBatch(ids[count:, : lengths[count:].max() + 1], lengths[count:] + 1)
        yield (
            model,
            session,
            {"text": targets},
            {"text": FieldBatch(ids[:count, : lengths[:count].max()], lengths[:count])},
        )


def log_softmax(logits):
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


def assert_generates_alike(model, session, batch, prompts=None, *, expected, max_length, tolerance):
    """The ids, the logits under teacher forcing, and the texts of greedy search."""
    (head,) = model.config.model
    feed, answer = model.feed(batch), model.answer_field(head)
    loss = model.evaluation.outputs[head]["output"]
    (logits,) = (
        op.inputs[0] for op in session.graph.get_operations() if op.type == "SparseSoftmaxCrossEntropyWithLogits"
    )
    labels = tf.identity(logits.consumers()[0].inputs[1])
    logits, labels, total = session.run([logits, labels, loss.total], feed)
    np.testing.assert_array_equal(labels, expected["forced/labels"])
    if "source" in batch:
        np.testing.assert_array_equal(np.concatenate(without_padding(batch["source"])), expected["forced/source"])
    assert_close(logits, expected["forced/logits"], tolerance)
    chosen = log_softmax(expected["forced/logits"])[np.arange(len(labels)), labels]
    np.testing.assert_allclose(total, -chosen.sum(), rtol=1e-5)
    found = model.build("predict", DecodeConfig(beam_size=1, max_length=max_length)).outputs[head]["output"]
    texts = answer.decode(FieldBatch(*session.run([found.values, found.lengths], model.feed(prompts or batch))))
    assert texts == expected["greedy/texts"].tolist()
    return np.abs(logits - expected["forced/logits"]).max()
