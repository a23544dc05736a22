"""What the formats have in common: the file that they read, the records that they find, and the summary they give.

Text and binary files are streamed in two steps. A cheap scan finds each record (one word with its values) and how its
word starts, and then only the records that may be wanted are parsed.
"""

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Protocol

import numpy as np
import xxhash
from numpy.typing import NDArray

from expframe.files.text import ascii_compatible
from expframe.vectors.spelling import WordSurvey

# Room for the widest vector at any precision in use.
MAX_LINE_BYTES = 4 << 20
# In binary files only, where nothing else would show that a reader has lost its place.
MAX_WORD_BYTES = 4_096
# Small enough to stay in the processor's cache while it is hashed and split.
BLOCK_BYTES = 1 << 20
# Enough for a header and the longest line.
_HEAD_BYTES = MAX_LINE_BYTES + 1_024

# Receives words and their rows, a batch at a time.
Sink = Callable[[list[str], NDArray[np.float32]], None]


@dataclass(frozen=True)
class Summary:
    """What is known of a file of `total` vectors, besides its words and values."""

    format: str
    width: int
    total: int
    checksum: str
    warnings: list[str]
    layers: list[str] = field(default_factory=list)  # What the file is packed in, outermost first.
    bare: bool = False  # Whether the rows have no words.
    composed: int = 0  # How many of the kept words, the last ones, were made from subwords.
    commit: str | None = None  # Of a model on the hub.
    examples: list[str] = field(default_factory=list)  # A few of the file's words, kept or not.
    word_mark: str | None = None  # If its words are subwords, how it spells a whole one, as in "▁word".

    def with_survey(self, survey: WordSurvey) -> "Summary":
        return replace(self, examples=survey.examples(), word_mark=survey.word_mark())


class VectorFile:
    """One pass over a file's bytes, after a look at its `head` to recognise the format.

    Digits, spaces and line ends are always ASCII bytes, and words are in `encoding`.
    """

    def __init__(self, location: str, stream: BinaryIO, encoding: str) -> None:
        self.location = location
        self._digest = xxhash.xxh3_128()
        self._rest, self.encoding = ascii_compatible(self._read(stream), location, encoding)
        head = bytearray()
        while len(head) < _HEAD_BYTES and (block := next(self._rest, None)) is not None:
            head += block
        self.head = bytes(head).removeprefix(codecs.BOM_UTF8)
        self.head_is_whole_file = len(head) < _HEAD_BYTES

    def blocks(self, start: int) -> Iterator[bytes]:
        """The content from an offset within `head` to the end. It can be asked for once."""
        for offset in range(start, len(self.head), BLOCK_BYTES):
            yield self.head[offset : offset + BLOCK_BYTES]
        yield from self._rest

    def checksum(self) -> str:
        """Identifies the decompressed content, once it has all been read. SHA-256 would take longer than reading."""
        return f"xxh3_128:{self._digest.hexdigest()}"

    def _read(self, stream: BinaryIO) -> Iterator[bytes]:
        block = stream.read(4)  # Any byte order mark.
        while block:
            self._digest.update(block)
            yield block
            block = stream.read(BLOCK_BYTES)


@dataclass
class Records:
    """Vectors that have been found but not parsed."""

    prefixes: list[bytes]  # Each one's word, or at least its part before any space or tab. Never holds a line end.
    numbers: list[int]  # Each one's position in the file, in the reader's unit and counted from 1.
    # The bytes to parse. One item may hold many records, so that a run of them need not be split.
    payload: list[bytes | memoryview]

    def __len__(self) -> int:
        return len(self.numbers)

    def extend(self, more: "Records") -> None:
        self.prefixes += more.prefixes
        self.payload += more.payload
        self.numbers += more.numbers


class RecordBlock(Protocol):
    """A stretch of a file, scanned just far enough to choose among its records."""

    prefixes: bytes  # The records' prefixes, joined by newlines.
    numbers: NDArray[np.intp]

    def pick(self, indices: Sequence[int]) -> Records:
        """The records at these ascending indices."""


class RecordReader(Protocol):
    """Reads one file of a streamed format, once."""

    format: str  # The name of the format, for people.
    unit: str  # What messages call a record: "line" or "vector".
    width: int
    header_count: int | None  # The number of vectors that the file claims to have, if it does.

    def scan(self) -> Iterator[RecordBlock]:
        """Every record, in blocks of bounded size, none of them empty."""

    def parse(self, records: Records) -> tuple[list[bytes], NDArray[np.float32]]:
        """The whole words, and their finite values: [len(records), width]. Called from several threads."""

    def warnings(self) -> list[str]:
        """Warnings about what has been parsed."""
