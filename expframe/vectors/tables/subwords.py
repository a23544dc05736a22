"""fastText's character n-grams, found and hashed for many words at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Those of the 32-bit FNV-1a hash.
_BASIS, _PRIME = np.uint32(2166136261), np.uint32(16777619)


@dataclass(frozen=True)
class Subwords:
    shortest: int
    longest: int
    buckets: int

    def of(self, words: list[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The buckets of all the words' n-grams, by word, then place, then length; and how many each word has."""
        if not self.buckets or self.longest < 1:
            return np.zeros(0, np.int64), np.zeros(len(words), np.int64)
        data = np.frombuffer("".join(f"<{word}>" for word in words).encode() + bytes(3), np.uint8)
        # fastText widens bytes as signed, so beyond ASCII its hash is not the standard one.
        widened = data.view(np.int8).astype(np.uint32)
        begins = np.flatnonzero(data[:-3] & 0xC0 != 0x80)
        sizes = np.diff(begins, append=len(data) - 3)
        lengths = np.array([len(word) + 2 for word in words])
        ends, places = np.cumsum(lengths), np.arange(len(begins))
        left = np.repeat(ends, lengths) - places
        is_bracket = (left == 1) | (left == np.repeat(lengths, lengths))

        hashes, state, valid = [], np.full(len(begins), _BASIS), []
        for length in range(1, min(self.longest, int(lengths.max())) + 1):
            last = np.minimum(places + length - 1, len(begins) - 1)
            for byte in range(int(sizes.max())):
                state = np.where(byte < sizes[last], (state ^ widened[begins[last] + byte]) * _PRIME, state)
            hashes.append(state)
            valid.append((left >= length) & (length >= self.shortest) & ~(is_bracket & (length == 1)))
        mask = np.stack(valid, axis=1)
        buckets = np.stack(hashes, axis=1)[mask].astype(np.int64) % self.buckets
        return buckets, np.add.reduceat(mask.sum(axis=1), ends - lengths)


def add_rows(
    sums: NDArray[np.float32], table: NDArray[np.float32], rows: NDArray[np.int64], counts: NDArray[np.int64]
) -> None:
    """Adds to each sum its next `count` rows of the table, one after another, so as to round as gensim does."""
    firsts, going = np.cumsum(counts) - counts, np.arange(len(counts))
    for rank in range(int(counts.max())):
        going = going[counts[going] > rank]
        sums[going] += table[rows[firsts[going] + rank]]
