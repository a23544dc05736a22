"""Finds the lines of a block of text and how each starts, making no Python object for a line until it is picked.

This is all the work that an unwanted line costs.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from expframe.vectors.formats.reader import Records

# Words that end within this many bytes are found all at once, and the few others one by one.
_WINDOW = 32
_TAB, _NEWLINE, _SPACE = b"\t\n "


class LineBlock:
    """The whole lines of `rest + more` that are not blank."""

    def __init__(self, rest: bytes, more: bytes, first_number: int) -> None:
        # The padding gives the last line a full window, and makes the length a multiple of eight.
        size = len(rest) + len(more)
        self._data = data = b"".join([rest, more, bytes(_WINDOW + -size % 8)])
        content = np.frombuffer(data, np.uint8)
        ends = _newlines(content)
        bounds = np.concatenate([[0], ends + 1])
        begins = bounds[:-1]
        self.line_count = len(ends)
        self.rest = data[bounds[-1] : size]

        windows = sliding_window_view(content, _WINDOW)[begins]
        lengths = (windows <= _SPACE).argmax(axis=1)
        stops = content[begins + lengths]
        filled = np.ones(len(ends), bool)
        for index in np.flatnonzero((lengths == 0) | ((stops != _SPACE) & (stops != _TAB))).tolist():
            line = data[begins[index] : ends[index]]
            filled[index] = bool(line.strip())
            lengths[index] = len(line.partition(b" ")[0].partition(b"\t")[0])
        begins, lengths = begins[filled], lengths[filled]
        self._spans = np.stack([begins, begins + lengths, ends[filled] + 1])
        self.numbers = np.flatnonzero(filled) + first_number

        # Each start is gathered with the byte after it, which then becomes its newline.
        after = np.cumsum(lengths + 1)
        starts = content[np.repeat(begins + lengths + 1 - after, lengths + 1) + np.arange(after[-1:].sum())]
        starts[after - 1] = _NEWLINE
        self.starts = starts[:-1].tobytes()

    def pick(self, indices: Sequence[int]) -> Records:
        data = self._data
        if len(indices) == self.line_count:
            return Records(self.starts.split(b"\n"), self.numbers.tolist(), [memoryview(data)[: self._spans[2, -1]]])
        chosen = np.asarray(indices, np.intp)
        spans = self._spans[:, chosen].T.tolist()
        return Records(
            [data[begin:middle] for begin, middle, _ in spans],
            self.numbers[chosen].tolist(),
            [data[begin:end] for begin, _, end in spans],
        )


def _newlines(content: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Twice as fast as a plain np.flatnonzero, by first passing over the empty stretches eight bytes at a time."""
    flags = (content == _NEWLINE).view(np.uint64)
    groups = np.flatnonzero(flags != 0)
    within = np.flatnonzero(flags[groups].view(bool))
    return groups[within >> 3] * 8 + (within & 7)
