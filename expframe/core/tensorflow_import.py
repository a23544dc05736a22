"""How TensorFlow is imported, by us or by a user's module: quietly, and with its fastest kernels."""

import gc
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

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
