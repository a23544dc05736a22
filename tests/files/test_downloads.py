import gzip
import hashlib
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.request import HTTPRedirectHandler

import pytest

import expframe
from expframe.core.errors import UserError
from expframe.files import downloads
from expframe.files.cache import cache_root
from expframe.files.inputs import checksum, locate, open_input
from tests.support import serving

BODY = gzip.compress(b"a line\n" * 100, mtime=0)
HEX = hashlib.sha256(BODY).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        if server.faults:
            self.wfile.write(server.faults.pop(0))
            # Closing with no time to linger resets the connection.
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", server.resets, 0))
            return os.close(self.connection.detach())
        moved = self.path == "/moved"
        self.send_response(server.redirect if moved else server.status)
        for name, value in ({"Location": "/a.gz"} if moved else server.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if moved else server.body)
        server.sent.set()
        return server.may_close.wait(10)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(downloads, "_FIRST_WAIT_SECONDS", 0)
    with serving(Handler, monkeypatch) as server:
        server.asked, server.status, server.body, server.headers = [], 200, BODY, {}
        server.faults, server.resets, server.redirect = [], False, 302
        server.sent, server.may_close = threading.Event(), threading.Event()
        server.may_close.set()
        server.url = f"{server.root}/a.gz"
        yield server
        server.may_close.set()


def copies():
    return list(cache_root().rglob("a.gz"))


@pytest.mark.parametrize("fragments", [("", f"#sha256={HEX}"), (f"#sha256={HEX}", "")], ids=["later", "at first"])
def test_a_url_is_fetched_once_whenever_its_sha256_is_given(server, fragments):
    for fragment in fragments:
        with open_input(server.url + fragment) as stream:
            assert stream.read() == b"a line\n" * 100
    assert (checksum(server.url), server.asked, [locate(server.url)]) == (HEX, ["/a.gz"], copies())


def test_a_redirect_is_followed_and_an_unsafe_name_stays_in_the_cache(server):
    assert locate(f"{server.root}/moved").read_bytes() == BODY
    assert locate(f"{server.root}/..%2F..%2Fé b").resolve().parents[1] == (cache_root() / "downloads").resolve()


def test_a_permanent_redirect_is_followed_also_where_urllib_does_not_know_it(server, monkeypatch):
    monkeypatch.delattr(HTTPRedirectHandler, "http_error_308", raising=False)
    server.redirect = 308
    assert locate(f"{server.root}/moved").read_bytes() == BODY


@pytest.mark.parametrize("resets", [False, True])
@pytest.mark.parametrize(
    "fault",
    [
        b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 429 Slow down\r\nContent-Length: 0\r\n\r\n",
        b"",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" + bytes(999),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nff\r\nshort",
    ],
)
def test_a_busy_server_and_a_dropped_connection_are_tried_again(server, capsys, fault, resets):
    server.faults, server.resets = [fault] * 2, resets
    assert (locate(f"{server.url}#sha256={HEX}").read_bytes(), len(server.asked)) == (BODY, 3)
    assert "Downloading it again (attempt 3 of 5)" in capsys.readouterr().err


@pytest.mark.parametrize(("status", "waits"), [(502, [1, 2, 4, 8]), (403, [])])
def test_the_waits_grow_and_end_and_a_refusal_is_final(server, monkeypatch, status, waits):
    waited, server.status = [], status
    monkeypatch.setattr(downloads, "_FIRST_WAIT_SECONDS", 1)
    monkeypatch.setattr(time, "sleep", waited.append)
    with pytest.raises(UserError, match=f"cannot be downloaded: the server answered {status}"):
        locate(server.url)
    assert (waited, len(server.asked)) == (waits, len(waits) + 1)


def test_the_proxy_of_the_environment_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.root)
    url = server.url.replace("127.0.0.1", "localhost")
    assert (locate(url).read_bytes(), server.asked) == (BODY, [url])


def test_a_new_sha256_fetches_the_new_content(server):
    locate(server.url)
    server.body = b"new"
    assert locate(f"{server.url}#sha256={hashlib.sha256(b'new').hexdigest()}").read_bytes() == b"new"


@pytest.mark.parametrize(
    ("fault", "fragment", "complaint"),
    [
        ({"status": 404}, "", "answered 404 Not Found"),
        ({"headers": {"Content-Length": "1000"}}, "", f"closed after {len(BODY)} of 1,000 bytes"),
        ({"headers": {"Transfer-Encoding": "chunked"}, "body": b"ff\r\nshort"}, "", "closed before the end"),
        ({"body": b"\n<!DOCTYPE html><title>Sign in</title>"}, "", "a web page"),
        ({"body": b""}, "", "sent nothing"),
        ({"body": BODY[:-1]}, f"#sha256={HEX}", f"and not {HEX}"),
    ],
)
def test_a_failed_download_is_explained_and_not_kept(server, fault, fragment, complaint):
    vars(server).update(fault)
    with pytest.raises(UserError, match=complaint):
        locate(server.url + fragment)
    assert copies() == []
    server.status, server.body, server.headers = 200, BODY, {}
    assert locate(server.url + fragment).read_bytes() == BODY


def test_a_silent_server_is_given_up_on(server, monkeypatch):
    monkeypatch.setattr(downloads, "_TIMEOUT_SECONDS", 0.05)
    server.may_close.clear()
    with pytest.raises(UserError, match="timed out"):
        locate(server.url)


def test_a_kill_leaves_nothing_to_be_trusted(server):
    server.may_close.clear()
    command = [sys.executable, "-B", "-c", f"from expframe.files.inputs import locate; locate({server.url!r})"]
    with subprocess.Popen(command, cwd=Path(expframe.__file__).parents[1]) as job:
        assert server.sent.wait(30)
        job.kill()
    server.may_close.set()
    assert (locate(server.url).read_bytes(), len(server.asked), len(copies())) == (BODY, 2, 1)


def test_jobs_that_start_together_download_once(server):
    with ThreadPoolExecutor(4) as pool:
        assert [path.read_bytes() for path in pool.map(locate, [server.url] * 4)] == [BODY] * 4
    assert len(server.asked) == 1


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"cut")], ids=["deleted", "cut"])
def test_a_damaged_copy_is_fetched_again(server, damage):
    damage(locate(server.url))
    assert locate(server.url).read_bytes() == BODY


def test_progress_is_measured_against_the_announced_size(server, monkeypatch):
    shown = []

    @contextmanager
    def progress(title, total):
        yield lambda done, note: shown.append((title, done / total))

    monkeypatch.setattr(downloads, "progress", progress)
    server.headers = {"Content-Length": str(len(BODY))}
    locate(server.url)
    assert shown == [("Downloading a.gz", 1.0)]


def test_a_cache_that_cannot_be_written_is_explained(server, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("EXPFRAME_CACHE", "file")
    with pytest.raises(UserError, match="Set EXPFRAME_CACHE"):
        locate(server.url)
