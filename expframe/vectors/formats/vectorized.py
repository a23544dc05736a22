"""The fast paths for text: finds and parses many lines at once, with NumPy and polars."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from expframe.vectors.formats.base import Records
from expframe.vectors.formats.decimals import parse_decimals

# Below this, importing polars takes longer than parsing line by line.
_MIN_VALUES = 100_000
# The arrays for this much text stay in the processor's cache, and their memory is used again for the next stretch.
_STRETCH_BYTES = 1 << 20
# Words that end within this many bytes are found all at once, and the few others one by one.
_WINDOW = 32
_TAB, _NEWLINE, _SPACE = b"\t\n "


class LineBlock:
    """The `RecordBlock` for text: the whole, non-blank lines of `rest + more`, and the first field of each.

    No Python object is made for a line until it is picked, so this is all the work that an unwanted line costs.
    """

    def __init__(self, rest: bytes, more: bytes, first_number: int) -> None:
        # The padding gives the last line a full window, and makes the length a multiple of eight.
        size = len(rest) + len(more)
        self._data = data = b"".join([rest, more, bytes(_WINDOW + -size % 8)])
        content = np.frombuffer(data, np.uint8)
        ends = _find_newlines(content)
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

        # Each prefix is gathered with the byte after it, which then becomes its newline.
        after = np.cumsum(lengths + 1)
        prefixes = content[np.repeat(begins + lengths + 1 - after, lengths + 1) + np.arange(after[-1:].sum())]
        prefixes[after - 1] = _NEWLINE
        self.prefixes = prefixes[:-1].tobytes()

    def pick(self, indices: Sequence[int]) -> Records:
        data = self._data
        if len(indices) == self.line_count:
            return Records(self.prefixes.split(b"\n"), self.numbers.tolist(), [memoryview(data)[: self._spans[2, -1]]])
        chosen = np.asarray(indices, np.intp)
        spans = self._spans[:, chosen].T.tolist()
        return Records(
            [data[begin:middle] for begin, middle, _ in spans],
            self.numbers[chosen].tolist(),
            [data[begin:end] for begin, _, end in spans],
        )


def _find_newlines(content: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Twice as fast as a plain np.flatnonzero, by first passing over the empty stretches eight bytes at a time."""
    flags = (content == _NEWLINE).view(np.uint64)
    groups = np.flatnonzero(flags != 0)
    within = np.flatnonzero(flags[groups].view(bool))
    return groups[within >> 3] * 8 + (within & 7)


def parse_columns(lines: bytes, count: int, width: int) -> NDArray[np.float32]:
    """[count, width] from whole lines. The row of any line that is not one field and `width` numbers is not finite."""
    lines = lines.replace(b"\t", b" ")
    lines = lines.replace(b"\r\n", b"\n") if b"\r" in lines else lines
    matrix = _parse_plain(lines, count, width)
    left = np.flatnonzero(np.isnan(matrix[:, 0]))
    if len(left) * width < _MIN_VALUES:
        return matrix
    if len(left) < count:
        each = lines.split(b"\n")
        lines = b"\n".join([*(each[index] for index in left.tolist()), b""])
    matrix[left] = _parse_any(lines, len(left), width)
    return matrix


def _parse_plain(lines: bytes, count: int, width: int) -> NDArray[np.float32]:
    """With NaN in the rows that `parse_decimals` does not take. It gives up where they are most of a stretch."""
    matrix, start, row = np.empty((count, width), np.float32), 0, 0
    while start < len(lines):
        stop = lines.find(b"\n", start + _STRETCH_BYTES) + 1 or len(lines)
        if (rows := parse_decimals(memoryview(lines)[start:stop], width)) is None:
            rows = _nan_rows(lines.count(b"\n", start, stop), width)
        matrix[row : row + len(rows)] = rows
        start, row = stop, row + len(rows)
        if 2 * np.isnan(rows[:, 0]).sum() > len(rows):
            break
    matrix[row:] = np.nan
    return matrix


def _parse_any(lines: bytes, count: int, width: int) -> NDArray[np.float32]:
    if fields := _uniform_field_count(lines, count, width):
        matrix = _read_csv(lines, count, width, fields)
        if np.isfinite(matrix).all():
            return matrix

    # A few irregular lines must not send all their neighbours to the slow parser.
    rows = [line.partition(b" ")[2].strip() for line in lines.split(b"\n")[:count]]
    rows = [row if row.count(b" ") == width - 1 else b" ".join(row.split()) for row in rows]
    regular = [index for index, row in enumerate(rows) if row.count(b" ") == width - 1]
    matrix = _nan_rows(count, width)
    if regular:
        cleaned = b"".join([b"_ %b\n" % rows[index] for index in regular])
        matrix[regular] = _read_csv(cleaned, len(regular), width, 1 + width)
    return matrix


def _uniform_field_count(lines: bytes, count: int, width: int) -> int | None:
    """The number of fields in every line, provided that none turns out to be short of values.

    polars does not reliably report surplus fields, so they are ruled out by counting spaces.
    """
    content = np.frombuffer(lines, np.uint8)
    spaces = content == ord(" ")
    # word2vec and fastText end every line with a space, which makes an empty last field.
    ends_in_space = lines.endswith(b" \n")
    fields = 1 + width + ends_in_space
    if np.count_nonzero(spaces) != count * (fields - 1):
        return None
    return fields if not ends_in_space or np.count_nonzero(spaces[:-1] & (content[1:] == _NEWLINE)) == count else None


def _nan_rows(count: int, width: int) -> NDArray[np.float32]:
    return np.full((count, width), np.nan, np.float32)


def _read_csv(lines: bytes, count: int, width: int, fields: int) -> NDArray[np.float32]:
    import polars as pl

    # Float64 for the same two roundings as `text.parse_line`. Words are read as numbers too, and dropped, so that
    # their bytes need not be text.
    schema = dict.fromkeys(map(str, range(fields)), pl.Float64())
    # polars would take a first word such as "x^" for the start of a compressed stream.
    if not lines[:2].isalnum() and lines[1:2] != b" ":
        lines = b"_" + lines
    try:
        frame = pl.read_csv(
            lines,
            has_header=False,
            separator=" ",
            quote_char=None,
            schema=schema,
            ignore_errors=True,
            encoding="utf8-lossy",
        )
    except pl.exceptions.PolarsError:
        return _nan_rows(count, width)
    if frame.shape != (count, fields):
        return _nan_rows(count, width)
    matrix = np.empty((width, count), np.float32)
    with np.errstate(over="ignore"):
        for row, column in zip(matrix, frame.get_columns()[1:], strict=False):
            row[:] = column.to_numpy()
    return np.ascontiguousarray(matrix.T)
