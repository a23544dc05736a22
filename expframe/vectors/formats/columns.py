"""Parses many regular lines at once, and declines the others."""

import numpy as np
from numpy.typing import NDArray

# Below this, importing polars takes longer than parsing line by line.
FEWEST_VALUES = 200_000


def parse_columns(rows: list[bytes], width: int) -> NDArray[np.float32]:
    """[len(rows), width] from rows without words. One that is not just `width` numbers comes back not finite."""
    if len(rows) * width < FEWEST_VALUES:
        return np.full((len(rows), width), np.nan, np.float32)
    data = b"\n".join(rows).replace(b"\t", b" ")
    # With no row short of values, the right number of spaces overall means that no row has too many.
    if np.count_nonzero(np.frombuffer(data, np.uint8) == ord(" ")) == len(rows) * (width - 1):
        matrix = _read(data, len(rows), width)
        if np.isfinite(matrix).all():
            return matrix
    rows = [row if row.count(b" ") == width - 1 else b" ".join(row.split()) for row in data.split(b"\n")]
    regular = [index for index, row in enumerate(rows) if row and row.count(b" ") == width - 1]
    matrix = np.full((len(rows), width), np.nan, np.float32)
    if regular:
        matrix[regular] = _read(b"\n".join([rows[index] for index in regular]), len(regular), width)
    return matrix


def _read(data: bytes, count: int, width: int) -> NDArray[np.float32]:
    import polars as pl

    # A row of our own comes first, lest polars take the first bytes for a byte order mark or a compressed stream.
    lead = b" ".join([b"0"] * width) + b"\n"
    # Float64 for the same two roundings as the exact parser.
    schema = dict.fromkeys(map(str, range(width)), pl.Float64())
    try:
        frame = pl.read_csv(
            lead + data, has_header=False, separator=" ", quote_char=None, schema=schema, ignore_errors=True
        )
    except pl.exceptions.PolarsError:
        frame = None
    if frame is None or frame.shape != (count + 1, width):
        return np.full((count, width), np.nan, np.float32)
    with np.errstate(over="ignore"):
        return frame.to_numpy()[1:].astype(np.float32, order="C")
