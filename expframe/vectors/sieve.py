"""Takes the chosen vectors out of a stream of records."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from expframe.core.errors import UserError
from expframe.vectors.formats.reader import Block, Reader, Records
from expframe.vectors.selection import Selection
from expframe.vectors.spelling import Decoder
from expframe.vectors.summary import Keep, repeats

# Records are gathered up to this size before they are parsed, since each call of the parser has a fixed cost.
BATCH_BYTES = 16 << 20
# Batches are parsed while the next is scanned. With two, the serial steps of one overlap the other's parallel ones.
_PARSERS = 2

_Parsed = tuple[list[bytes], NDArray[np.float32]]


class Sieve:
    """Keeps records that cannot be wanted from the parser, and repeated words from the result."""

    def __init__(self, reader: Reader, selection: Selection, decoder: Decoder) -> None:
        self.total = 0
        self._reader = reader
        self._selection = selection
        self._decoder = decoder
        self._seen: set[str] = set()
        self._repeats = 0
        self._first_repeat = ""

    def run(self, keep: Keep, on_block: Callable[[], None]) -> None:
        pending: deque[tuple[Future[_Parsed], list[int], int]] = deque()

        def settle(leaving: int) -> None:
            while len(pending) > leaving:
                parsing, numbers, certain = pending[0]
                keep(*self._sift(*parsing.result(), numbers, certain))
                pending.popleft()

        with ThreadPoolExecutor(_PARSERS) as pool:
            try:
                for batch, certain in self._batches(on_block):
                    pending.append((pool.submit(self._reader.parse, batch), batch.numbers, certain))
                    settle(_PARSERS)
            except UserError:
                # The file's first fault is the one to report, and it may be in a batch that is still being parsed.
                for parsing, _, _ in pending:
                    parsing.result()
                raise
            settle(0)

    def _batches(self, on_block: Callable[[], None]) -> Iterator[tuple[Records, int]]:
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
                yield batch, certain
                batch, certain, size = Records.empty(), 0, 0
        if batch:
            yield batch, certain
        # A download that was cut short shows in the last record, wanted or not.
        if last is not None:
            self._reader.parse(last.pick([len(last.numbers) - 1]))

    def _candidates(self, block: Block, leading: int) -> list[int]:
        found = self._selection.candidates(self._decoder.decode(block.starts, block.numbers))
        return [*range(leading), *(index for index in found if index >= leading)]

    def _sift(
        self, spellings: list[bytes], matrix: NDArray[np.float32], numbers: list[int], certain: int
    ) -> tuple[list[str], NDArray[np.float32]]:
        words = self._decoder.decode(b"\n".join(spellings), numbers).split("\n")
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
                    self._first_repeat = f"{words[index][:60]!r}, in {self._reader.unit} {numbers[index]:,}"
        return (words, matrix) if len(kept) == len(words) else ([words[index] for index in kept], matrix[kept])

    def oddities(self) -> list[str]:
        found = self._reader.oddities() + self._decoder.oddities()
        if self._repeats:
            found.append(repeats(self._repeats, self._first_repeat))
        declared = self._reader.declared
        if declared is not None and declared != self.total:
            cause = "It may have been cut short." if declared > self.total else "None was left out."
            found.append(f"the header counts {declared:,} vectors, but the file has {self.total:,}. {cause}")
        return found
