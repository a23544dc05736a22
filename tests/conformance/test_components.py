"""Every public component, through save, restore, freeze, warm start and export.

One model holds them all, but for the head of a language model, which can have no other field beside its text.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import components
from expframe.data.fields import format_value
from expframe.demo import demo_path
from tests.support import (
    TINY_MODELS,
    Project,
    changed,
    checkpoint,
    export,
    padded_ids,
    sentences,
    translate,
    write_experiment,
    write_lines,
)

# Each that takes vectors, PreClassifier apart, is fed, however indirectly, by a `Gain` that is never frozen.
CASES = {
    "Embedding": {"inputs": {"ids": "data.source"}, "dim": 8, "partitions": 2},
    "Dropout": {"inputs": {"x": "text_gain"}, "rate": 0.3},
    "RNN": {"inputs": {"x": "Dropout"}, "units": 4, "bidirectional": True, "initial_state": True, "dropout": 0.2},
    "AttentionDecoder": {
        "inputs": {"memory": "RNN", "embedding": "target_table.table", "target": "data.target"},
        "units": 4,
        "dropout": 0.2,
    },
    "TransformerEncoder": {"inputs": {"x": "Dropout"}, "units": 4, "layers": 1, "heads": 2, "inner_units": 9},
    "TransformerDecoder": {
        "inputs": {"memory": "TransformerEncoder", "embedding": "target_table.table", "target": "data.target"},
        "units": 4,
        "layers": 1,
        "heads": 2,
        "inner_units": 9,
        "relative_distance": 2,
    },
    "TextCNN": {"inputs": {"x": "Dropout"}, "widths": [2], "filters": 3},
    "Pool": {"inputs": {"x": "RNN"}},
    "Flatten": {"inputs": {"x": "grid_gain"}},
    "Graft": {
        "inputs": {"x": "number_gain"},
        "path": "model_a",
        "output_tensors": {"features": "y_pred:0"},
    },
    "PretrainedEncoder": {"inputs": {"ids": "data.pieces"}, "path": str(TINY_MODELS / "mpnet")},
    "PretrainedLanguageModel": {"inputs": {"text": "data.bytes"}, "path": str(TINY_MODELS / "gpt2")},
    "PretrainedSeq2Seq": {
        "inputs": {"source": "data.asked", "target": "data.told"},
        "path": str(TINY_MODELS / "flan-t5"),
    },
    "PreClassifier": {"inputs": {"x": "PretrainedEncoder.first"}},
    "Concat": {
        "inputs": {
            "a": "TextCNN",
            "b": "Pool",
            "c": "Flatten",
            "d": "Graft",
            "e": "PreClassifier",
            "f": "PretrainedLanguageModel.last",
        }
    },
    "Dense": {"inputs": {"x": "Concat"}, "units": 5, "activation": "tanh"},
    "Classifier": {"inputs": {"x": "Dense", "target": "data.label"}},
    "CharacterEncoder": {"inputs": {"words": "data.source"}, "dim": 3, "filters": 2},
    "CRF": {"inputs": {"x": "spelt", "target": "data.tags"}, "rank": 3},
    "Regressor": {"inputs": {"x": "Dense", "target": "data.size"}},
    "CosineSimilarity": {"inputs": {"x": "Flatten", "other": "mirror", "target": "data.size"}},
    "InBatchNegatives": {"inputs": {"x": "Flatten", "other": "mirror", "x_ids": "data.source"}},
}
NAMES = [*CASES, "LanguageModel"]
WITHOUT_VARIABLES = {"Dropout", "Pool", "Flatten", "Concat", "InBatchNegatives"}
SCORING_HEADS = ["AttentionDecoder", "TransformerDecoder", "Classifier", "CRF"]
GAINS = {"text_gain": "Embedding", "grid_gain": "data.grid", "number_gain": "data.number", "mirror": "Flatten"}
PRETRAINED = {"pieces": "mpnet", "bytes": "gpt2", "asked": "flan-t5"}
FIELDS = {
    "source": {},
    **{name: {"tokenizer": {"pretrained": str(TINY_MODELS / family)}} for name, family in PRETRAINED.items()},
    "told": {"tokenizer": {"pretrained": str(TINY_MODELS / "flan-t5")}, "answer": True},
    "grid": {"kind": "array"},
    "number": {"kind": "number"},
    "target": {"answer": True},
    "label": {"kind": "label", "answer": True},
    "tags": {"kind": "tags", "answer": True},
    "size": {"kind": "number", "answer": True},
}


def write_project():
    Project(Path.cwd())
    shutil.copytree(demo_path("demo:graft/model_a"), "model_a")
    random = np.random.default_rng(0)
    examples = (
        dict.fromkeys(["source", "told", *PRETRAINED], text)
        | {"grid": random.normal(size=(2, 2)).tolist(), "number": random.normal()}
        | {"target": translate(text), "label": text[0], "tags": text.split(), "size": len(text)}
        for text in sentences(40, 0)
    )
    write_lines("data.jsonl", map(json.dumps, examples))
    model = {name: {"_target_": f"expframe.components.{name}", **settings} for name, settings in CASES.items()}
    model |= {name: {"_target_": "plugins.Gain", "inputs": {"x": source}} for name, source in GAINS.items()}
    model["spelt"] = {"_target_": "expframe.components.Concat", "inputs": {"a": "RNN", "b": "CharacterEncoder"}}
    model["target_table"] = {"_target_": "expframe.components.Embedding", "vocabulary": "target", "dim": 8}
    data, train = {"fields": FIELDS, "train": {"path": "data.jsonl"}}, {"batch_size": 12, "steps": 4, "eval_every": 9}
    write_experiment("all", data=data, model=model, head="Classifier", optimizer={"weight_decay": 0.1}, train=train)


def write_language_model():
    write_lines("text.txt", sentences(40, 0))
    head = {"_target_": "expframe.components.LanguageModel", "inputs": {"x": "Embedding", "target": "data.text"}}
    embedding = {"_target_": "expframe.components.Embedding", "inputs": {"ids": "data.text"}, "dim": 4}
    data = {"fields": {"text": {"answer": True, "window": 6}}, "train": {"path": "text.txt"}}
    model = {"Embedding": embedding, "LanguageModel": head | {"dropout": 0.2}}
    write_experiment("all", data=data, model=model, train={"batch_size": 4, "steps": 4, "eval_every": 9})


def train_three_ways(frozen):
    """In one go, in two halves, and with these components taken from the first run and frozen."""

    def train(folder, *overrides):
        return expframe.train(["+experiment=all", f"run_dir={folder}", *overrides])

    whole = train("whole")
    train("halves", "train.steps=2")
    settings = (f"model.{name}.{setting}" for name in frozen for setting in ("init.checkpoint=whole", "freeze=true"))
    return whole, train("halves"), train("frozen", "seed=1", *settings)


@pytest.fixture(scope="module")
def runs(module_folder):
    with module_folder():
        write_project()
        return train_three_ways(CASES)


@pytest.fixture(scope="module")
def runs_of(runs, module_folder):
    with module_folder():
        write_language_model()
        return dict.fromkeys(CASES, runs) | {"LanguageModel": train_three_ways(["LanguageModel"])}


def of(name, tensors):
    return {key: value for key, value in tensors.items() if key.startswith(f"{name}/")}


def weights(name, run, step=None):
    variables = json.loads((run.path / "run.json").read_text())["variables"]
    return {key: value for key, value in of(name, checkpoint(run, step)).items() if key in variables}


def test_no_public_component_is_left_out():
    public = {name: getattr(components, name) for name in components.__all__}
    classes = {name for name, cls in public.items() if isinstance(cls, type) and issubclass(cls, components.Component)}
    assert classes - {"Component"} == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_every_variable_learns_and_is_saved(runs_of, name):
    first, last = (weights(name, runs_of[name][0], step) for step in (0, None))
    assert bool(first) != (name in WITHOUT_VARIABLES)
    assert changed(first, last) == set(first)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_a_restore_changes_no_bit(runs_of, name):
    whole, halves, _ = runs_of[name]
    assert not changed(of(name, checkpoint(whole)), of(name, checkpoint(halves)))
    assert whole.history == halves.history


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_a_warm_start_takes_every_variable_and_freezing_keeps_it_and_no_optimizer_state(runs_of, name):
    whole, _, frozen = runs_of[name]
    for step in (0, 4):
        assert not changed(weights(name, whole), of(name, checkpoint(frozen, step)))


@pytest.mark.slow
def test_gradients_pass_through_them_all_when_they_are_frozen(runs):
    assert {f"{name}/gain" for name in GAINS} <= changed(checkpoint(runs[2], 0), checkpoint(runs[2]))


@pytest.fixture(scope="module")
def saved_model(runs):
    return export(runs[0])


@pytest.mark.parametrize("head", [*SCORING_HEADS, "Regressor", "CosineSimilarity"])
@pytest.mark.slow
def test_the_saved_model_answers_as_the_run_does_through_every_component(runs, saved_model, head):
    inputs = {"source": ["ant bee", "hen"], "grid": [[[1, 2], [3, 4]], [[0, 1], [0, -1]]], "number": [0.5, -2]}
    inputs |= dict.fromkeys(PRETRAINED, inputs["source"])
    records = [dict(zip(inputs, values, strict=True)) for values in zip(*inputs.values(), strict=True)]
    assets = f"{runs[0].path}.saved_model/assets"
    inputs |= {name: padded_ids(assets, inputs[name], "" if name == "pieces" else f"{name}.") for name in PRETRAINED}
    served, has_scores = saved_model(inputs, head), head in SCORING_HEADS
    predicted = expframe.load(runs[0].path, [f"head={head}", f"decode.scores={has_scores}"]).predict(records)
    if has_scores:
        assert served["answer"] == [format_value(answer) for answer, _ in predicted]
        assert served["score"] == pytest.approx([score for _, score in predicted], rel=1e-4)
    else:
        assert served["answer"] == pytest.approx(predicted, rel=1e-4)
