import json
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from tests.support import changed, checkpoint, sentences, write_lines

PART = "_target_: expframe.components"
MODEL = (
    "data.fields={text: {}, opener: {kind: label, answer: true}, cats: {kind: number, answer: true},"
    " initials: {kind: tags, answer: true}}",
    f"model.words={{{PART}.Embedding, dim: 8, inputs: {{ids: data.text}}}}",
    f"model.first={{{PART}.Pool, kind: first, inputs: {{x: words}}}}",
    f"model.total={{{PART}.Pool, kind: sum, inputs: {{x: words}}}}",
    f"model.both={{{PART}.Concat, inputs: {{z: first, a: total}}}}",
    f"model.classifier={{{PART}.Classifier, inputs: {{x: both, target: data.opener}}}}",
    f"model.counter={{{PART}.Regressor, loss_weight: 3, inputs: {{x: total, target: data.cats}}}}",
    f"model.tagger={{{PART}.Classifier, loss_weight: 0.5, inputs: {{x: words, target: data.initials}}}}",
    "head=classifier",
    "metrics.accuracy={_target_: expframe.metrics.Accuracy}",
    "metrics.mae={_target_: expframe.metrics.MAE, head: counter}",
    "metrics.f1={_target_: expframe.metrics.F1, head: tagger}",
    "train.monitor=mae",
    "train.steps=1",
    "train.batch_size=20",
)


def record(text):
    words = text.split()
    initials = " ".join(word[0] for word in words)
    return {"text": text, "opener": words[0], "cats": words.count("cat"), "initials": initials}


def train(folder, *overrides, records=()):
    write_lines(folder / "train.jsonl", map(json.dumps, records or map(record, sentences(300, 0))))
    return expframe.train([*MODEL, f"data.train.path='{folder}/train.jsonl'", f"runs_root='{folder}'", *overrides])


@pytest.fixture(scope="module")
def run(module_folder):
    with module_folder() as folder:
        return train(folder, "train.steps=200", "train.eval_every=50", "optimizer.lr=0.03")


def test_every_head_learns_and_each_metric_scores_its_own(run):
    dev = run.metrics["dev"]
    assert dev["accuracy"] == dev["f1"] == 1
    assert dev["mae"] == min(row["mae"] for row in run.history if row["split"] == "dev") < 0.1
    assert dev["loss"] == pytest.approx(dev["classifier.loss"] + 3 * dev["counter.loss"] + 0.5 * dev["tagger.loss"])


def test_the_named_head_predicts_and_a_command_can_name_another(run):
    texts = ["dog cat cat", "bee"]
    assert run.predict(texts) == ["dog", "bee"]
    assert expframe.load(run.path, ["head=counter"]).predict(texts) == pytest.approx([2, 0], abs=0.2)
    assert expframe.load(run.path, ["head=tagger"]).predict([*texts, ""]) == [["d", "c", "c"], ["b"], []]


def test_a_weight_scales_the_gradient_of_its_head_alone(tmp_path):
    def first_update(*overrides):
        run = train(tmp_path, "optimizer=sgd", "optimizer.clip_norm=null", *overrides)
        return {name: after - checkpoint(run, 0)[name] for name, after in checkpoint(run, 1).items() if "bias" in name}

    usual, other = first_update(), first_update("model.counter.loss_weight=6", "model.tagger.loss_weight=0")
    assert changed(usual, other) == {"counter/bias", "tagger/bias"}
    np.testing.assert_allclose(other["counter/bias"], 2 * usual["counter/bias"], rtol=1e-6)
    assert not other["tagger/bias"].any()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("head=null", "head is needed, as several components predict: classifier, counter, tagger"),
        ("head=words", "head: words does not predict. These do: classifier, counter, tagger"),
        ("metrics.mae.head=both", "metrics.mae.head: both does not predict"),
        ("model.words.loss_weight=2", "model.words.loss_weight would have no effect"),
        ("model.counter.inputs.target=null", "model.counter: wire `target` to a field with `answer: true`.*data.cats"),
        ("model.counter.inputs.target=total", "model.counter: wire `target` to a field with `answer: true`"),
    ],
)
def test_a_mistake_about_heads_names_its_key_before_anything_is_written(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path, override)
    assert not list(Path().rglob("run.json"))


def test_a_metric_of_the_wrong_kind_for_its_head_is_named(tmp_path):
    with pytest.raises(UserError, match=r"metrics\.f1: it scores classes"):
        train(tmp_path, "metrics.f1.head=counter")


def test_tags_that_do_not_match_the_tokens_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"tokenizer=whitespace"):
        train(tmp_path, records=[record("cat's dog"), record("dog cat's")] * 4)
