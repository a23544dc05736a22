"""Parses the numbers that most vector files consist of, such as -0.038194, eight digits at a time.

They have one digit before the point and up to eight after it. This is quicker than a general parser, and gives
the same bits: the digits make an exact integer, and one division in float64 rounds it correctly.
"""

import numpy as np
from numpy.typing import NDArray

_NEWLINE, _SPACE, _MINUS = b"\n -"
_DECIMALS = 8
# The 16 bytes from a number's first digit on. NumPy copies items of that size quickest.
_NUMBER = np.dtype([("whole_and_point", "<u2"), ("decimals", "<u8"), ("unused", "V6")])
_ZERO_AND_POINT = np.uint16(int.from_bytes(b"0.", "little"))
# Entry n keeps the first n bytes of eight.
_MASKS = np.array([256**length - 1 for length in range(_DECIMALS + 1)], np.uint64)
_EVERY_BYTE = 0x0101010101010101
_ZEROS, _TOP_BITS, _TEN_TO_TOP_BIT = (np.uint64(byte * _EVERY_BYTE) for byte in (ord("0"), 0x80, 0x80 - 10))


def parse_decimals(lines: bytes | memoryview, width: int) -> NDArray[np.float32] | None:
    """[lines, width], with NaN in the rows that hold other numbers.

    None unless each line is a word and `width` fields, between single spaces. All lines or none may end in a space.
    """
    padded = b"".join([lines, bytes(_NUMBER.itemsize + 1)])
    content = np.frombuffer(padded, np.uint8)
    is_newline = content == _NEWLINE
    count, separators = np.count_nonzero(is_newline), np.flatnonzero(is_newline | (content == _SPACE))
    if not count or len(separators) not in (count * (width + 1), count * (width + 2)):
        return None
    ends = separators.reshape(count, -1)
    if not is_newline[ends[:, -1]].all() or (ends[:, -1] - ends[:, width] > 1).any():
        return None

    starts = ends[:, :width] + 1
    is_negative = content.take(starts) == _MINUS
    starts += is_negative
    numbers = np.ndarray((len(lines) + 2,), f"V{_NUMBER.itemsize}", padded, strides=(1,))[starts].view(_NUMBER)
    lengths = np.subtract(ends[:, 1 : width + 1], starts, out=starts)
    lengths -= len("0.")
    whole, digits = numbers["whole_and_point"] - _ZERO_AND_POINT, numbers["decimals"] ^ _ZEROS
    digits &= _MASKS.take(lengths, mode="clip")
    # A byte above 9 has its top bit set, or gets it.
    others = np.bitwise_or.reduce((digits + _TEN_TO_TOP_BIT) | digits, axis=1) & _TOP_BITS
    is_plain = (others == 0) & (whole.max(axis=1) < 10) & (lengths.max(axis=1) <= _DECIMALS)

    scaled = _join_digits(digits).astype(np.int32)
    scaled += whole * np.int32(10**_DECIMALS)
    matrix = (scaled / 10**_DECIMALS).astype(np.float32)
    # Setting the sign bit is quicker than a choice, and also keeps -0.
    matrix.view(np.uint32)[...] |= np.left_shift(is_negative, 31, dtype=np.uint32)
    matrix[~is_plain] = np.nan
    return matrix


def _join_digits(digits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """From a digit in each byte, the first in the lowest, to their number. Each round joins neighbours, in place."""
    for size, kept in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, None)):
        digits *= np.uint64((10**size << 8 * size) + 1)
        digits >>= np.uint64(8 * size)
        if kept:
            digits &= np.uint64(kept)
    return digits
