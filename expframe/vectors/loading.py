"""The call for scripts and notebooks: a file's vectors, in memory."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from expframe.vectors.store import open_vectors


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    """Words in the file's order and spelling, and their float32 rows: [len(words), width]."""

    words: list[str]
    matrix: NDArray[np.float32]

    def __repr__(self) -> str:
        return f"Vectors({len(self.words):,} words x {self.matrix.shape[1]:,})"


def load(path: str | os.PathLike[str], words: Iterable[str] | None = None, *, encoding: str = "utf-8") -> Vectors:
    """Reads a word2vec (text or binary) or GloVe file, plain or gzipped, whatever its name.

    With `words`, only those are parsed, and any that the file lacks are left out. `encoding` is that of the file's
    words. The result is cached on disk until the file changes.
    """
    # A lone string is passed on as it is, to be refused rather than taken for a list of letters.
    wanted = words if words is None or isinstance(words, str) else list(words)
    store = open_vectors(os.fspath(path), words=wanted, encoding=encoding)
    return Vectors(store.words, store.take(np.arange(len(store.words))))
