"""word2vec's binary format: a header, then each word, a space, little-endian float32 values, and perhaps a newline."""

import codecs
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from expframe.core.errors import UserError
from expframe.vectors.formats.header import Header, find_header
from expframe.vectors.formats.lines import sample_lines, usual_width
from expframe.vectors.formats.reader import Records
from expframe.vectors.limits import LONGEST_WORD
from expframe.vectors.source import Source

_SAMPLED_BYTES = 1 << 16
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def recognise(source: Source) -> "BinaryReader | None":
    header = find_header(source)
    if header is None or _is_text(source, header):
        return None
    header.check(source)
    return BinaryReader(source, header)


def _is_text(source: Source, header: Header) -> bool:
    width = usual_width(sample_lines(source, header.end))
    if width == header.width:
        return True
    # Faulty text must get the text reader's complaint, and not have its letters taken for floats.
    body = source.head[header.end : header.end + _SAMPLED_BYTES]
    is_utf8 = "\ufffd" not in codecs.getincrementaldecoder("utf-8")("replace").decode(body)
    return not _CONTROL.search(body) and (is_utf8 or width > 1)


class _Block:
    def __init__(self, words: list[bytes], bodies: list[bytes], first_number: int) -> None:
        self.starts = b"\n".join(words)
        self.numbers = np.arange(first_number, first_number + len(words))
        self._words = words
        self._bodies = bodies

    def pick(self, indices: Sequence[int]) -> Records:
        return Records(
            [self._words[index] for index in indices],
            self.numbers[np.asarray(indices, np.intp)].tolist(),
            [self._bodies[index] for index in indices],
        )


class BinaryReader:
    format = "word2vec binary"
    unit = "vector"

    def __init__(self, source: Source, header: Header) -> None:
        self.width = header.width
        self.declared: int | None = header.count
        self._source = source
        self._start = header.end

    def scan(self) -> Iterator[_Block]:
        size = 4 * self.width
        rest, number = b"", 1
        for block in self._source.blocks(self._start):
            data = rest + block
            words, bodies, position, last_space = [], [], 0, len(data) - size - 1
            while 0 <= (space := data.find(b" ", position)) <= last_space:
                words.append(data[position:space].lstrip(b"\n"))
                position = space + 1 + size
                bodies.append(data[space + 1 : position])
            rest = data[position:]
            self._check_words([*words, rest.partition(b" ")[0].strip(b"\r\n")], number)
            if len(rest) > 2 * LONGEST_WORD + size:
                raise self._lost(number + len(words))
            if words:
                yield _Block(words, bodies, number)
            number += len(words)
        if rest.strip():
            raise UserError(
                f"{self._source.location}: the file ends inside vector {number:,} of {self.declared:,}. "
                "The download may have been cut short."
            )

    def _check_words(self, words: list[bytes], number: int) -> None:
        joined = b"".join(words)
        if b"\n" in joined or b"\0" in joined or max(map(len, words)) > LONGEST_WORD:
            for index, word in enumerate(words):
                if b"\n" in word or (b"\0" in word and len(word) > 1) or len(word) > LONGEST_WORD:
                    raise self._lost(number + index)

    def _lost(self, number: int) -> UserError:
        return UserError(
            f"{self._source.location}: vector {number:,} does not start with a word (of at most {LONGEST_WORD:,} "
            f"bytes, on one line). The file is damaged, a word before it holds a space, or its vectors are not the "
            f"{self.width:,} float32 values that the header announces. Fetch it again, or save it as text."
        )

    def parse(self, records: Records) -> tuple[list[bytes], NDArray[np.float32]]:
        matrix = np.frombuffer(b"".join(records.pieces), "<f4").reshape(len(records), self.width)
        finite = np.isfinite(matrix).all(axis=1)
        if not finite.all():
            raise UserError(
                f"{self._source.location}: vector {records.numbers[int(finite.argmin())]:,} has a value that is not "
                "finite. The file is damaged, or the training that made it diverged."
            )
        return records.starts, matrix.astype(np.float32, copy=False)

    def oddities(self) -> list[str]:
        return []
