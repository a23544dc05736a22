"""Runs an encoder on a padded batch, and gives its results in the form in which oracle/reference.py records them."""

import json
from contextlib import contextmanager

import numpy as np

from expframe.config.overrides import assignment
from tests.support import built, write_experiment, write_lines

TOLERANCE = 1e-4


@contextmanager
def encoding(path, inputs, *overrides):
    """The model at `path` in a session, and a feed with all `inputs` in one batch. They are texts, or pairs of them."""
    names = ["text"] if isinstance(inputs[0], str) else ["text", "other"]
    examples = [[example] if isinstance(example, str) else example for example in inputs]
    write_lines("dev.jsonl", (json.dumps(dict(zip(names, example, strict=True))) for example in examples))
    write_lines("train.jsonl", [json.dumps(dict.fromkeys(names, "gnu hen gnu"))])
    tokenizer = {"pretrained": "${model.encoder.path}", "pair": "other" if "other" in names else None}
    write_experiment(
        "encoding",
        data={
            "fields": {name: {"tokenizer": tokenizer} if name == "text" else {} for name in names},
            "train": {"path": "train.jsonl"},
            "dev": {"path": "dev.jsonl"},
        },
        model={
            "encoder": {"_target_": "expframe.components.PretrainedEncoder", "inputs": {"ids": "data.text"}},
            "head": {"_target_": "tests.plugins.Pull", "inputs": {"x": "encoder"}},
        },
    )
    arguments = ["+experiment=encoding", assignment("model.encoder.path", str(path)), *overrides]
    with built(arguments) as (model, session, batch):
        yield model, session, model.feed(batch) | {model.step: 0}


def encode(path, inputs):
    """`ids` and `output` have a row for each token, one example after another. The others have one an example."""
    with encoding(path, inputs) as (model, session, feed):
        ids, outputs = model.inputs["text"], model.evaluation.outputs["encoder"]
        fetches = {name: output.values for name, output in outputs.items() if name != "words"}
        results = session.run(fetches | {"ids": ids.values, "lengths": ids.lengths, "mask": ids.mask}, feed)
    mask = results.pop("mask")
    return results | {name: results[name][mask] for name in ("ids", "output")}


def recorded(file, prefix):
    """The arrays of an .npz file whose names begin with `prefix/`, by the rest of their names."""
    with np.load(file) as arrays:
        return {name.partition("/")[2]: arrays[name] for name in arrays if name.startswith(f"{prefix}/")}


def assert_close(actual, expected, tolerance=TOLERANCE, name=""):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=name, strict=True)


def assert_same_encoding(actual, expected):
    for name in ("lengths", "ids"):
        np.testing.assert_array_equal(actual[name], expected[name], name)
    starts = np.cumsum(expected["lengths"]) - expected["lengths"]
    assert_close(actual["first"], expected["output"][starts], name="first")
    for name in expected.keys() & {"output", "pooled"}:
        assert_close(actual[name], expected[name], name=name)
