"""Parses many regular lines at once, and declines the others."""

import numpy as np
from numpy.typing import NDArray

# Below this, importing polars takes longer than parsing line by line.
FEWEST_VALUES = 200_000


def parse_columns(lines: bytes, count: int, width: int) -> NDArray[np.float32]:
    """[count, width] from whole lines. One that is not just a field and `width` numbers comes back not finite."""
    if count * width < FEWEST_VALUES:
        return _declined(count, width)
    lines = lines.replace(b"\t", b" ")
    if fields := _even_fields(lines, count, width):
        matrix = _read(lines, count, width, fields)
        if np.isfinite(matrix).all():
            return matrix

    # A few odd lines must not send all their neighbours to the slow parser.
    rows = [line.partition(b" ")[2].strip() for line in lines.split(b"\n")[:count]]
    rows = [row if row.count(b" ") == width - 1 else b" ".join(row.split()) for row in rows]
    regular = [index for index, row in enumerate(rows) if row.count(b" ") == width - 1]
    matrix = _declined(count, width)
    if regular:
        matrix[regular] = _read(
            b"".join([b"_ %b\n" % rows[index] for index in regular]), len(regular), width, 1 + width
        )
    return matrix


def _even_fields(lines: bytes, count: int, width: int) -> int | None:
    """The number of fields in every line, provided that none turns out to be short of values.

    polars does not reliably report surplus fields, so they are ruled out by counting spaces.
    """
    content = np.frombuffer(lines, np.uint8)
    spaces = content == ord(" ")
    # word2vec and fastText end every line with a space, which makes an empty last field.
    ending = next((ending for ending in (b"\n", b"\r\n") if lines.endswith(b" " + ending)), b"")
    fields = 1 + width + bool(ending)
    if np.count_nonzero(spaces) != count * (fields - 1):
        return None
    for byte in ending:
        content = content[1:]
        spaces = spaces[:-1] & (content == byte)
    return fields if not ending or np.count_nonzero(spaces) == count else None


def _declined(count: int, width: int) -> NDArray[np.float32]:
    return np.full((count, width), np.nan, np.float32)


def _read(lines: bytes, count: int, width: int, fields: int) -> NDArray[np.float32]:
    import polars as pl

    # Float64 for the same two roundings as the exact parser. Words are read as numbers too, and dropped, so that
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
        return _declined(count, width)
    if frame.shape != (count, fields):
        return _declined(count, width)
    matrix = np.empty((width, count), np.float32)
    with np.errstate(over="ignore"):
        for row, column in zip(matrix, frame.get_columns()[1:], strict=False):
            row[:] = column.to_numpy()
    return np.ascontiguousarray(matrix.T)
