"""What a format provides: a cheap scan for words, and a parser for the records that turn out to be wanted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass
class Records:
    """Vectors that have been found but not parsed."""

    # Each one's word, or at least its part before any space or tab. Never holds a line end.
    starts: list[bytes]
    # Each one's place in the file, in the reader's unit and counted from 1.
    numbers: list[int]
    # What the format needs to parse them all, cut anywhere: a run of records need not be taken apart.
    pieces: list[bytes | memoryview]

    @classmethod
    def empty(cls) -> "Records":
        return cls([], [], [])

    def __len__(self) -> int:
        return len(self.numbers)

    def extend(self, more: "Records") -> None:
        self.starts += more.starts
        self.pieces += more.pieces
        self.numbers += more.numbers


class Block(Protocol):
    """A stretch of a file, scanned just far enough to choose among its records."""

    # The records' starts, joined by newlines.
    starts: bytes
    numbers: NDArray[np.intp]

    def pick(self, indices: Sequence[int]) -> Records:
        """The records at some indices, which ascend."""


class Reader(Protocol):
    """One pass over one file."""

    # The name of the format, for people.
    format: str
    # What messages call a record: "line" or "vector".
    unit: str
    width: int
    # The number of vectors that the file claims to have, if it does.
    declared: int | None

    def scan(self) -> Iterator[Block]:
        """Every record, in blocks of bounded size, none of them empty."""

    def parse(self, records: Records) -> tuple[list[bytes], NDArray[np.float32]]:
        """The whole words, and their finite values: [len(records), width]. Called from several threads."""

    def oddities(self) -> list[str]:
        """Warnings about what has been parsed."""
