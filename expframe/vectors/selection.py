"""Which of a file's vectors a caller wants, and how they are picked out of millions without parsing the others."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Set
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from expframe.core import UserError
from expframe.files.text import WordDecoder
from expframe.vectors.formats.base import RecordReader, Records, Sink
from expframe.vectors.spelling import WordSurvey

# Records are gathered up to this size before they are parsed, since each call of the parser has a fixed cost. Larger
# batches would each take fresh memory from the system, which is slower than that.
_BATCH_BYTES = 4 << 20
# Batches are parsed while the next is scanned. With two, the serial steps of one overlap the other's parallel ones.
_PARSER_THREADS = 2
_HASH_BITS = 22
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
# Entry n keeps the first n bytes of eight.
_MASKS = np.array([256**length - 1 for length in range(9)], np.uint64)
_AFTER_PREFIX = re.compile(r"[ \t].*")

_Parsed = tuple[list[bytes], NDArray[np.float32]]


class Selection:
    """The vectors to keep: those of `words` and the file's `first` ones. With neither, all of them."""

    def __init__(self, words: Collection[str] | None, first: int | None, fold_case: bool) -> None:
        if isinstance(words, str):
            raise UserError(f"words must be a collection of words, such as [{words!r}], not one string.")
        if invalid := [word for word in (() if words is None else words) if not isinstance(word, str)]:
            raise UserError(f"words must be strings, and {invalid[0]!r} is not.")
        self.is_everything = words is None and first is None
        self._first = int(first or 0)
        self._fold_case = fold_case and words is not None
        self._spellings = sorted(set(() if words is None else words))
        self._wanted = frozenset(map(self._normalize, self._spellings))

    def key(self) -> tuple[object, ...]:
        """Equal for selections that keep the same vectors of any file."""
        return self.is_everything, self._first, self._fold_case, self._spellings

    def count_leading(self, passed: int, coming: int) -> int:
        """How many of the `coming` vectors are kept whatever their words, when `passed` came before them."""
        return coming if self.is_everything else min(coming, max(0, self._first - passed))

    def candidates(self, prefixes: str) -> list[int]:
        """The indices of the words that may be wanted, given their parts before any space, joined by newlines."""
        return self._wanted_prefixes.find(self._normalize(prefixes))

    def matches(self, words: list[str], leading: int) -> list[int]:
        """The indices of the `leading` words, and of the wanted ones after them."""
        rest = enumerate(words[leading:], leading) if self._wanted else ()
        return [*range(leading), *(index for index, word in rest if self._normalize(word) in self._wanted)]

    def choose(self, words: list[str]) -> tuple[list[str], NDArray[np.int64], list[str]]:
        """Out of all the words of a table: those that are kept, none twice; their rows; and the warnings."""
        leading = self.count_leading(0, len(words))
        if leading == len(words) == len(set(words)):
            return words, np.arange(leading), []
        kept: dict[str, int] = {}
        repeated = [row for row in self.matches(words, leading) if kept.setdefault(words[row], row) != row]
        warnings = [_repeat_warning(len(repeated), f"{words[row][:60]!r}, in row {row:,}") for row in repeated[:1]]
        return list(kept), np.fromiter(kept.values(), np.int64), warnings

    def unmatched(self, kept: list[str]) -> list[str]:
        """The wanted words that match none of those kept, as the caller spelt them and in sorted order."""
        found = self._wanted.intersection(map(self._normalize, kept)) if self._wanted else frozenset()
        return [word for word in self._spellings if self._normalize(word) not in found]

    @cached_property
    def _wanted_prefixes(self) -> "WordFilter":
        # An indented line has an empty prefix, and could hold any word.
        return WordFilter({_AFTER_PREFIX.sub("", word) for word in self._wanted} | {""})

    def _normalize(self, text: str) -> str:
        text = normalize("NFC", text)
        return normalize("NFC", text.casefold()) if self._fold_case else text


