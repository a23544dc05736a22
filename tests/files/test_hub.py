"""The hub's real client, against a server on this machine that answers as the hub does."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save

from expframe.cli import main
from expframe.vectors import load
from tests.hub import NEW, OLD, mock_hub
from tests.support import WORDS, at, rows

TABLE = np.arange(2 * len(WORDS), dtype=np.float32).reshape(-1, 2)
FILES = {
    commit: {"model.safetensors": save({"wte.weight": table}), "vocab.txt": "\n".join(words).encode()}
    for commit, table, words in [(OLD, TABLE, WORDS), (NEW, -TABLE, WORDS[::-1])]
}
VECTORS = "model.source_embedding.init.vectors=hf:org/tiny"


@pytest.fixture
def hub(monkeypatch):
    with mock_hub(FILES, monkeypatch) as server:
        yield server


def source(run):
    return json.loads((run.path / "run.json").read_text())["sources"]["source_embedding"][0]


def test_a_run_records_the_commit_and_is_restored_without_the_hub_or_its_cache(project, hub, capsys):
    run = project.embed(VECTORS)
    assert source(run)["commit"] == OLD
    assert "from org/tiny (commit a1a1a1a): 8 words found" in capsys.readouterr().out

    shutil.rmtree("hf")
    hub.main, hub.asked = NEW, []
    assert source(project.embed(VECTORS, "train.steps=5"))["commit"] == OLD
    assert main(["mode=inspect", at(run).replace("run_dir", "input", 1)]) == 0
    assert "(commit a1a1a1a)" in capsys.readouterr().out
    assert hub.asked == []

    pinned = project.embed(f"{VECTORS}@{OLD}", "train.steps=0")
    assert (rows(pinned, WORDS).tolist(), source(pinned)["checksum"]) == (TABLE.tolist(), source(run)["checksum"])


def test_the_table_and_its_words_are_of_one_commit_though_the_branch_moves(hub):
    hub.next_main = NEW
    vectors = load("hf:org/tiny")
    assert (vectors.words, vectors.matrix.tolist()) == (WORDS, TABLE.tolist())


def test_the_commit_of_a_cached_model_is_known_offline(hub, monkeypatch, capsys):
    load("hf:org/tiny")
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    hub.main, hub.asked = NEW, []
    assert main(["mode=inspect", "input=hf:org/tiny"]) == 0
    assert (f"commit     {OLD}" in capsys.readouterr().out, hub.asked) == (True, [])
