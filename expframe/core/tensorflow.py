"""The one place that imports TensorFlow, quietly and with its fastest kernels."""

import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

__all__ = ["Tensor", "tf", "v1"]

Tensor: TypeAlias = Any


@contextmanager
def _banners_held_back() -> Iterator[None]:
    """Native code prints banners that no log level silences. They are shown only if the import fails."""
    with tempfile.TemporaryFile() as held:
        original = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            os.dup2(original, 2)
            os.close(original)


if "tensorflow" not in sys.modules:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves oneDNN off on some processors where it makes training half as fast again.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

with _banners_held_back():
    import tensorflow as tf

v1 = tf.compat.v1
