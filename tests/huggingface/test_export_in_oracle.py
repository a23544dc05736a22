"""Exported folders give the run's own answers in transformers, PEFT and sentence-transformers."""

import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import expframe
from expframe.huggingface.architecture import FAMILIES
from tests.huggingface.exported import LABELS, MODELS, export, part, read_json, train

pytestmark = pytest.mark.slow

INPUTS = read_json(MODELS, "expected", "inputs.json")
TEXTS, PAIRS = [*INPUTS["texts"], "ANT Bee"], INPUTS["pairs"]
TAGGED = ["ant bee-cat dog", "The hen's eel"]
TAGGERS = ("bert", "roberta")
FORMATS = ("hf", "peft")
MORE_HEADS = (
    "data.fields.score={kind: number, answer: true}",
    part("regressor", "Regressor", x="pre_classifier", target="data.score"),
    part("dense", "Dense", "units: 5, activation: gelu", x="encoder.pooled"),
    part("on_pooled", "Classifier", x="dense", target="data.label"),
    "head=classifier",
)


def classifiers():
    """For each case: its run, its formats, its head and its inputs."""
    for family in FAMILIES:
        adapted = ["tuning=lora", "model.encoder.lora.only='.*'", "data.fields.text.lowercase=true"]
        yield family, train("classify_hf", family, family, *adapted, *MORE_HEADS), FORMATS, "classifier", TEXTS
    yield "regressor", expframe.load("distilbert"), FORMATS, "regressor", TEXTS
    yield "fine_tuned", train("classify_hf", "modernbert", "fine_tuned"), ["hf"], "classifier", TEXTS
    paired = [
        "data.fields.other={}",
        "data.fields.text.tokenizer.pair=other",
        "data.fields.text.tokenizer.max_length=20",
        part("dropout", "Dropout", x="encoder.first"),
        part("pre_classifier", "Dense", "units: 16, activation: tanh", x="dropout"),
    ]
    yield "pairs", train("classify_hf", "bert", "pairs", "tuning=lora", *paired), FORMATS, "classifier", PAIRS
    yield "stale", train("classify_hf", earlier_classifier(), "stale", "tuning=lora"), FORMATS, "classifier", TEXTS


def earlier_classifier():
    """A source in float16, whose config and weights are those of a head for another task."""
    folder = Path(shutil.copytree(MODELS / "modernbert", "earlier")).absolute()
    config = {"dtype": "float16", "classifier_pooling": "mean", "problem_type": "multi_label_classification"}
    labels = {"id2label": dict(enumerate("abcde")), "label2id": {name: row for row, name in enumerate("abcde")}}
    (folder / "config.json").write_text(json.dumps(read_json(folder, "config.json") | config | labels))
    head = {"classifier.weight": np.ones((5, 16)), "classifier.bias": np.ones(5)}
    tensors = load_file(folder / "model.safetensors") | head
    save_file({name: tensor.astype(np.float16) for name, tensor in tensors.items()}, folder / "model.safetensors")
    return folder


def with_modules(name):
    shutil.copytree(MODELS / "bert", name)
    return Path(shutil.copytree(MODELS / "poolings" / name, name, dirs_exist_ok=True)).absolute()


def sentence_models():
    """For each case: its run, its formats, and the output that is its sentence vector."""
    run = train("similarity_hf", with_modules("new_dense"), "similarity", "tuning=lora")
    yield "similarity", run, FORMATS, "encoder.pooled"
    negatives = part("similarity", "InBatchNegatives", x="encoder.pooled", other="other_encoder.pooled")
    yield "negatives", train("similarity_hf", with_modules("new_all"), "negatives", negatives), ["hf"], "encoder.pooled"
    own_pooling = [
        part("pool", "Pool", "kind: max", x="encoder"),
        part("other_pool", "Pool", "kind: max", x="other_encoder"),
        part("dense", "Dense", "units: 5, activation: sigmoid", x="pool"),
        "model.other_dense={same_as: dense, inputs: {x: other_pool}}",
        part("similarity", "CosineSimilarity", x="dense", other="other_dense", target="data.score"),
    ]
    yield "own_pooling", train("similarity_hf", "roberta", "own_pooling", *own_pooling), ["hf"], "dense"


