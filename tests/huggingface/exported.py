"""Trains the tiny models for the tests of export."""

import json
from pathlib import Path

import expframe
from expframe.cli import main
from expframe.config.overrides import assignment
from tests.support import CHECKOUT, at, sentences, write_lines

MODELS = CHECKOUT / "tests" / "fixtures" / "huggingface"
LABELS = ["neg", "très bien", "pos"]


def part(name, kind, settings="", **inputs):
    """The override that adds a component."""
    wires = ", ".join(f"{port}: {wire}" for port, wire in inputs.items())
    return f"model.{name}={{_target_: expframe.components.{kind}, {settings and settings + ','} inputs: {{{wires}}}}}"


def train(experiment, model, folder, *overrides):
    """A few steps, large enough to move every weight that learns. The corpus has the fields of every experiment."""
    rows = [
        {"text": text, "other": other, "label": LABELS[number % 3], "score": 1 + number % 5, "tags": text.upper()}
        for number, (text, other) in enumerate(zip(sentences(40, "text"), sentences(40, "other"), strict=True))
    ]
    write_lines("corpus.jsonl", map(json.dumps, rows))
    return expframe.train(
        [
            f"+experiment={experiment}",
            assignment("model.encoder.path", str(MODELS / model)),
            "data.train.path=corpus.jsonl",
            f"run_dir={folder}",
            "metrics=null",
            "train.monitor=loss",
            "train.steps=2",
            "optimizer.lr=0.03",
            "optimizer.schedule.warmup_steps=0",
            "logging.samples=0",
            *overrides,
        ]
    )


def export(run, form, output, *arguments):
    return main(["mode=export", at(run), f"format={form}", f"output={output}", *arguments])


def read_json(*path):
    return json.loads(Path(*path).read_bytes())
