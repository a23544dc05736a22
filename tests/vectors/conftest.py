from itertools import count

import pytest

from expframe.vectors import selection
from expframe.vectors.formats import base, vectorized


@pytest.fixture
def write(tmp_path):
    """Puts bytes, or text as UTF-8, in a new file whose name says nothing of its format."""
    numbers = count()

    def write(content):
        path = tmp_path / f"vectors{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def tune(monkeypatch):
    """Makes small files meet what large ones do: block boundaries and the columnar parser."""

    def tune(*, columnar, block=1 << 20, batch=1 << 20):
        monkeypatch.setattr(vectorized, "_MIN_VALUES", 0 if columnar else 1 << 60)
        monkeypatch.setattr(base, "BLOCK_BYTES", block)
        monkeypatch.setattr(selection, "_BATCH_BYTES", batch)

    return tune


@pytest.fixture(
    params=[{"columnar": False}, {"columnar": True}, {"columnar": True, "block": 1, "batch": 1}],
    ids=["exact", "columnar", "boundary-at-every-byte"],
)
def any_parser(request, tune):
    tune(**request.param)
