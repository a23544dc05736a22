"""Parsed vectors on disk, from which tables of any size are filled a chunk at a time."""

import threading
import weakref
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from expframe.core.console import warn
from expframe.core.errors import UserError
from expframe.vectors.caching import MATRIX, parsed
from expframe.vectors.reading import Summary
from expframe.vectors.selection import Selection
from expframe.vectors.spelling import checked_encoding

# Rows nearer to each other than _GAP_BYTES are fetched in one read, of at most _SPAN_BYTES.
_GAP_BYTES = 1 << 15
_SPAN_BYTES = 1 << 20


class VectorStore:
    """The vectors kept from a file.

    `words` are in the file's order and spelling, none twice. `total` counts all of the file's vectors, kept or not.
    `checksum` identifies its decompressed content, as "algorithm:hex".
    """

    def __init__(self, matrix_path: Path, words: list[str], summary: Summary) -> None:
        self.words = words
        self.width = summary.width
        self.total = summary.total
        self.checksum = summary.checksum
        self._count = len(words)
        # Held open, so that deleting the cache does no harm to a table that is half filled.
        self._file = matrix_path.open("rb")
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def take(self, rows: NDArray[np.integer[Any]]) -> NDArray[np.float32]:
        """A fresh [len(rows), width] array. `rows` index `words`, in any order and with any repeats."""
        rows = np.asarray(rows)
        if not rows.size:
            return np.empty((0, self.width), np.float32)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= self._count:
            raise IndexError(f"rows must be a list of whole numbers from 0 to {self._count - 1:,}")
        rows = rows.astype(np.int64, copy=False)
        if (np.diff(rows) == 1).all():
            return self._read(int(rows[0]), len(rows))
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        offsets = rows * (4 * self.width)
        breaks = np.flatnonzero((np.diff(offsets) > _GAP_BYTES) | (np.diff(offsets // _SPAN_BYTES) > 0)) + 1
        taken = np.empty((len(rows), self.width), np.float32)
        for start, stop in pairwise([0, *breaks.tolist(), len(rows)]):
            low, high = int(rows[start]), int(rows[stop - 1])
            taken[order[start:stop]] = self._read(low, high - low + 1)[rows[start:stop] - low]
        return taken

    def _read(self, start: int, count: int) -> NDArray[np.float32]:
        span = np.empty((count, self.width), "<f4")
        with self._lock:
            self._file.seek(4 * self.width * start)
            if self._file.readinto(span.data) != span.nbytes:
                raise UserError(f"{self._file.name} was cut short while in use. Run the command again.")
        return span.astype(np.float32, copy=False)


def open_vectors(
    location: str,
    *,
    words: Collection[str] | None = None,
    first: int | None = None,
    fold_case: bool = False,
    encoding: str = "utf-8",
) -> VectorStore:
    """Parses a file, or finds it parsed in the cache, and warns of its oddities either way.

    Keeps `words` and the `first` vectors of the file, or all if neither is given. Words are compared in NFC, and
    with `fold_case` after `str.casefold`. Only the values of kept vectors and of the file's last are checked.
    """
    selection = Selection(words, first, fold_case)
    with parsed(location, selection, checked_encoding(encoding)) as (folder, kept, summary):
        for oddity in summary.oddities:
            warn(f"{location}: {oddity}")
        return VectorStore(folder / MATRIX, kept, summary)
