"""Writes word2vec's text and binary formats."""

import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from expframe.core.console import warn
from expframe.core.errors import UserError
from expframe.vectors.matrix import row_chunks

# Characters that some reader takes for the end of a word. Non-ASCII spaces are safe, and are kept.
_SEPARATOR = re.compile(r"[ \t\n\r\v\f\0]|\A\Z")
# The shortest digits of this one float32 give its neighbour when they are read through float64, as gensim and we do.
_MISREAD_VALUE = np.uint32(0x15AE43FD).view(np.float32)


def write_word2vec(
    file: BinaryIO, words: Sequence[str], blocks: Iterable[NDArray[Any]], width: int, *, binary: bool
) -> None:
    """Writes `words` with the rows of `blocks`, each [n, width], as float32 values that read back exactly.

    The formats cannot hold white space in a word, so it becomes `_`, with a warning.
    """
    spellings = _writable_spellings(words)
    file.write(b"%d %d\n" % (len(spellings), width))
    done = 0
    for block in blocks:
        if block.ndim != 2 or block.shape[1] != width or done + len(block) > len(spellings):
            raise ValueError(f"a block of shape {block.shape} does not fit {len(spellings):,} words x {width:,}")
        for rows in row_chunks(len(block), width):
            with np.errstate(over="ignore"):
                values = np.ascontiguousarray(block[rows], "<f4")
            if not (finite := np.isfinite(values).all(axis=1)).all():
                word = spellings[done + int(finite.argmin())]
                raise UserError(f"The vector of {word!r} has a value that is not finite in float32, and is of no use.")
            bodies = [row.tobytes() for row in values] if binary else _as_text(values)
            names = (word.encode(errors="backslashreplace") for word in spellings[done : done + len(rows)])
            file.write(b"".join([b"%b %b\n" % line for line in zip(names, bodies, strict=True)]))
            done += len(rows)
    if done != len(spellings):
        raise ValueError(f"there are {done:,} rows for {len(spellings):,} words")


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
