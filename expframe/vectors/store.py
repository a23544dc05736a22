"""Vectors on disk, from which tables of any size are filled a chunk at a time."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from expframe.core.console import warn
from expframe.core.errors import UserError
from expframe.files.inputs import locate, unreadable
from expframe.files.locations import parse
from expframe.vectors.caching import parsed
from expframe.vectors.matrix import Matrix
from expframe.vectors.selection import Selection
from expframe.vectors.spelling import checked_encoding
from expframe.vectors.summary import Summary
from expframe.vectors.tables import model, npy, safetensors


class VectorStore:
    """The vectors kept from a file.

    `words` are in the file's order and spelling, none twice; after them come those in `composed`, which the file
    lacks and which were made from subwords. If `bare`, the rows have no words, and all of them are kept. `count`
    rows are kept, of the file's `total`. `checksum` identifies its decompressed content, as "algorithm:hex".
    """

    def __init__(
        self, matrix: Matrix, words: list[str], summary: Summary, rows: NDArray[np.int64] | None = None
    ) -> None:
        self.words = words
        self.summary = summary
        self.width = summary.width
        self.total = summary.total
        self.checksum = summary.checksum
        self.bare = summary.bare
        self.composed = frozenset(words[len(words) - summary.composed :])
        self.count = summary.total if summary.bare else len(words)
        self._matrix = matrix
        # Each word's row in the matrix, where that holds others too.
        self._rows = rows

    def take(self, rows: NDArray[np.integer[Any]]) -> NDArray[np.float32]:
        """A fresh [len(rows), width] array. `rows` index `words` or the bare rows, in any order, with any repeats."""
        rows = np.asarray(rows)
        if not rows.size:
            return np.empty((0, self.width), np.float32)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= self.count:
            raise IndexError(f"rows must be a list of whole numbers from 0 to {self.count - 1:,}")
        return self._matrix.take(rows.astype(np.int64, copy=False) if self._rows is None else self._rows[rows])


def open_vectors(
    location: str,
    *,
    words: Collection[str] | None = None,
    first: int | None = None,
    fold_case: bool = False,
    encoding: str = "utf-8",
    word_list: str | None = None,
) -> VectorStore:
    """Opens a table where it lies, parses a file, or finds it parsed in the cache, and warns of its oddities.

    Keeps `words` and the `first` vectors of the file, or all if neither is given. Words are compared in NFC, and
    with `fold_case` after `str.casefold`. Only the values of kept vectors and of the file's last are checked; in a
    table that is read where it lies, not until they are taken. `word_list` locates the words of an .npy, one a line.
    """
    store = open_quietly(location, Selection(words, first, fold_case), encoding, word_list)
    for oddity in store.summary.oddities:
        warn(f"{location}: {oddity}")
    return store


def open_quietly(location: str, selection: Selection, encoding: str, word_list: str | None) -> VectorStore:
    encoding = checked_encoding(encoding)
    path = None if parse(location).model else locate(location)
    start = _stored_start(location, path)
    if path is None or path.is_dir() or safetensors.recognise(start):
        if word_list is not None:
            raise npy.needless_word_list(location)
        words, matrix = model.open_table(location, path)
        summary = Summary(model.FORMAT, matrix.layout.width, len(words), matrix.checksum(words), [])
        return _chosen(matrix, words, summary, selection)

    if npy.recognise(start) and parse(location).member is None:
        with path.open("rb") as file:
            matrix = npy.open_matrix(location, file)
        words, summary = [], npy.summarise(matrix)
    else:
        matrix, words, summary = parsed(location, selection if word_list is None else None, encoding)
    if word_list is None:
        return VectorStore(matrix, words, summary)

    words, oddities = npy.read_word_list(word_list, encoding, summary.total)
    if len(words) != summary.total:
        raise UserError(
            f"{word_list} has {len(words):,} words, and {location} has {summary.total:,} rows. "
            "The list needs one line for each row, in the same order and with no header."
        )
    checksum = xxhash.xxh3_128_hexdigest("\n".join([summary.checksum, *words]).encode(errors="surrogatepass"))
    summary = replace(summary, bare=False, checksum=f"xxh3_128:{checksum}", oddities=oddities)
    return _chosen(matrix, words, summary, selection)


def _stored_start(location: str, path: Path | None) -> bytes:
    if path is None or path.is_dir():
        return b""
    if not path.is_file():
        raise UserError(f"{location} is a pipe or a device, where a file of vectors is needed.")
    try:
        with path.open("rb") as file:
            return file.read(16)
    except OSError as error:
        raise unreadable(location, error) from error


def _chosen(matrix: Matrix, words: list[str], summary: Summary, selection: Selection) -> VectorStore:
    kept, rows, oddities = selection.choose(words)
    return VectorStore(matrix, kept, replace(summary, oddities=summary.oddities + oddities), rows)
