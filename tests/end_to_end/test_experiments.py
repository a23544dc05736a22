import hashlib
import shutil
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.demo import demo_path
from tests.support import WORDS, changed, checkpoint, rows, serving

SMALL = ("model.encoder.units=8", "model.decoder.units=8", "model.target_embedding.dim=8")


@pytest.fixture
def served(monkeypatch):
    """The URL of the working folder on a loopback server, and the paths that were asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            asked.append(self.path)

    with serving(Handler, monkeypatch) as server:
        yield server.root, asked


def test_the_demo_corpus_never_changes():
    files = sorted(demo_path("demo:translation").iterdir())
    assert hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16] == "9f60b1ffc4a27bce"


def test_the_demo_ends_with_translations_a_score_and_the_command_for_ones_own_data(capsys):
    run = expframe.train(["+experiment=seq2seq_w2v", "train.steps=3", *SMALL])
    printed = capsys.readouterr().out
    assert printed.count("  predicted  ") == 3
    assert f"bleu {run.metrics['test']['bleu']:.4g}" in printed
    assert "synthetic" in printed
    assert "data.train.source=FILE data.train.target=FILE" in printed.splitlines()[-1]


@pytest.mark.slow
def test_multi30k_is_read_under_its_published_names(project):
    Path("corpus").mkdir()
    for ours, published in (("train", "train"), ("dev", "val"), ("test", "test_2016_flickr")):
        shutil.copy(f"{ours}.src", f"corpus/{published}.lc.norm.tok.en")
        shutil.copy(f"{ours}.tgt", f"corpus/{published}.lc.norm.tok.de")
    vectors = "model.source_embedding.init.vectors=vectors.txt"
    run = expframe.train(["+experiment=multi30k_glove", "data.root=corpus", vectors, "train.steps=1", *SMALL])
    assert rows(run, WORDS, step=0).tolist() == [vector.tolist() for vector in project.vectors.values()]
    assert set(run.metrics["test"]) == {"loss", "bleu", "chrf"}


def test_a_corpus_and_vectors_are_fetched_once_from_urls(project, served):
    root, asked = served
    digest = hashlib.sha256(Path("train.src").read_bytes()).hexdigest()
    remote = [f"data.root={root}", f"model.source_embedding.init.vectors={root}/vectors.txt"]
    with pytest.raises(UserError, match=digest):
        project.embed(*remote, f"data.sha256={{train.src: {'f' * 64}}}")
    asked.clear()
    for steps in (2, 4):
        run = project.embed(*remote, f"data.sha256={{train.src: '{digest}'}}", f"train.steps={steps}")
    assert sorted(asked) == ["/dev.src", "/dev.tgt", "/train.src", "/train.tgt", "/vectors.txt"]
    assert not changed(checkpoint(run), checkpoint(project.embed()))
