"""fastText's .bin: settings, a dictionary, and a matrix with a row for each word and each bucket of n-grams.

A word's vector is the mean of its own row, if it has one, and those of its n-grams. The values are gensim's, which
differ from fastText's own in two corners: `</s>` gets n-grams too, and n-grams are always those of UTF-8 text.
"""

import mmap
import re
import struct
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from expframe.core.console import Report
from expframe.core.errors import UserError
from expframe.vectors.limits import LONGEST_SUBWORD, LONGEST_WORD, MOST_VALUES
from expframe.vectors.matrix import Layout, Matrix
from expframe.vectors.selection import Selection
from expframe.vectors.spelling import Decoder
from expframe.vectors.summary import Keep, Summary
from expframe.vectors.tables.subwords import Subwords, add_rows

FORMAT = "fastText model"

_MAGIC = struct.pack("<i", 793712314)
_NEWEST_VERSION = 12
_SUPERVISED = 3
# dim, ws, epoch, minCount, neg, wordNgrams, loss, model, bucket, minn, maxn, lrUpdateRate, t
_SETTINGS = struct.Struct("<12id")
_BATCH_WORDS = 4_096
_UNSTORABLE = re.compile("[\n\ud800-\udfff]")


def recognise(start: bytes) -> bool:
    if start.startswith(_MAGIC):
        return True
    if len(start) < _SETTINGS.size:
        return False
    # Before it had a magic number, a model started with its settings.
    width, *_, loss, model = _SETTINGS.unpack_from(start)[:8]
    return bool(0 < width <= MOST_VALUES and 1 <= loss <= 4 and 1 <= model <= _SUPERVISED)


@dataclass(frozen=True)
class _Model:
    spellings: list[bytes]
    subwords: Subwords
    layout: Layout


def read(location: str, file: BinaryIO, selection: Selection, encoding: str, keep: Keep, report: Report) -> Summary:
    """`report` is told the share of the work that is done."""
    # N-grams are scattered over gigabytes, which only a mapping reaches fast enough. It ends with this call.
    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        model = _parse(location, data)
    except struct.error:
        raise _damaged(location) from None
    layout, total = model.layout, len(model.spellings)
    layout.check(location, file)
    table = np.ndarray((layout.count, layout.width), layout.dtype, data, layout.offset)
    decoder = Decoder(encoding)
    words = decoder.decode(b"\n".join(model.spellings), range(total)).split("\n")
    kept, rows, oddities = selection.choose(words)

    def keep_means(batch: list[str], own_rows: np.ndarray | None) -> int:
        buckets, counts = model.subwords.of(batch)
        sums = np.zeros((len(batch), layout.width), np.float32) if own_rows is None else table[own_rows]
        with np.errstate(over="ignore", invalid="ignore"):
            add_rows(sums, table[total:], buckets, counts)
        counts = counts + (own_rows is not None)
        able = np.flatnonzero(counts)
        means = sums[able] / counts[able, None].astype(np.float32)
        if not (finite := np.isfinite(means).all(axis=1)).all():
            raise UserError(
                f"{location}: the vector of {batch[able[finite.argmin()]]!r} has a value that is not finite. "
                "The file is damaged, or the training that made it diverged."
            )
        keep([batch[index] for index in able], means)
        return len(able)

    for start in range(0, len(kept), _BATCH_WORDS):
        keep_means(kept[start : start + _BATCH_WORDS], rows[start : start + _BATCH_WORDS])
        report(start / len(kept), f"{start:,} vectors")
    lacking = [word for word in selection.unmatched(kept) if word and not _UNSTORABLE.search(word)]
    composed = sum(keep_means(lacking[at : at + _BATCH_WORDS], None) for at in range(0, len(lacking), _BATCH_WORDS))
    checksum = Matrix(location, file, layout).checksum(words)
    return Summary(FORMAT, layout.width, total, checksum, decoder.oddities() + oddities, composed=composed)


def _parse(location: str, data: mmap.mmap) -> _Model:
    def unpack(fields: str) -> tuple[int, ...]:
        return struct.unpack(fields, data.read(struct.calcsize(fields)))

    is_new = data[:4] == _MAGIC
    version = unpack("<2i")[1] if is_new else 0
    if version > _NEWEST_VERSION:
        raise UserError(f"{location} is a fastText model of the unknown version {version}. Name its .vec file.")
    width, *_, kind, buckets, shortest, longest, _, _ = unpack(_SETTINGS.format)
    entries, word_count, _, _ = unpack("<3iq")
    pruned = unpack("<q")[0] if is_new else 0
    if not 0 < word_count <= entries or buckets < 0 or longest > LONGEST_SUBWORD:
        raise _damaged(location)
    if version == 11 and kind == _SUPERVISED:
        # As fastText has it: these were trained without n-grams, whatever their settings say.
        longest = 0

    spellings, position = [], data.tell()
    for _ in range(entries):
        end = data.find(b"\0", position, position + LONGEST_WORD + 1)
        if end < 0:
            raise _damaged(location)
        spellings.append(data[position:end].replace(b"\n", b"\\n"))
        # A count and a type follow. The labels of a classifier come after all the words.
        position = end + 10
    data.seek(min(len(data), position + 8 * max(0, pruned)))
    if is_new and unpack("<?")[0]:
        raise UserError(f"{location} is a quantized fastText model. Name the .bin or .vec file that it was made from.")
    count, matrix_width = unpack("<2q")
    if matrix_width != width or count != word_count + buckets:
        raise _damaged(location)
    layout = Layout(count, width, np.dtype("<f4"), data.tell())
    return _Model(spellings[:word_count], Subwords(shortest, longest, buckets), layout)


def _damaged(location: str) -> UserError:
    return UserError(
        f"{location} starts like a fastText model, but its settings, dictionary and matrix do not fit together. "
        "The download may have been cut short."
    )
