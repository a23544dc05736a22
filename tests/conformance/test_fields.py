"""Every field kind and every tokenizer, through training, resuming, predicting and exporting.

One model has an input and an answer for each, and a head that predicts its input, so that what is decoded must be
what was given. The kind and the tokenizers from the two files beside this one are added only by their registry lines.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.components import Component, Loss, Prediction, initializers
from expframe.config.data import FieldConfig
from expframe.config.structure import structure
from expframe.core.tensorflow import tf
from expframe.data.batches import BatchEncoder
from expframe.data.fields import FIELD_KINDS
from expframe.data.reading import collect
from expframe.data.tokenizers import TOKENIZERS
from expframe.runs.job import resolve
from tests.conformance.byte_tokenizer import BytePairsTokenizer, ByteTokenizer
from tests.conformance.time_field import TimeField
from tests.support import TINY_MODELS, changed, checkpoint, export, write_experiment, write_lines

TEXTS = ["The cat, too.", "(A) dog", "Été"]
# The settings of a field, and values that must come back as they went in.
CASES = {
    **{name: ({"tokenizer": name}, TEXTS) for name in ("punctuation", "whitespace", "character", "sentencepiece")},
    "any_case": ({"tokenizer": "any_case"}, TEXTS),
    "bytes": ({"tokenizer": "bytes"}, ["Two  spaces", " E\u0301\tx", "a"]),
    "pairs": ({"tokenizer": "pairs"}, ["a  b", "B", "ab"]),
    "pretrained": ({"tokenizer": {"pretrained": str(TINY_MODELS / "roberta")}}, ["ant  bee", " cat", "dog hen "]),
    "label": ({"kind": "label"}, ["very good", "bad", "so-so"]),
    "tags": ({"kind": "tags"}, [["O", "B-PER"], ["O"], ["B-LOC", "O", "O"]]),
    "number": ({"kind": "number"}, [1.5, -2.0, 0.25]),
    "array": ({"kind": "array"}, [[[1, 2]], [[3, 4]], [[5, 6]]]),
    "time": ({"kind": "time"}, ["09:30", "23:05", "10:00"]),
}
# It cannot be an input to echo. tests/end_to_end/test_multi_label.py takes it through the same steps.
ONLY_ANSWERS = {"labels"}
INPUTS = {name: values for name, (_, values) in CASES.items()} | {"other": ["b a", "a", " B"]}
EXPECTED = INPUTS | {"pairs": ["a  b|b a", "B|a", "ab| B"]}
RECORDS = [dict(zip(INPUTS, values, strict=True)) for values in zip(*INPUTS.values(), strict=True)]


@dataclass(frozen=True)
class Echo(Component):
    """Predicts its input, and has a weight whose gradient depends on every id or number of the batch."""

    def build(self, scope, x, target=None):
        weight = scope.variable("weight", [], initializers.ones)
        if target is None:
            return Prediction(x.values, x.lengths)
        given, wanted = (tf.reduce_mean(tf.cast(side.values, tf.float32)) for side in (x, target))
        return Loss(tf.square(weight * given - wanted - 1), 1)


@pytest.fixture(scope="module", autouse=True)
def _registered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TOKENIZERS, "bytes", ByteTokenizer)
        patch.setitem(TOKENIZERS, "pairs", BytePairsTokenizer)
        patch.setitem(FIELD_KINDS, "time", TimeField)
        yield


def write_project():
    fields, model = {"other": {"tokenizer": "bytes"}}, {}
    for name, (settings, _) in CASES.items():
        has_vocabulary = FIELD_KINDS[settings.get("kind", "text")].vocabulary is not None
        shared = {"vocab": {"same_as": name}} if has_vocabulary else {}
        fields |= {name: settings, f"{name}_answer": settings | shared | {"answer": True, "column": name}}
        inputs = {"x": f"data.{name}", "target": f"data.{name}_answer"}
        model[name] = {"_target_": f"{__name__}.Echo", "inputs": inputs}
    write_lines("data.jsonl", map(json.dumps, RECORDS * 3))
    data = {"fields": fields, "train": {"path": "data.jsonl"}, "dev": {"path": "data.jsonl"}}
    write_experiment("all", data=data, model=model, head="label", train={"batch_size": 2, "steps": 4, "eval_every": 4})


@pytest.fixture(scope="module")
def runs(module_folder):
    """An unbroken run, and one that was stopped, continued and then parted from its project."""
    with module_folder():
        write_project()
        whole = expframe.train(["+experiment=all", "run_dir=whole"])
        expframe.train(["+experiment=all", "run_dir=halves", "train.steps=2"])
        expframe.train(["+experiment=all", "run_dir=halves"])
        Path("data.jsonl").unlink()
        return whole, expframe.load(shutil.move("halves", "moved"))


@pytest.fixture(scope="module")
def served(runs):
    """The outputs of each head's signature. Where TensorFlow cannot tokenise, the caller sends tokens."""
    job = resolve([f"run_dir={runs[1].path}", "mode=predict"])
    data, inputs = job.config.data, dict(INPUTS)
    fields = job.folder.load_fields(data)
    for name, (ids, lengths) in (
        BatchEncoder(collect(RECORDS, data, data.inputs, ""), fields).batch(np.arange(3)).items()
    ):
        if name == "pretrained":
            inputs[name] = ids.tolist()
        elif fields[name].serving_note:
            tokens = np.array(fields[name].vocabulary.tokens)[ids]
            inputs[name] = np.where(np.arange(ids.shape[1]) < lengths[:, None], tokens, "").tolist()
    inputs["tags"] = [" ".join(tags) for tags in inputs["tags"]]
    call = export(runs[1])
    return {name: (inputs[name], call(inputs, name)["answer"]) for name in CASES}


def test_no_kind_or_tokenizer_is_left_out():
    assert {settings.get("kind", "text") for settings, _ in CASES.values()} == FIELD_KINDS.keys() - ONLY_ANSWERS
    assert {structure(FieldConfig, settings).tokenizer_name for settings, _ in CASES.values()} == set(TOKENIZERS)


@pytest.mark.parametrize("name", CASES)
def test_it_trains_and_a_restore_changes_no_bit(runs, name):
    whole, resumed = runs
    assert f"{name}/weight" in changed(checkpoint(whole, 0), checkpoint(whole))
    assert not changed(checkpoint(whole), checkpoint(resumed))
    assert whole.history[-1][f"{name}.loss"] == resumed.history[-1][f"{name}.loss"]


@pytest.mark.parametrize("name", CASES)
def test_a_moved_run_decodes_what_it_encodes(runs, name):
    predictions = expframe.load(runs[1].path, [f"head={name}"]).predict(RECORDS)
    assert [value.tolist() if isinstance(value, np.ndarray) else value for value in predictions] == EXPECTED[name]


@pytest.mark.parametrize("name", CASES)
def test_the_saved_model_gives_back_what_it_takes(served, name):
    given, answers = served[name]
    if name == "pairs":  # The caller's separator spells a special token, which text can never do.
        given = [["<unk>" if token == "<s>" else token for token in tokens] for tokens in given]
    assert answers == given


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("kind=lable", r"kind must be text or label or .* or time, not 'lable'\. Did you mean label\?"),
        ("tokenizer=byte", r"tokenizer must be punctuation or .*, not 'byte'\. Did you mean bytes\?"),
        ("tokenizer=pairs", "its tokenizer also reads a text field other"),
    ],
)
def test_names_are_checked_against_the_registries(setting, message):
    with pytest.raises(UserError, match=message):
        resolve(["+experiment=classify_w2v", f"data.fields.text.{setting}"])
