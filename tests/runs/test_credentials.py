"""A token in a URL is neither stored nor printed, and a renewed one means the same run."""

import json
import shlex
import shutil
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config import identity
from expframe.config.overrides import parse
from expframe.core.redaction import redact
from expframe.files import downloads
from expframe.files.cache import cache_root
from expframe.files.inputs import locate
from expframe.runs import resolve
from tests.support import Project, at, serving, snapshot

FIRST, RENEWED = "5ecret1", "5ecret2"


class Handler(SimpleHTTPRequestHandler):
    """Serves the working folder to whoever has the server's present token."""

    def do_GET(self):
        if self.path.endswith(f"?token={self.server.token}"):
            super().do_GET()
        else:
            self.send_error(403)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(project, monkeypatch):
    with serving(Handler, monkeypatch) as server:
        server.token = FIRST
        yield server


def url(server, file):
    return f"{server.root}/{file}?token={server.token}"


def command(server, *extra):
    files = {"data.train.source": "train.src", "model.source_embedding.init.vectors": "vectors.txt"}
    return [*Project.EMBEDDING, *(f"{key}={url(server, file)}" for key, file in files.items()), "train.steps=1", *extra]


def assert_no_secret(capsys):
    files = snapshot(".") | snapshot(cache_root())
    assert [path for path, content in files.items() if "5ecret" in f"{path} {content}"] == []
    assert "5ecret" not in "".join(capsys.readouterr())


def test_a_renewed_token_continues_the_run_and_neither_is_kept(server, capsys):
    run = expframe.train(command(server))
    server.token = RENEWED
    assert expframe.train(command(server, "train.steps=2")).path == run.path
    assert run.step == 2
    for arguments in (["--cfg", "job", *command(server)], ["mode=inspect", f"input={run.path}"]):
        assert main(arguments) == 0
    assert main(["mode=report", "input=outputs", "output=report.html"]) == 0
    assert_no_secret(capsys)


def test_a_sweep_keeps_none_even_in_a_traceback(server, capsys):
    swept = f"data.dev.source='{url(server, 'dev.src')}',dev.src"
    assert main(["-m", *command(server, swept, "optimizer.lr=1e30")]) == 1
    assert len(list(Path("outputs").rglob("traceback.txt"))) == 2
    assert_no_secret(capsys)


def test_without_its_token_a_run_continues_from_the_cache_or_asks_for_the_url(server, capsys):
    run = expframe.train(command(server))
    printed = capsys.readouterr().out.splitlines()[-1]
    assert expframe.train(shlex.split(printed)[3:]).path == run.path
    assert expframe.train([at(run), "train.steps=0"]).status == "finished"
    shutil.rmtree(cache_root())
    with pytest.raises(UserError, match="Give the whole URL"):
        expframe.train([at(run)])
    assert "loss" in run.evaluate([f"data.train.source={url(server, 'train.src')}"])


def test_a_run_that_an_older_release_named_after_its_token_is_continued(server, monkeypatch, capsys):
    first, run = command(server), expframe.train(command(server))
    with monkeypatch.context() as patch:
        patch.setattr(identity, "redact", str)
        patch.setattr(identity, "without_credentials", str)
        old = run.path.rename(run.path.with_name(identity.slug(parse(first))))
    hidden = redact(url(server, "")).rpartition("=")[2]
    for file in (old / "run.json", old / "config.yaml"):
        file.write_text(file.read_text().replace(hidden, FIRST))
    assert FIRST in json.loads((old / "run.json").read_text())["overrides"]["data.train.source"]
    assert main(["mode=report", "input=outputs", "output=report.html"]) == 0
    assert FIRST not in Path("report.html").read_text()

    server.token = RENEWED
    assert expframe.train([*first, "train.steps=2"]).path == old
    assert resolve(command(server)).folder.path.absolute() == old
    assert not any(FIRST.encode() in content for content in snapshot(old).values())
    old.rename(capsys.readouterr().err.partition("Rename it to ")[2].splitlines()[0])
    assert (resolve(first).folder.path.absolute(), run.step) == (run.path, 2)


def test_a_file_that_an_older_release_downloaded_is_found_after_its_token_has_expired(server, monkeypatch):
    address = url(server, "train.src")
    with monkeypatch.context() as patch:
        patch.setattr(downloads, "redact", str)
        locate(address)
    server.token = RENEWED
    assert locate(address) == locate(redact(address))
