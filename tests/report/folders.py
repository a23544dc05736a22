"""Run folders written as plain files, and their reports."""

import csv
import json
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree

import yaml

from expframe.cli import main
from expframe.config.overrides import assignment
from expframe.config.tree import put

HOSTILE = "<img src=x onerror=\"document.title='taken'\"><b>'&amp;"
CONFIG = {
    "name": "questions",
    "seed": 0,
    "data": {"train": {"path": "train.txt"}, "test": {"path": "test.txt"}},
    "model": {
        "embedding": {"_target_": "expframe.components.Embedding", "inputs": {"ids": "data.text"}, "freeze": False},
        "encoder": {"_target_": "expframe.components.RNN", "inputs": {"x": "embedding"}, "units": 8, "freeze": False},
        "pool": {"_target_": "expframe.components.Pool", "inputs": {"x": "encoder", "n": "data.text.length"}},
        "head": {"_target_": "not_installed.Head", "inputs": {"x": "pool.mean", "target": "data.label"}},
    },
    "optimizer": {"lr": 0.001},
    "train": {"monitor": "accuracy"},
}
VECTORS = {
    "kind": "vectors",
    "summary": "from glove.txt: 90 words found (90.0%; 97.5% of tokens)\ncommonest missed: gnu",
    "coverage": {"words": 100, "found": 90, "token_share": 0.975, "missed": ["gnu", "eel"]},
    "variables": ["embedding/table"],
}
SHAPES = {"embedding/table": [104, 50], "encoder/kernel": [58, 32], "encoder/bias": [32], "head/kernel": [8, 3]}


def write_run(name, settings=(), accuracy=0.5, history=None, **facts):
    """A finished run under runs/, with `settings` by dotted key and `facts` for its run.json."""
    path, config = Path("runs", name), deepcopy(CONFIG)
    for key, value in dict(settings).items():
        put(config, key, value)
    manifest = {
        "format": 1,
        "status": "finished",
        "step": 30,
        "best_step": 30,
        "higher_is_better": True,
        "metrics": {"train": {"loss": 0.3, "lr": 0.001}, "dev": {"loss": 0.4, "accuracy": accuracy}},
        "starts": [{"kind": "first_run", "step": 0}],
        "data": {"train": "a" * 64, "dev": "b" * 64},
        "variables": {name: {"shape": shape} for name, shape in SHAPES.items()},
        "sources": {"embedding": [VECTORS]},
        "samples": [{"text": "who is it ?", "label": "person", "predicted": "place"}],
    }
    if history is None:
        history = [{"step": 10 * n, "split": "dev", "loss": 1.2 / n, "accuracy": accuracy * n / 3} for n in (1, 2, 3)]
    path.mkdir(parents=True, exist_ok=True)
    (path / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    (path / "run.json").write_text(json.dumps(manifest | facts))
    (path / "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in history))
    return path


def report(output, folder="runs"):
    assert main(["mode=report", assignment("input", str(folder)), f"output={output}"]) == 0
    return Path(output)


def csv_rows(folder="runs"):
    """By run, in the report's order."""
    with report("report.csv", folder).open(encoding="utf-8", newline="") as file:
        return {row["run"]: row for row in csv.DictReader(file)}


def page_body(folder="runs"):
    """The page closes every element of its body, which is therefore XML too."""
    text = report("report.html", folder).read_text("utf-8")
    return ElementTree.fromstring(text[text.index("<main>") : text.rindex("<script>")])


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def of_class(element, name):
    return [child for child in element.iter() if name in child.get("class", "").split()]
