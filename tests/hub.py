"""A Hugging Face hub on this machine, with one model, org/tiny."""

import hashlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from tests.support import serving

OLD, NEW = "a1" * 20, "b2" * 20


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server = self.server
        server.asked.append(self.path)
        revision, _, name = self.path.removeprefix("/org/tiny/resolve/").partition("/")
        commit = server.main if revision == "main" else revision
        if self.command == "GET":
            server.main = server.next_main or server.main
        body = server.files.get(commit, {}).get(name, b"")
        self.send_response(200 if body else server.status)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("Content-Length", str(len(body)))
        if body:
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
        elif server.error_code:
            self.send_header("X-Error-Code", server.error_code)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@contextmanager
def mock_hub(files, monkeypatch):
    """Serves `files`, by commit and name. Any other gets `status` and `error_code`. Its cache is the folder `hf`."""
    constants = pytest.importorskip("huggingface_hub.constants")
    with serving(Handler, monkeypatch) as server:
        server.files, server.status, server.error_code = dict(files), 404, "EntryNotFound"
        server.asked, server.main, server.next_main, server.constants = [], OLD, None, constants
        settings = {
            "ENDPOINT": server.root,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.root + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HOME": str(Path("hf").absolute()),
            "HF_HUB_CACHE": str(Path("hf", "hub").absolute()),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        yield server
