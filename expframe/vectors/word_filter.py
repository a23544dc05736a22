"""Finds the members of a set among millions of words, without making a Python string of each."""

from collections.abc import Set

import numpy as np
from numpy.typing import NDArray

_BITS = 22
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
# Entry n keeps the first n bytes of eight.
_MASKS = np.array([256**length - 1 for length in range(9)], np.uint64)


class WordFilter:
    """A table of hashes rules out nearly all other words, and the set itself the rest."""

    def __init__(self, words: Set[str]) -> None:
        self._words = {_encoded(word) for word in words}
        self._table = np.zeros(1 << _BITS, bool)
        self._table[_hashed(b"\n".join(self._words))[0]] = True

    def among(self, words: str) -> list[int]:
        """The indices of the members, in words that are joined by newlines."""
        data = _encoded(words)
        hashes, begins, ends = _hashed(data)
        likely = np.flatnonzero(self._table[hashes])
        spans = zip(likely.tolist(), begins[likely].tolist(), ends[likely].tolist(), strict=True)
        return [index for index, begin, end in spans if data[begin:end] in self._words]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _hashed(words: bytes) -> tuple[NDArray[np.uint64], NDArray[np.intp], NDArray[np.intp]]:
    """A hash of each word's first and last eight bytes, and where it begins and ends."""
    padded = words + b"\n" + bytes(7)
    ends = np.flatnonzero(np.frombuffer(padded, np.uint8) == ord("\n"))
    begins = np.concatenate([[0], ends[:-1] + 1])
    eight_from = np.ndarray((len(words) + 1,), "<u8", padded, strides=(1,))
    lengths = np.minimum(ends - begins, 8)
    masks = _MASKS[lengths]
    mixed = (eight_from[begins] & masks) * _MIXERS[0] + (eight_from[ends - lengths] & masks) * _MIXERS[1]
    return mixed >> np.uint64(64 - _BITS), begins, ends
