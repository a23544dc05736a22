"""Freed memory goes back to the system during training."""

import platform
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from expframe.hooks import memory


def resident_bytes():
    return 1024 * int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_holes_in_the_heap_are_given_back_once_some_seconds_have_passed(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(memory, "time", clock)
    hook, blocks = memory.MemoryHook(), [b"x" * size for size in [100_000, 90_000] * 1000]
    del blocks[::2]
    before = resident_bytes()
    hook.after_run(None, None)
    assert before - resident_bytes() < 20e6
    clock.monotonic = lambda: 60
    hook.after_run(None, None)
    assert before - resident_bytes() > 50e6