class RecordFilter:
    """Applies a selection to a streamed file, counts its `total` vectors, and takes a `survey` of their words.

    Only records whose prefix may be that of a wanted word are parsed. Of a repeated word, the first is kept.
    """

    def __init__(self, reader: RecordReader, selection: Selection, decoder: WordDecoder) -> None:
        self.total = 0
        self.survey = WordSurvey()
        self._reader, self._selection, self._decoder = reader, selection, decoder
        self._seen: set[str] = set()
        self._repeats = 0
        self._first_repeat = ""

    def run(self, sink: Sink, on_block: Callable[[], None]) -> None:
        pending: deque[tuple[Future[_Parsed], list[int], int]] = deque()

        def drain(keep_pending: int) -> None:
            while len(pending) > keep_pending:
                parsing, numbers, certain = pending[0]
                sink(*self._filter(*parsing.result(), numbers, certain))
                pending.popleft()

        with ThreadPoolExecutor(_PARSER_THREADS) as pool:
            try:
                for batch, certain in self._batches(on_block):
                    pending.append((pool.submit(self._reader.parse, batch), batch.numbers, certain))
                    drain(_PARSER_THREADS)
            except UserError:
                # The file's first error is the one to report, and it may be in a batch that is still being parsed.
                for parsing, _, _ in pending:
                    parsing.result()
                raise
            drain(0)

    def _batches(self, on_block: Callable[[], None]) -> Iterator[tuple[Records, int]]:
        batch, last = Records([], [], []), None
        # The batch's first `certain` records are kept whatever their words; the others still have to match.
        certain = size = 0
        for block in self._reader.scan():
            count = len(block.numbers)
            leading = self._selection.count_leading(self.total, count)
            prefixes = self._decoder.decode(block.prefixes, block.numbers)
            self.survey.add(prefixes, count)
            chosen = block.pick(range(count) if leading == count else self._candidates(prefixes, leading))
            batch.extend(chosen)
            certain += leading
            size += sum(map(len, chosen.payload))
            self.total += count
            last = block
            on_block()
            if size >= _BATCH_BYTES:
                yield batch, certain
                batch, certain, size = Records([], [], []), 0, 0
        if batch:
            yield batch, certain
        # A download that was cut short shows in the last record, wanted or not.
        if last is not None:
            self._reader.parse(last.pick([len(last.numbers) - 1]))

    def _candidates(self, prefixes: str, leading: int) -> list[int]:
        found = self._selection.candidates(prefixes)
        return [*range(leading), *(index for index in found if index >= leading)]

    def _filter(
        self, spellings: list[bytes], matrix: NDArray[np.float32], numbers: list[int], certain: int
    ) -> tuple[list[str], NDArray[np.float32]]:
        words = self._decoder.decode(b"\n".join(spellings), numbers).split("\n")
        if certain == len(words) == len(fresh := set(words)) and fresh.isdisjoint(self._seen):
            self._seen |= fresh
            return words, matrix
        kept = []
        for index in self._selection.matches(words, certain):
            if words[index] not in self._seen:
                self._seen.add(words[index])
                kept.append(index)
            else:
                self._repeats += 1
                if not self._first_repeat:
                    self._first_repeat = f"{words[index][:60]!r}, in {self._reader.unit} {numbers[index]:,}"
        return (words, matrix) if len(kept) == len(words) else ([words[index] for index in kept], matrix[kept])

    def warnings(self) -> list[str]:
        found = self._reader.warnings() + self._decoder.warnings()
        if self._repeats:
            found.append(_repeat_warning(self._repeats, self._first_repeat))
        header_count = self._reader.header_count
        if header_count is not None and header_count != self.total:
            cause = "It may have been cut short." if header_count > self.total else "None was left out."
            found.append(f"the header counts {header_count:,} vectors, but the file has {self.total:,}. {cause}")
        return found


def _repeat_warning(count: int, earliest: str) -> str:
    counted = "1 repeated word" if count == 1 else f"{count:,} repeated words"
    return f"{counted}; the first is kept. The earliest repeat is {earliest}."


class WordFilter:
    """Finds the members of a set among millions of words, without making a Python string of each.

    A table of hashes rules out nearly all other words, and the set itself the rest.
    """

    def __init__(self, words: Set[str]) -> None:
        self._words = {word.encode(errors="surrogatepass") for word in words}
        self._table = np.zeros(1 << _HASH_BITS, bool)
        self._table[_hash_words(b"\n".join(self._words))[0]] = True

    def find(self, words: str) -> list[int]:
        """The indices of the members, in words that are joined by newlines."""
        data = words.encode(errors="surrogatepass")
        hashes, begins, ends = _hash_words(data)
        likely = np.flatnonzero(self._table[hashes])
        spans = zip(likely.tolist(), begins[likely].tolist(), ends[likely].tolist(), strict=True)
        return [index for index, begin, end in spans if data[begin:end] in self._words]


def _hash_words(words: bytes) -> tuple[NDArray[np.uint64], NDArray[np.intp], NDArray[np.intp]]:
    """A hash of each word's first and last eight bytes, and where it begins and ends."""
    padded = words + b"\n" + bytes(7)
    ends = np.flatnonzero(np.frombuffer(padded, np.uint8) == ord("\n"))
    begins = np.concatenate([[0], ends[:-1] + 1])
    eight_from = np.ndarray((len(words) + 1,), "<u8", padded, strides=(1,))
    lengths = np.minimum(ends - begins, 8)
    masks = _MASKS[lengths]
    mixed = (eight_from[begins] & masks) * _MULTIPLIERS[0] + (eight_from[ends - lengths] & masks) * _MULTIPLIERS[1]
    return mixed >> np.uint64(64 - _HASH_BITS), begins, ends
