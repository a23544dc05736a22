"""The one place that imports TensorFlow.

It does so on first use, because that takes seconds. A config can then be checked against the components' classes, or
shown, without the wait.
"""

import gc
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

__all__ = ["Tensor", "tf", "v1"]

Tensor: TypeAlias = Any


class _OnFirstUse:
    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that look through a module's names must not set off the import.
            raise AttributeError(name)
        return getattr(self._load(), name)


@cache
def _tensorflow() -> Any:
    with importing_tensorflow():
        import tensorflow

    return tensorflow


tf: Any = _OnFirstUse(_tensorflow)
v1: Any = _OnFirstUse(lambda: _tensorflow().compat.v1)


# Native code prints these before any log level applies.
_BANNER = re.compile(rb"WARNING: All log messages before absl|[IWE]0000 00:00:")


@contextmanager
def importing_tensorflow() -> Iterator[None]:
    """Surrounds an import that may be the first of TensorFlow."""
    if "tensorflow" in sys.modules:
        yield
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves oneDNN off on some processors where it makes matrix products twice as fast.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with tempfile.TemporaryFile() as held, _collector_paused():
        original = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            held.seek(0)
            os.write(2, b"".join(line for line in held if not _BANNER.match(line)))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The import makes a million objects and no garbage, and looking for some takes a seventh of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
