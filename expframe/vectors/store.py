"""Opens vectors without loading them, so that embedding tables of any size can be filled a chunk at a time."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from expframe.core import UserError, explaining_unreadable, warn
from expframe.files.inputs import locate
from expframe.files.locations import parse_location
from expframe.files.npy import is_npy
from expframe.files.text import canonical_encoding, read_word_list
from expframe.vectors.formats import huggingface
from expframe.vectors.formats.base import Summary
from expframe.vectors.matrix import Matrix, open_npy
from expframe.vectors.parsing import needless_word_list_error, npy_summary, parse_cached
from expframe.vectors.selection import Selection
from expframe.vectors.spelling import WORD_MARKS, WordSurvey


class VectorStore:
    """The selected vectors of a file. Words are in memory, and rows are read from disk on demand.

    `words` are in the file's order and spelling, none twice; after them come those in `composed`, which the file
    lacks and which were made from subwords. If `bare`, the rows have no words, and all of them are kept. `count`
    rows are kept, of the file's `total`. `checksum` identifies its decompressed content, as "algorithm:hex".
    If `is_respelt`, the file has subwords, and `words` are spelt as `WordMark.rows_by_word` gives them.
    """

    def __init__(self, matrix: Matrix, words: list[str], summary: Summary, rows: np.ndarray | None = None) -> None:
        self.words, self.summary = words, summary
        self.width, self.total, self.checksum, self.bare = summary.width, summary.total, summary.checksum, summary.bare
        self.composed = frozenset(words[len(words) - summary.composed :])
        self.count = summary.total if summary.bare else len(words)
        self.shape = self.count, self.width
        self.is_respelt = False
        self._matrix = matrix
        # Each word's row in the matrix, if the matrix also holds rows that were not selected.
        self._rows = rows

    def take(self, rows: NDArray[np.integer[Any]]) -> NDArray[np.float32]:
        """A fresh [len(rows), width] array. `rows` index `words` or the bare rows, in any order, with any repeats."""
        rows = np.asarray(rows)
        if not rows.size:
            return np.empty((0, self.width), np.float32)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= self.count:
            raise IndexError(f"rows must be a list of whole numbers from 0 to {self.count - 1:,}")
        return self._matrix.take(rows.astype(np.int64, copy=False) if self._rows is None else self._rows[rows])

    def as_whole_words(self, mark: str, selection: Selection) -> "VectorStore":
        """Selects from a store of all the subwords of a file, by the words that they stand for."""
        by_word = WORD_MARKS[mark].rows_by_word(self.words)
        kept, chosen, _ = selection.choose(list(by_word))
        rows = np.fromiter(by_word.values(), np.int64)[chosen]
        store = VectorStore(self._matrix, kept, self.summary, rows if self._rows is None else self._rows[rows])
        store.is_respelt = True
        return store


def open_vectors(
    location: str,
    *,
    words: Collection[str] | None = None,
    first: int | None = None,
    fold_case: bool = False,
    encoding: str = "utf-8",
    word_list: str | None = None,
    spelt_like: Collection[str] | None = None,
) -> VectorStore:
    """Opens an .npy or safetensors table in place, or any other file through the cache, and prints its warnings.

    Keeps `words` and the `first` vectors of the file, or all if neither is given. Words are compared in NFC, and
    with `fold_case` after `str.casefold`. Only the values of kept vectors and of the file's last are checked; in a
    table that is read in place, not until they are taken. `word_list` locates the words of an .npy, one a line.

    A file of subwords is respelt, so that `▁the` is found as `the`, unless the caller's words have the file's mark too.
    Those are `spelt_like`, or else `words`. With neither, the file keeps its spelling.
    """
    selection = Selection(words, first, fold_case)
    store = open_quietly(location, selection, encoding, word_list)
    mark, callers = store.summary.word_mark, words if spelt_like is None else spelt_like
    if mark and callers is not None and not WORD_MARKS[mark].is_used_in(callers):
        # What a piece stands for depends on the others. Vocabularies of subwords are small, so all are read.
        everything = open_quietly(location, Selection(None, None, False), encoding, word_list)
        store = everything.as_whole_words(mark, selection)
    for warning in store.summary.warnings:
        warn(f"{location}: {warning}")
    return store


def open_quietly(location: str, selection: Selection, encoding: str, word_list: str | None) -> VectorStore:
    """As `open_vectors`, but leaves the warnings in the store's summary."""
    encoding = canonical_encoding(encoding)
    path = None if parse_location(location).model else locate(location)
    start = _first_bytes(location, path)
    if path is None or path.is_dir() or huggingface.is_safetensors(start):
        if word_list is not None:
            raise needless_word_list_error(location)
        words, matrix, commit = huggingface.open_table(location, path)
        checksum = matrix.checksum(words)
        summary = Summary(huggingface.FORMAT, matrix.layout.width, len(words), checksum, [], commit=commit)
        return _select(matrix, words, summary, selection)

    if is_npy(start) and parse_location(location).member is None:
        with path.open("rb") as file:
            matrix = open_npy(location, file)
        words, summary = [], npy_summary(matrix)
    else:
        matrix, words, summary = parse_cached(location, selection if word_list is None else None, encoding)
    if word_list is None:
        return VectorStore(matrix, words, summary)

    warnings: list[str] = []
    words = read_word_list(word_list, encoding, rows=summary.total, on_warning=warnings.append)
    if len(words) != summary.total:
        raise UserError(
            f"{word_list} has {len(words):,} words, and {location} has {summary.total:,} rows. "
            "The list needs one line for each row, in the same order and with no header."
        )
    checksum = xxhash.xxh3_128_hexdigest("\n".join([summary.checksum, *words]).encode(errors="surrogatepass"))
    summary = replace(summary, bare=False, checksum=f"xxh3_128:{checksum}", warnings=warnings)
    return _select(matrix, words, summary, selection)


def _first_bytes(location: str, path: Path | None) -> bytes:
    if path is None or path.is_dir():
        return b""
    if not path.is_file():
        raise UserError(f"{location} is a pipe or a device, where a file of vectors is needed.")
    with explaining_unreadable(location), path.open("rb") as file:
        return file.read(16)


def _select(matrix: Matrix, words: list[str], summary: Summary, selection: Selection) -> VectorStore:
    kept, rows, warnings = selection.choose(words)
    summary = replace(summary, warnings=summary.warnings + warnings).with_survey(WordSurvey(words))
    return VectorStore(matrix, kept, summary, rows)
