"""The hub's real client, against a server on this machine that answers as the hub does."""

import hashlib
import json
import shutil
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
from safetensors.numpy import save

from expframe.cli import main
from expframe.vectors import load
from tests.support import WORDS, at, rows, serving

OLD, NEW = "a1" * 20, "b2" * 20
TABLE = np.arange(2 * len(WORDS), dtype=np.float32).reshape(-1, 2)
FILES = {
    commit: {"model.safetensors": save({"wte.weight": table}), "vocab.txt": "\n".join(words).encode()}
    for commit, table, words in [(OLD, TABLE, WORDS), (NEW, -TABLE, WORDS[::-1])]
}
VECTORS = "model.source_embedding.init.vectors=hf:org/tiny"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server = self.server
        server.asked.append(self.path)
        revision, _, name = self.path.removeprefix("/org/tiny/resolve/").partition("/")
        commit = server.main if revision == "main" else revision
        if self.command == "GET":
            server.main = server.next_main or server.main
        body = FILES.get(commit, {}).get(name, b"")
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("Content-Length", str(len(body)))
        self.send_header(*(("ETag", hashlib.sha256(body).hexdigest()) if body else ("X-Error-Code", "EntryNotFound")))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    constants = pytest.importorskip("huggingface_hub.constants")
    with serving(Handler, monkeypatch) as server:
        server.asked, server.main, server.next_main, server.constants = [], OLD, None, constants
        settings = {
            "ENDPOINT": server.root,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.root + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_CACHE": str(tmp_path / "hf" / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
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