def scores_of(run, head, inputs):
    inputs = [text if isinstance(text, str) else {"text": text[0], "other": text[1]} for text in inputs]
    if head == "regressor":
        return [{"score": value} for value in expframe.load(run.path, [f"head={head}"]).predict(inputs)]
    ranked = expframe.load(run.path, [f"head={head}", "decode.n_best=3", "decode.scores=true"]).predict(inputs)
    return [{label: math.exp(score) for label, score in answers} for answers in ranked]


@pytest.fixture(scope="module")
def results(oracle, module_folder):
    """By folder: what the run gives, and what the libraries give. They are slow to import, so one process loads all."""
    inputs, expected = {}, {}

    def add(name, run, formats, texts, wanted, *arguments):
        for form in formats:
            assert export(run, form, f"{name}.{form}", *arguments) == 0
            inputs[f"{name}.{form}"], expected[f"{name}.{form}"] = texts, wanted

    with module_folder() as folder:
        for name, run, formats, head, texts in classifiers():
            add(name, run, formats, texts, scores_of(run, head, texts), f"head={head}")
        for run in map(expframe.load, FAMILIES):
            add(f"{run.path.name}_pooled", run, FORMATS, TEXTS, scores_of(run, "on_pooled", TEXTS), "head=on_pooled")
        for name, run, formats, output in sentence_models():
            add(name, run, formats, TEXTS, run.predict(TEXTS, component=output))
        for family in TAGGERS:
            run = train("tag_hf", family, f"{family}_tagger", "tuning=lora")
            add(run.path.name, run, FORMATS, TAGGED, expframe.load(run.path, ["decode.scores=true"]).predict(TAGGED))
        run = train("multilabel_hf", "distilbert", "multi_label")
        chances = run.predict(TEXTS, component="classifier.probabilities").tolist()
        add("multi_label", run, ["hf"], TEXTS, [dict(zip(sorted(LABELS), row, strict=True)) for row in chances])
        Path("cases.json").write_text(json.dumps(inputs))
        command = [oracle, Path(__file__).with_name("oracle") / "load_exports.py", "cases.json", "found.json"]
        subprocess.run(command, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        return {name: (expected[name], found, folder / name) for name, found in read_json("found.json").items()}


def assert_same_scores(found, expected):
    assert [max(row, key=row.get) for row in found] == [max(row, key=row.get) for row in expected]
    assert found == [pytest.approx(row, abs=1e-4) for row in expected]


@pytest.mark.parametrize(
    "name",
    [
        "fine_tuned.hf",
        "multi_label.hf",
        *(f"{name}.{form}" for name in (*FAMILIES, "regressor", "pairs", "stale") for form in FORMATS),
    ],
)
def test_a_classifier_loads_whole_and_gives_the_labels_and_scores_of_its_run(results, name):
    expected, found, _ = results[name]
    assert found["unmatched"] == []
    for scores in found["scores"]:
        assert_same_scores(scores, expected)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_classifier_on_pooled_gives_its_logits_in_sentence_transformers(results, family, form):
    expected, found, folder = results[f"{family}_pooled.{form}"]
    labels = read_json(folder, "labels.json")["id2label"].values()
    weights = np.exp(found["vectors"])
    assert found["unmatched"] == []
    assert_same_scores([dict(zip(labels, row / row.sum(), strict=True)) for row in weights], expected)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("family", TAGGERS)
def test_a_tagger_gives_the_tags_and_scores_of_its_run(results, family, form):
    expected, found, _ = results[f"{family}_tagger.{form}"]
    assert found["unmatched"] == []
    assert found["tags"] == [[tags, pytest.approx(score, abs=1e-4)] for tags, score in expected]


@pytest.mark.parametrize("name", ["similarity.hf", "similarity.peft", "negatives.hf", "own_pooling.hf"])
def test_a_similarity_model_gives_its_vectors_in_sentence_transformers(results, name):
    expected, found, _ = results[name]
    assert found["unmatched"] == []
    np.testing.assert_allclose(found["vectors"], expected, atol=1e-4)
