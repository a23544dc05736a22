"""Reads a file of any format once, and hands on the chosen vectors in pieces of bounded size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from expframe.core.console import progress
from expframe.core.errors import UserError
from expframe.files.inputs import locate, open_input, stored_position
from expframe.vectors.formats import reader_for
from expframe.vectors.formats.reader import Block, Reader, Records
from expframe.vectors.selection import Selection
from expframe.vectors.source import Source
from expframe.vectors.spelling import Decoder

# Records are gathered up to this size before they are parsed, since each call of the parser has a fixed cost.
BATCH_BYTES = 4 << 20

Keep = Callable[[list[str], NDArray[np.float32]], None]


@dataclass(frozen=True)
class Summary:
    """What a pass over a file learned, besides the vectors."""

    width: int
    total: int
    checksum: str
    oddities: list[str]


def read(location: str, selection: Selection, encoding: str, keep: Keep) -> Summary:
    """Calls `keep` with words and their rows, in the file's order and with no word twice."""
    size = locate(location).stat().st_size
    with open_input(location) as stream, progress(f"Reading {Path(location).name}", size) as report:
        source = Source(location, stream, encoding)
        reader = reader_for(source)
        sieve = _Sieve(reader, selection, Decoder(source.encoding))
        for words, matrix in sieve.run(lambda: report(stored_position(stream), f"{sieve.total:,} vectors")):
            keep(words, matrix)
    if not sieve.total:
        raise UserError(f"{location} has a header and no vectors. The download may have been cut short.")
    return Summary(reader.width, sieve.total, source.checksum(), sieve.oddities())


class _Sieve:
    """Keeps records that cannot be wanted from the parser, and repeated words from the result."""

    def __init__(self, reader: Reader, selection: Selection, decoder: Decoder) -> None:
        self.total = 0
        self._reader = reader
        self._selection = selection
        self._decoder = decoder
        self._seen: set[str] = set()
        self._repeats = 0
        self._first_repeat = ""

    def run(self, on_block: Callable[[], None]) -> Iterator[tuple[list[str], NDArray[np.float32]]]:
        batch, last = Records.empty(), None
        # The batch's first `certain` records are kept for their place; the others still have to match.
        certain = size = 0
        for block in self._reader.scan():
            count = len(block.numbers)
            leading = self._selection.leading(self.total, count)
            chosen = block.pick(range(count) if leading == count else self._candidates(block, leading))
            batch.extend(chosen)
            certain += leading
            size += sum(map(len, chosen.pieces))
            self.total += count
            last = block
            on_block()
            if size >= BATCH_BYTES:
                yield self._parse(batch, certain)
                batch, certain, size = Records.empty(), 0, 0
        if batch:
            yield self._parse(batch, certain)
        # A download that was cut short shows in the last record, wanted or not.
        if last is not None:
            self._reader.parse(last.pick([len(last.numbers) - 1]))

    def _candidates(self, block: Block, leading: int) -> list[int]:
        found = self._selection.candidates(self._decoder.decode(block.starts, block.numbers))
        return [*range(leading), *(index for index in found if index >= leading)]

    def _parse(self, batch: Records, certain: int) -> tuple[list[str], NDArray[np.float32]]:
        spellings, matrix = self._reader.parse(batch)
        words = self._decoder.decode(b"\n".join(spellings), batch.numbers).split("\n")
        if certain == len(words) == len(fresh := set(words)) and fresh.isdisjoint(self._seen):
            self._seen |= fresh
            return words, matrix
        matches = [certain + index for index in self._selection.matches(words[certain:])]
        kept = []
        for index in [*range(certain), *matches]:
            if words[index] not in self._seen:
                self._seen.add(words[index])
                kept.append(index)
            else:
                self._repeats += 1
                if not self._first_repeat:
                    self._first_repeat = f"{words[index][:60]!r}, in {self._reader.unit} {batch.numbers[index]:,}"
        return (words, matrix) if len(kept) == len(words) else ([words[index] for index in kept], matrix[kept])

    def oddities(self) -> list[str]:
        found = self._reader.oddities() + self._decoder.oddities()
        if self._repeats:
            counted = "1 repeated word" if self._repeats == 1 else f"{self._repeats:,} repeated words"
            found.append(f"{counted}; the first is kept. The earliest repeat is {self._first_repeat}.")
        declared = self._reader.declared
        if declared is not None and declared != self.total:
            cause = "It may have been cut short." if declared > self.total else "None was left out."
            found.append(f"the header counts {declared:,} vectors, but the file has {self.total:,}. {cause}")
        return found
