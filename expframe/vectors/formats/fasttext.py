"""fastText's .bin: settings, a dictionary, and a matrix with a row for each word and each bucket of n-grams.

A word's vector is the mean of its own row, if it has one, and those of its n-grams. The values are gensim's, which
differ from fastText's own in two corner cases: `</s>` gets n-grams too, and n-grams are always those of UTF-8 text.
"""

import mmap
import re
import struct
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from expframe.core import ProgressCallback, UserError
from expframe.files.text import WordDecoder
from expframe.vectors.formats.base import MAX_WORD_BYTES, Sink, Summary
from expframe.vectors.matrix import MAX_WIDTH, Layout, Matrix, check_finite
from expframe.vectors.selection import Selection
from expframe.vectors.spelling import WordSurvey

FORMAT = "fastText model"

_MAGIC = struct.pack("<i", 793712314)
_NEWEST_VERSION = 12
_SUPERVISED = 3
# dim, ws, epoch, minCount, neg, wordNgrams, loss, model, bucket, minn, maxn, lrUpdateRate, t
_SETTINGS = struct.Struct("<12id")
_BATCH_WORDS = 4_096
# The cache stores words in UTF-8, one a line.
_UNCACHEABLE = re.compile("[\n\ud800-\udfff]")
# In characters. fastText's default is 6.
_MAX_NGRAM = 256
# The constants of the 32-bit FNV-1a hash.
_BASIS, _PRIME = np.uint32(2166136261), np.uint32(16777619)


@dataclass(frozen=True)
class Subwords:
    """Hashes the character n-grams of many words at once, each into one of `buckets` rows."""

    shortest: int
    longest: int
    buckets: int

    def hash(self, words: list[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The buckets of all the words' n-grams, by word, then position, then length; and how many each word has."""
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


def _add_rows(sums: np.ndarray, table: np.ndarray, rows: NDArray[np.int64], counts: NDArray[np.int64]) -> None:
    """Adds to each sum its next `count` rows of the table, one after another, so as to round as gensim does."""
    firsts, active = np.cumsum(counts) - counts, np.arange(len(counts))
    for rank in range(int(counts.max())):
        active = active[counts[active] > rank]
        sums[active] += table[rows[firsts[active] + rank]]


def recognise(start: bytes) -> bool:
    if start.startswith(_MAGIC):
        return True
    if len(start) < _SETTINGS.size:
        return False
    # Before it had a magic number, a model started with its settings.
    width, *_, loss, model = _SETTINGS.unpack_from(start)[:8]
    return bool(0 < width <= MAX_WIDTH and 1 <= loss <= 4 and 1 <= model <= _SUPERVISED)


def read(
    location: str, file: BinaryIO, selection: Selection, encoding: str, sink: Sink, report: ProgressCallback
) -> Summary:
    """Gives `sink` the selected words, and then wanted ones that the model lacks, made from their n-grams alone."""
    # N-grams are scattered over gigabytes, which only a mapping reaches fast enough. It ends with this call.
    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        spellings, subwords, layout = _parse(location, data)
    except struct.error:
        raise _damage_error(location) from None
    total = len(spellings)
    layout.check(location, file)
    table = np.ndarray((layout.count, layout.width), layout.dtype, data, layout.offset)
    decoder = WordDecoder(encoding)
    words = decoder.decode(b"\n".join(spellings), range(total)).split("\n")
    kept, rows, warnings = selection.choose(words)

    def emit_means(batch: list[str], own_rows: np.ndarray | None) -> int:
        buckets, counts = subwords.hash(batch)
        sums = np.zeros((len(batch), layout.width), np.float32) if own_rows is None else table[own_rows]
        with np.errstate(over="ignore", invalid="ignore"):
            _add_rows(sums, table[total:], buckets, counts)
        counts = counts + (own_rows is not None)
        nonempty = np.flatnonzero(counts)
        means = sums[nonempty] / counts[nonempty, None].astype(np.float32)
        check_finite(means, lambda index: f"{location}: the vector of {batch[nonempty[index]]!r}")
        sink([batch[index] for index in nonempty], means)
        return len(nonempty)

    for start in range(0, len(kept), _BATCH_WORDS):
        emit_means(kept[start : start + _BATCH_WORDS], rows[start : start + _BATCH_WORDS])
        report(start / len(kept), f"{start:,} vectors")
    missing = [word for word in selection.unmatched(kept) if word and not _UNCACHEABLE.search(word)]
    composed = sum(emit_means(missing[at : at + _BATCH_WORDS], None) for at in range(0, len(missing), _BATCH_WORDS))
    checksum = Matrix(location, file, layout).checksum(words)
    summary = Summary(FORMAT, layout.width, total, checksum, decoder.warnings() + warnings, composed=composed)
    return summary.with_survey(WordSurvey(words))


def _parse(location: str, data: mmap.mmap) -> tuple[list[bytes], Subwords, Layout]:
    """The model's words, its n-gram settings, and where its matrix lies."""

    def unpack(fields: str) -> tuple[int, ...]:
        return struct.unpack(fields, data.read(struct.calcsize(fields)))

    is_new = data[:4] == _MAGIC
    version = unpack("<2i")[1] if is_new else 0
    if version > _NEWEST_VERSION:
        raise UserError(f"{location} is a fastText model of the unknown version {version}. Name its .vec file.")
    width, *_, kind, buckets, shortest, longest, _, _ = unpack(_SETTINGS.format)
    entries, word_count, _, _ = unpack("<3iq")
    pruned = unpack("<q")[0] if is_new else 0
    if not 0 < word_count <= entries or buckets < 0 or longest > _MAX_NGRAM:
        raise _damage_error(location)
    if version == 11 and kind == _SUPERVISED:
        # As in fastText itself: these were trained without n-grams, whatever their settings say.
        longest = 0

    spellings, position = [], data.tell()
    for _ in range(entries):
        end = data.find(b"\0", position, position + MAX_WORD_BYTES + 1)
        if end < 0:
            raise _damage_error(location)
        spellings.append(data[position:end].replace(b"\n", b"\\n"))
        # A count and a type follow. The labels of a classifier come after all the words.
        position = end + 10
    data.seek(min(len(data), position + 8 * max(0, pruned)))
    if is_new and unpack("<?")[0]:
        raise UserError(f"{location} is a quantized fastText model. Name the .bin or .vec file that it was made from.")
    count, matrix_width = unpack("<2q")
    if matrix_width != width or count != word_count + buckets:
        raise _damage_error(location)
    layout = Layout(count, width, np.dtype("<f4"), data.tell())
    return spellings[:word_count], Subwords(shortest, longest, buckets), layout


def _damage_error(location: str) -> UserError:
    return UserError(
        f"{location} starts like a fastText model, but its settings, dictionary and matrix do not fit together. "
        "The download may have been cut short."
    )
