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
    # Whatever the format needs to parse it.
    bodies: list[bytes]
    # Its place in the file, in the reader's unit and counted from 1.
    numbers: list[int]

    @classmethod
    def empty(cls) -> "Records":
        return cls([], [], [])

    def __len__(self) -> int:
        return len(self.bodies)

    def pick(self, indices: Sequence[int]) -> "Records":
        return Records(
            [self.starts[index] for index in indices],
            [self.bodies[index] for index in indices],
            [self.numbers[index] for index in indices],
        )

    def extend(self, more: "Records") -> None:
        self.starts += more.starts
        self.bodies += more.bodies
        self.numbers += more.numbers


class Reader(Protocol):
    """One pass over one file."""

    # What messages call a record: "line" or "vector".
    unit: str
    width: int
    # The number of vectors that the file claims to have, if it does.
    declared: int | None

    def scan(self) -> Iterator[Records]:
        """Every record, in groups of bounded size, none of them empty."""

    def parse(self, records: Records) -> tuple[list[bytes], NDArray[np.float32]]:
        """The whole words, and their finite values: [len(records), width]."""

    def oddities(self) -> list[str]:
        """Warnings about what has been parsed."""
