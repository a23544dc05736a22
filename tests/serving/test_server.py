import json
import os
import re
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from expframe.cli import main
from expframe.core.tensorflow import ONEDNN
from tests.serving.support import Client
from tests.support import at, process, sentences, snapshot


def test_a_port_that_is_taken_is_named(reviews, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["mode=serve", at(reviews), f"port={port}"]) == 2
    assert f"cannot listen on port {port} of 127.0.0.1" in capsys.readouterr().err


def test_the_missing_extra_is_named(reviews, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    assert main(["mode=serve", at(reviews)]) == 2
    assert "expframe[serve]" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to handle")
def test_the_command_serves_on_loopback_and_answers_what_it_has_before_sigterm_ends_it(trained):
    before, texts = snapshot(trained.path), sentences(48, "served")
    with process("mode=serve", at(trained), "port=0") as child:
        port = int(re.search(r" at http://127\.0\.0\.1:(\d+)$", child.stdout.readline())[1])
        client = Client(port, "/v1/models/seq2seq_w2v")
        with ThreadPoolExecutor(16) as clients:
            answers = list(clients.map(lambda text: client.predict(inputs=[text])["outputs"]["answer"][0], texts))
        assert answers == trained.predict(texts)

        with closing(HTTPConnection("127.0.0.1", port)) as pending:
            pending.request("POST", f"{client.path}:predict", json.dumps({"inputs": texts * 100}))
            assert client.request("GET", client.path)[0] == 200  # So the server has seen the request before it.
            child.send_signal(signal.SIGTERM)
            assert json.load(pending.getresponse())["outputs"]["answer"] == answers * 100
        _, errors = child.communicate(timeout=60)
    assert (child.returncode, errors) == (0, "")
    assert snapshot(trained.path) == before


@pytest.mark.parametrize(
    ("experiment", "chosen", "expected"),
    [("classify_w2v", None, "0"), ("classify_w2v", "1", "1"), ("seq2seq_w2v", None, "None")],
)
def test_onednn_is_turned_off_unless_the_model_writes_text_or_the_user_chooses(experiment, chosen, expected):
    code = f"""
import os, sys
from dataclasses import replace
from expframe.runs.job import resolve
from expframe.serving.server import serve
os.environ.pop({ONEDNN!r}, None)
os.environ.update({ {ONEDNN: chosen} if chosen else {} })
job = resolve(["+experiment={experiment}"])
sys.modules["expframe.inference.saved_model"] = None  # It stops where it would import TensorFlow.
try:
    serve(replace(job.config, mode="serve", run_dir="run", port=0), job.folder)
except ImportError:
    print(os.environ.get({ONEDNN!r}))
"""
    with process(program=("-c", code)) as child:
        assert child.communicate() == (f"{expected}\n", "")
