"""The public interface, for scripts and notebooks: vectors in memory, read from any format and saved as word2vec."""

import io
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from expframe.core import UserError, warn
from expframe.files.outputs import open_output
from expframe.vectors.matrix import row_chunks
from expframe.vectors.store import open_vectors

# Characters that some reader takes for the end of a word. Non-ASCII spaces are safe, and are kept.
_SEPARATOR = re.compile(r"[ \t\n\r\v\f\0]|\A\Z")
# The shortest digits of this one float32 give its neighbour when they are read through float64, as gensim and we do.
_MISREAD_VALUE = np.uint32(0x15AE43FD).view(np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    """Words in the file's order and spelling, and their float32 rows: [len(words), width]. `words` may be empty."""

    words: list[str]
    matrix: NDArray[np.float32]

    def __repr__(self) -> str:
        return f"Vectors({len(self.matrix):,} {'words' if self.words else 'rows'} x {self.matrix.shape[1]:,})"

    def save(self, path: str | os.PathLike[str], *, binary: bool = False) -> None:
        """Writes word2vec text or binary, which reads back exactly. White space in a word becomes `_`."""
        if self.matrix.ndim != 2 or len(self.words) != len(self.matrix):
            raise UserError(
                f"{len(self.words):,} words cannot be saved with a matrix of shape {list(self.matrix.shape)}: "
                "a word2vec file needs a word for each row."
            )
        with open_output(os.fspath(path)) as file:
            _write_word2vec(file, self.words, self.matrix, binary=binary)


def load(
    path: str | os.PathLike[str],
    words: Iterable[str] | None = None,
    *,
    encoding: str = "utf-8",
    word_list: str | os.PathLike[str] | None = None,
) -> Vectors:
    """Reads word2vec, GloVe, fastText or .npy vectors, or a Hugging Face model's token table, whatever their name.

    `path` may be a URL or `hf:ORG/NAME`, and may end in `#member=NAME` or `#sha256=HEX`. With `words`, only those are
    parsed, and any that the file lacks are left out, unless a fastText model makes them from subwords. `word_list`
    is the file of an .npy's words, one a line. `encoding` is that of the words. What had to be parsed is cached on
    disk until the file changes.

    In a file of subwords, asking for `the` gives the row of `▁the`, unless `words` are spelt with such marks too.
    """
    # A lone string is passed on as it is, to be refused rather than taken for a list of letters.
    wanted = words if words is None or isinstance(words, str) else list(words)
    listed = None if word_list is None else os.fspath(word_list)
    store = open_vectors(os.fspath(path), words=wanted, encoding=encoding, word_list=listed)
    if store.bare and wanted is not None:
        raise UserError(f"{os.fspath(path)} has rows without words, so none can be chosen. Name their word_list.")
    return Vectors(store.words, store.take(np.arange(store.count)))


def _write_word2vec(file: BinaryIO, words: Sequence[str], matrix: NDArray[Any], *, binary: bool) -> None:
    spellings = _writable_spellings(words)
    file.write(b"%d %d\n" % matrix.shape)
    for rows in row_chunks(*matrix.shape):
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(matrix[rows], "<f4")
        if not (finite := np.isfinite(values).all(axis=1)).all():
            word = spellings[rows[finite.argmin()]]
            raise UserError(f"The vector of {word!r} has a value that is not finite in float32, and is of no use.")
        bodies = [row.tobytes() for row in values] if binary else _as_text(values)
        names = (word.encode(errors="backslashreplace") for word in spellings[rows[0] : rows[-1] + 1])
        file.write(b"".join([b"%b %b\n" % line for line in zip(names, bodies, strict=True)]))


def _as_text(values: NDArray[np.float32]) -> list[bytes]:
    import polars as pl

    text = io.BytesIO()
    pl.from_numpy(values, orient="row").write_csv(text, include_header=False, separator=" ")
    lines = text.getvalue().splitlines()
    for index in np.flatnonzero((np.abs(values) == _MISREAD_VALUE).any(axis=1)):
        lines[index] = b" ".join(b"%.9g" % value for value in values[index].tolist())
    return lines


def _writable_spellings(words: Sequence[str]) -> list[str]:
    spellings = list(words)
    unsafe = [index for index, word in enumerate(spellings) if _SEPARATOR.search(word)]
    if not unsafe:
        return spellings
    taken = set(spellings)
    for index in unsafe:
        spelling = stem = _SEPARATOR.sub("_", spellings[index])
        number = 1
        while spelling in taken:
            number += 1
            spelling = f"{stem}_{number}"
        taken.add(spelling)
        spellings[index] = spelling
    counted = "1 word is empty or holds" if len(unsafe) == 1 else f"{len(unsafe):,} words are empty or hold"
    warn(
        f"{counted} white space, which word2vec files cannot: "
        f"{words[unsafe[0]]!r} is written as {spellings[unsafe[0]]!r}{', and so on' if len(unsafe) > 1 else ''}."
    )
    return spellings
