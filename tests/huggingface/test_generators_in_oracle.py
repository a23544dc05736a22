"""Holds published models that write text, and exports of fine-tuned tiny ones, to transformers and peft."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe.cli import main
from tests.huggingface.generating import assert_generates_alike, language_modelling, log_softmax, translating
from tests.huggingface.support import can_be_reached
from tests.support import TINY_MODELS, at, write_lines

pytestmark = pytest.mark.slow

PUBLISHED = ["google-t5/t5-small", "google/flan-t5-small", "distilbert/distilgpt2"]
PROSE = {
    "max_length": 16,
    "pairs": [
        ["translate English to German: Two dogs are playing in the snow.", "Zwei Hunde spielen im Schnee."],
        [
            "summarize: The ferry left the harbour shortly after dawn, carrying a dozen passengers and three crates of "
            "hens. By noon the wind had turned, and the captain decided to shelter behind a low island.",
            "A ferry with twelve passengers had to shelter behind an island, where it waited for the wind to drop.",
        ],
        ["Où est le café ?", "Über  naïve Señor 😀"],
    ],
}
TINY = {"max_length": 6, "pairs": [["ant bee cat.", "cat bee ant."], ["dog", "hen"], ["fox eel hen gnu", "gnu hen"]]}
EXPORTS = [("t5", "peft"), ("flan-t5", "hf"), ("bart", "hf"), ("marian", "hf"), ("gpt2", "hf"), ("gpt2", "peft")]


def record(oracle, inputs, names):
    """What transformers gives for each model."""
    Path("inputs.json").write_text(json.dumps(inputs))
    script = Path(__file__).parent / "oracle" / "generator_reference.py"
    subprocess.run([oracle, "-B", script, "inputs.json", ".", *names], check=True)
    return [dict(np.load(f"{place}.npz")) for place in range(len(names))]


def largest_difference(name, expected):
    """Of the logits, once the greedy texts have been found equal."""
    with (language_modelling if "gpt2" in name else translating)(f"hf:{name}", PROSE["pairs"]) as parts:
        return assert_generates_alike(*parts, expected=expected, max_length=PROSE["max_length"], tolerance=1e-3)


def test_published_models_have_the_logits_and_greedy_texts_of_transformers(oracle, hub_cache):
    if not all(map(can_be_reached, PUBLISHED)):
        pytest.skip("the hub cannot be reached")
    for name, expected in zip(PUBLISHED, record(oracle, PROSE, PUBLISHED), strict=True):
        assert largest_difference(name, expected) < 1e-3


def fine_tune(family):
    """With LoRA for those that are exported as adapters too. The rate is high, so that it changes every answer."""
    path, has_lora = TINY_MODELS / family, (family, "peft") in EXPORTS
    write_lines("pairs.jsonl", (json.dumps({"source": a, "target": b, "text": b}) for a, b in TINY["pairs"] * 3))
    head, experiment = "translator", ["+experiment=seq2seq_hf", "metrics=null", "train.monitor=loss"]
    if family == "gpt2":
        head, experiment = (
            "language_model",
            ["+experiment=language_model", "architecture=gpt2", "data.fields.text.window=8"],
        )
    settings = "data.train={path: pairs.jsonl}", "data.allow=[copies]", "logging.samples=0", "optimizer.schedule=null"
    search = "decode.beam_size=1", f"decode.max_length={TINY['max_length']}"
    own = f"model.{head}.path={path}", f"tuning={'lora' if has_lora else 'full'}"
    return expframe.train([*experiment, *settings, *search, *own, "optimizer.lr=0.02", "train.steps=2"])


def test_transformers_and_peft_answer_from_each_export_as_the_run_does(oracle):
    runs = {family: fine_tune(family) for family in dict(EXPORTS)}
    for family, form in EXPORTS:
        assert main(["mode=export", at(runs[family]), f"format={form}", f"output={family}-{form}"]) == 0
    recorded = record(oracle, TINY, [f"{family}-{form}" for family, form in EXPORTS])
    for (family, form), expected in zip(EXPORTS, recorded, strict=True):
        run, labels = runs[family], expected["forced/labels"]
        prompt = "Some text"
        assert expected["usage"].item().removeprefix(prompt) == run.predict([prompt])[0] + "\n", (family, form)
        assert run.predict([source for source, _ in TINY["pairs"]]) == expected["greedy/texts"].tolist(), (family, form)
        if family != "gpt2":  # Whose lines end with a line break, where the recording has the end token.
            total = log_softmax(expected["forced/logits"])[np.arange(len(labels)), labels].sum()
            pairs = [{"source": source, "target": target} for source, target in TINY["pairs"]]
            assert sum(expframe.load(run.path, ["decode.max_length=40"]).score(pairs)) == pytest.approx(total, abs=1e-3)
