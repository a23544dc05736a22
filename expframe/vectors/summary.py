"""What is known of a source of vectors, besides its words and values."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# Is handed words and their rows, a piece at a time.
Keep = Callable[[list[str], NDArray[np.float32]], None]


@dataclass(frozen=True)
class Summary:
    format: str
    width: int
    total: int
    checksum: str
    oddities: list[str]
    # What the file is packed in, outermost first.
    layers: list[str] = field(default_factory=list)
    # Whether the rows have no words.
    bare: bool = False
    # How many of the kept words, the last ones, were made from subwords.
    composed: int = 0


def repeats(count: int, earliest: str) -> str:
    counted = "1 repeated word" if count == 1 else f"{count:,} repeated words"
    return f"{counted}; the first is kept. The earliest repeat is {earliest}."
