"""Tiny runs of each sort of head, on one corpus in the working folder."""

import json

import expframe
from tests.support import WORDS, sentences, write_experiment, write_lines

ANSWER_KINDS = {"label": "label", "labels": "labels", "tags": "tags", "crf": "tags", "number": "number"}


def example(sort, text):
    words = text.split()
    answers = {
        "label": WORDS[WORDS.index(words[0]) % 3],
        "labels": sorted(set(words) & set(WORDS[:3])),
        "tags": ["early" if word < "d" else "mid" if word < "f" else "late" for word in words],
        "number": len(words) / 2,
    }
    return {"text": text, "answer": answers[ANSWER_KINDS[sort]]}


def dev_examples(sort):
    return [example(sort, text) for text in sentences(12, "dev")]


def train_head(sort, *overrides):
    write_lines(f"{sort}.train.jsonl", (json.dumps(example(sort, text)) for text in sentences(60, "train")))
    write_lines(f"{sort}.dev.jsonl", map(json.dumps, dev_examples(sort)))
    is_tagger, head = ANSWER_KINDS[sort] == "tags", {"crf": "CRF", "number": "Regressor"}.get(sort, "Classifier")
    model = {"embedding": {"_target_": "expframe.components.Embedding", "inputs": {"ids": "data.text"}, "dim": 4}}
    if not is_tagger:
        model["pool"] = {"_target_": "expframe.components.Pool", "inputs": {"x": "embedding"}}
    model["head"] = {"_target_": f"expframe.components.{head}", "inputs": {"x": [*model][-1], "target": "data.answer"}}
    data = {
        "fields": {"text": {}, "answer": {"kind": ANSWER_KINDS[sort], "answer": True}},
        "train": {"path": f"{sort}.train.jsonl"},
        "dev": {"path": f"{sort}.dev.jsonl"},
    }
    metric = {"number": "MSE", "labels": "F1"}.get(sort, "Accuracy")
    metrics = {metric.lower(): {"_target_": f"expframe.metrics.{metric}"}}
    write_experiment(sort, data=data, model=model, metrics=metrics, train={"steps": 3}, optimizer={"lr": 0.1})
    return expframe.train([f"+experiment={sort}", "logging.tensorboard=false", *overrides])
