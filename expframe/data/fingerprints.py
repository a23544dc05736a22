"""A 64-bit hash of each example's content, to find copies within a corpus and across runs.

Runs store these hashes, so the arithmetic must never change. It is all modulo 2**64.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64_intdigest

_BASE = 0x9E3779B97F4A7C15
# Small enough for a block's temporary arrays to stay in the processor's cache.
_VALUES_AT_ONCE = 1 << 16


def of_tokens(types: Sequence[str], ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each text, the polynomial whose coefficients are the hashes of its tokens. See `TokenColumn`."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, types)), np.uint64, len(types))
    cuts = np.unique(np.r_[0, np.searchsorted(offsets, np.arange(0, len(ids), _VALUES_AT_ONCE)), len(offsets) - 1])
    longest = int(np.diff(offsets[cuts]).max(initial=0)) + 1
    powers, inverses = _powers(_BASE, longest), _powers(pow(_BASE, -1, 1 << 64), longest)
    result = np.zeros(len(offsets) - 1, np.uint64)
    for start, stop in pairwise(cuts):
        # The texts of a block make one polynomial, and each one's part of it is then shifted back to the power 0.
        bounds = offsets[start : stop + 1] - offsets[start]
        sums = np.zeros(bounds[-1] + 1, np.uint64)
        np.cumsum(hashes.take(ids[offsets[start] : offsets[stop]]) * powers[: bounds[-1]], out=sums[1:])
        result[start:stop] = np.diff(sums[bounds]) * inverses[bounds[:-1]]
    return result


def of_arrays(values: np.ndarray) -> np.ndarray:
    """For each row, the polynomial whose coefficients are the bits of its numbers as float32."""
    width = values[:1].size
    powers, step = _powers(_BASE, width), max(1, _VALUES_AT_ONCE // max(1, width))
    result = np.zeros(len(values), np.uint64)
    for start in range(0, len(values), step):
        bits = np.ascontiguousarray(values[start : start + step], np.float32).view(np.uint32)
        result[start : start + step] = bits.reshape(-1, width) @ powers
    return result


def combined(fields: Iterable[np.ndarray], count: int) -> np.ndarray:
    """One hash for each of `count` examples, from those of their fields."""
    result = np.zeros(count, np.uint64)
    for hashes in fields:
        result = (result ^ (result >> np.uint64(29))) * np.uint64(_BASE) + hashes
    return result


def is_among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`numpy.isin`, but several times as fast on hashes, whose leading bits rule out most of `others` at once."""
    shift = np.uint64(44)
    occupied = np.zeros(1 << 20, bool)
    occupied[hashes >> shift] = True
    return np.isin(hashes, others[occupied[others >> shift]])


def _powers(base: int, count: int) -> np.ndarray:
    return np.cumprod(np.full(count, base, np.uint64))
