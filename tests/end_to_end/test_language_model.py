import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from tests.huggingface.support import copy_model
from tests.support import WORDS, at, changed, checkpoint, export, write_experiment, write_lines

# Each line counts on from some word to the last.
LINES = [" ".join(WORDS[start % 7 :]) for start in range(56)]
DEV = ["cat dog eel fox gnu hen", "gnu hen", "ant bee cat dog eel fox gnu hen"]
FILES = ("+experiment=language_model", "data.train.path=train.txt", "data.dev.path=dev.txt", "data.allow=[copies]")
SMALL = ("model.source_embedding.init=null", "model.source_embedding.dim=12", "model.encoder.units=16")
SETTINGS = {
    "lstm": (*SMALL, "model.encoder.initial_state=true", "optimizer.lr=0.05"),
    "transformer": ("architecture=transformer", *SMALL, "model.encoder.layers=1", "optimizer.lr=0.03"),
    "gpt2": (
        "architecture=gpt2",
        "model.language_model.path=model",
        "model.language_model.dropout=0",
        "optimizer.lr=0.03",
    ),
}


@pytest.fixture(autouse=True)
def corpus():
    write_lines("train.txt", LINES)
    write_lines("dev.txt", [DEV[0], "", *DEV[1:]])


def train(model, *overrides):
    fixed = "data.fields.text.window=20", "train.batch_size=4", "train.eval_every=100", "optimizer.schedule=null"
    return expframe.train([*FILES, *SETTINGS[model], *fixed, *overrides])


@pytest.mark.parametrize("model", SETTINGS)
def test_it_learns_the_text_and_continues_prompts_of_any_length_as_it_scores_them(model, capsys):
    copy_model("gpt2")
    # So much text that GPT-2, which knows each token's position, cannot learn the windows by heart.
    write_lines("train.txt", np.random.default_rng(0).choice(LINES, 600))
    run = train(model, f"train.steps={300 if model == 'gpt2' else 70}", "decode.max_length=4")
    assert run.metrics["dev"]["perplexity"] == pytest.approx(math.exp(run.metrics["dev"]["loss"]))
    assert run.metrics["dev"]["perplexity"] < 2
    assert "perplexity  per:token|tokenizer:" in capsys.readouterr().out
    prompts, scoring = (
        ["bee cat dog eel", "ant bee", "dog eel fox gnu"],
        expframe.load(run.path, ["decode.scores=true"]),
    )
    answers, scores = zip(*scoring.predict(prompts), strict=True)
    assert [answer.split("\n")[0].strip() for answer in answers] == ["fox gnu hen", "cat dog eel fox", "hen"]
    assert [scoring.predict([prompt])[0][1] for prompt in prompts] == pytest.approx(scores, abs=1e-4)
    # One line in one window is scored alike by mode=score and by evaluation.
    write_lines("one.txt", DEV[:1])
    loss = run.evaluate(["data.test.path=one.txt"])["loss"]
    assert run.score(DEV[:1]) == pytest.approx([-7 * loss], abs=1e-4)
    if model == "lstm":
        assert export(run)({"text": [*prompts, ""]})["answer"] == run.predict([*prompts, ""])
    if model == "gpt2":
        write_lines("prompts.txt", prompts)
        assert main(["mode=predict", at(run), "input=prompts.txt", "output=out.txt"]) == 0
        assert Path("out.txt").read_text().splitlines() == [answer.replace("\n", "\\n") for answer in answers]
        with pytest.raises(UserError, match="has 61 tokens, and the model's limit is 48"):
            run.predict([" ".join(["ant"] * 60)])


def test_lora_without_a_pretrained_model_is_pointed_out(capsys):
    assert main([*FILES, *SMALL, "tuning=lora", "mode=plan"]) == 0
    assert "model.language_model is not pretrained" in capsys.readouterr().err


def test_perplexity_per_word_divides_the_same_loss_by_words_and_line_ends():
    copy_model("gpt2")
    write_lines("dev.txt", ["ant xyz", "bee"])  # Three tokens spell the second word, and one the space before it.
    words = "metrics.words={_target_: expframe.metrics.Perplexity, per: word}"
    metrics = train("gpt2", "train.steps=0", "logging.samples=0", words).metrics["dev"]
    assert math.log(metrics["words"]) * 5 == pytest.approx(metrics["loss"] * 8)


@pytest.mark.parametrize(
    ("model", "vector"),
    [("lstm", "encoder.final"), pytest.param("gpt2", "language_model.last", marks=pytest.mark.slow)],
)
def test_its_layers_start_a_classifier_and_thaw_from_the_top_down(model, vector):
    copy_model("gpt2")
    source = train(model, "train.steps=2", "logging.samples=0", "run_dir=lm")
    shutil.rmtree("model")
    write_lines("labelled.txt", (f"{len(line.split()) % 2} {line}" for line in LINES))
    stack, rules = vector.partition(".")[0], [{"until_step": 1}, {"only": "layer0/.*", "until_step": 2}]
    write_experiment(
        "classify_lm",
        data={
            "fields": {"text": {"from_run": "lm"}, "label": {"kind": "label", "answer": True}},
            "train": {"path": "labelled.txt"},
            "format": "labelled",
            "allow": ["copies"],
        },
        model={
            **({"source_embedding": {"from_run": "lm", "freeze": True}} if model == "lstm" else {}),
            stack: {"from_run": "lm", "freeze": rules},
            "classifier": {
                "_target_": "expframe.components.Classifier",
                "inputs": {"x": vector, "target": "data.label"},
            },
        },
        train={"steps": 3, "checkpoint_every": 1, "keep_last": 9, "batch_size": 8},
    )
    run = expframe.train(["+experiment=classify_lm"])
    weights = [checkpoint(run, step) for step in range(4)]
    layers = [
        {name for name in run_weights if name.startswith(f"{stack}/layer{layer}/") and name.endswith("kernel")}
        for layer, run_weights in enumerate(weights[:2])
    ]
    for name in layers[0] | layers[1]:
        np.testing.assert_array_equal(weights[0][name], checkpoint(source)[name])
    moved = [changed(weights[0], later) & (layers[0] | layers[1]) for later in weights[1:]]
    assert all(layers)
    assert moved == [set(), layers[1], layers[0] | layers[1]]


@pytest.mark.parametrize(
    ("model", "override", "message"),
    [
        ("lstm", "model.encoder.bidirectional=true", "`x` could see the token that it is to predict"),
        ("transformer", "model.encoder.causal=false", "`x` could see the token that it is to predict"),
        ("lstm", "data.fields.text.answer=false", "`window` is for a language model"),
        ("lstm", "metrics.bleu._target_=expframe.metrics.BLEU", "a language model has only its Perplexity"),
        ("gpt2", "data.fields.text.window=49", "window is 49, and the model reads at most 48"),
    ],
)
def test_what_would_give_a_meaningless_score_is_refused(model, override, message):
    copy_model("gpt2")
    with pytest.raises(UserError, match=message):
        expframe.train([*FILES, *SETTINGS[model], override])
