"""Reads any rows of a matrix that is stored in a file: an .npy, a safetensors tensor or a cache entry.

It is read rather than memory-mapped, so that rows already used do not count towards the process's memory.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from expframe.core import UserError
from expframe.files.npy import read_header

# Beyond these sizes a file is taken to be damaged. Even within them, never allocate from the sizes a header claims.
MAX_VECTORS = 2**31 - 1
MAX_WIDTH = 65_536
# NumPy has no such type, so its bits are read as integers.
BFLOAT16 = np.dtype("<u2")

# Rows nearer to each other than _GAP_BYTES are fetched in one read, of at most _SPAN_BYTES.
_GAP_BYTES = 1 << 15
_SPAN_BYTES = 1 << 20
_CHUNK_VALUES = 1 << 21


@dataclass(frozen=True)
class Layout:
    """How a [count, width] matrix lies in its file, from byte `offset` on."""

    count: int
    width: int
    dtype: np.dtype[Any]
    offset: int = 0
    fortran_order: bool = False

    @property
    def end(self) -> int:
        return self.offset + self.count * self.width * self.dtype.itemsize

    def check(self, location: str, file: BinaryIO) -> None:
        if not 0 < self.count <= MAX_VECTORS or not 0 < self.width <= MAX_WIDTH:
            raise UserError(
                f"{location} announces {self.count:,} vectors of {self.width:,} values, and the limits are 1 to "
                f"{MAX_VECTORS:,} vectors of 1 to {MAX_WIDTH:,} values. It may be damaged, or transposed."
            )
        if (size := os.fstat(file.fileno()).st_size) < self.end:
            raise UserError(
                f"{location} has {size:,} bytes, and its {self.count:,} vectors of {self.width:,} values need "
                f"{self.end:,}. The download may have been cut short."
            )


def row_chunks(count: int, width: int) -> Iterator[NDArray[np.intp]]:
    """The row numbers below `count`, in chunks of a few megabytes of values."""
    step = max(1, _CHUNK_VALUES // width)
    for start in range(0, count, step):
        yield np.arange(start, min(count, start + step))


def check_finite(values: NDArray[np.float32], name_row: Callable[[int], str]) -> None:
    if not np.isfinite(values).all():
        raise UserError(
            f"{name_row(int(np.isfinite(values).all(axis=1).argmin()))} has a value that is not finite in float32. "
            "The file is damaged, or the training that made it diverged."
        )


class Matrix:
    """A stored matrix whose rows are read on demand, as float32, and checked to be finite unless it is `trusted`."""

    def __init__(self, location: str, file: BinaryIO, layout: Layout, *, trusted: bool = False) -> None:
        self.layout, self._location, self._trusted = layout, location, trusted
        # Held open, so that deleting the file does no harm to a table that is half filled.
        self._file = os.fdopen(os.dup(file.fileno()), "rb")
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def take(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """A fresh [len(rows), width] array, for one or more rows that exist."""
        taken = self._read(int(rows[0]), len(rows)) if (np.diff(rows) == 1).all() else self._gather(rows)
        if not self._trusted:
            check_finite(taken, lambda index: f"{self._location}: row {rows[index]:,} (counted from 0)")
        return taken

    def checksum(self, words: list[str]) -> str:
        """Identifies the stored values together with the words that go with them."""
        digest = xxhash.xxh3_128("\n".join(words).encode(errors="surrogatepass"))
        block = np.empty(_SPAN_BYTES, np.uint8)
        for offset in range(self.layout.offset, self.layout.end, _SPAN_BYTES):
            digest.update(self._fill(block[: self.layout.end - offset], offset).data)
        return f"xxh3_128:{digest.hexdigest()}"

    def _gather(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        layout = self.layout
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        row_bytes = layout.width * layout.dtype.itemsize
        # In Fortran order, a span costs one read for each column, so only longer spans are worth it.
        gap, span = (_GAP_BYTES * layout.width, 16 * _SPAN_BYTES) if layout.fortran_order else (_GAP_BYTES, _SPAN_BYTES)
        offsets = rows * row_bytes
        breaks = np.flatnonzero((np.diff(offsets) > gap) | (np.diff(offsets // span) > 0)) + 1
        taken = np.empty((len(rows), layout.width), np.float32)
        for start, stop in pairwise([0, *breaks.tolist(), len(rows)]):
            low, high = int(rows[start]), int(rows[stop - 1])
            taken[order[start:stop]] = self._read(low, high - low + 1)[rows[start:stop] - low]
        return taken

    def _read(self, start: int, count: int) -> NDArray[np.float32]:
        layout, size = self.layout, self.layout.dtype.itemsize
        span = np.empty((count, layout.width), layout.dtype, "F" if layout.fortran_order else "C")
        if layout.fortran_order:
            for index, column in enumerate(span.T):
                self._fill(column, layout.offset + size * (index * layout.count + start))
        else:
            self._fill(span, layout.offset + size * layout.width * start)
        if layout.dtype == BFLOAT16:
            return (span.astype(np.uint32) << 16).view(np.float32)
        with np.errstate(over="ignore"):
            return span.astype(np.float32, "C", copy=False)

    def _fill(self, array: NDArray[Any], offset: int) -> NDArray[Any]:
        with self._lock:
            self._file.seek(offset)
            if self._file.readinto(array.view(np.uint8).data) != array.nbytes:
                raise UserError(f"{self._location} was cut short while in use. Run the command again.")
        return array


def open_npy(location: str, file: BinaryIO) -> Matrix:
    shape, fortran_order, dtype, offset = read_header(file, location)
    if dtype.kind != "f" or len(shape) != 2:
        raise UserError(
            f"{location} is an array of {dtype} with shape {list(shape)}. Vectors are a matrix of floats with a row "
            "for each word."
        )
    layout = Layout(shape[0], shape[1], dtype, offset, fortran_order)
    layout.check(location, file)
    return Matrix(location, file, layout)
