"""The public interface, for scripts and notebooks: loads a file's vectors into memory."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from expframe.core.errors import UserError
from expframe.files.outputs import open_output
from expframe.vectors.store import open_vectors
from expframe.vectors.writing import write_word2vec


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
            write_word2vec(file, self.words, [self.matrix], self.matrix.shape[1], binary=binary)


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
    """
    # A lone string is passed on as it is, to be refused rather than taken for a list of letters.
    wanted = words if words is None or isinstance(words, str) else list(words)
    listed = None if word_list is None else os.fspath(word_list)
    store = open_vectors(os.fspath(path), words=wanted, encoding=encoding, word_list=listed)
    if store.bare and wanted is not None:
        raise UserError(f"{os.fspath(path)} has rows without words, so none can be chosen. Name their word_list.")
    return Vectors(store.words, store.take(np.arange(store.count)))
