"""word2vec's binary format: a header, then each word, a space, little-endian float32 values, and perhaps a newline."""

import codecs
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from expframe.core import UserError
from expframe.vectors.formats.base import MAX_WORD_BYTES, Records, VectorFile
from expframe.vectors.formats.text import Header, find_header, majority_width, sample_lines
from expframe.vectors.matrix import check_finite

_SAMPLED_BYTES = 1 << 16
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def recognise(file: VectorFile) -> "BinaryReader | None":
    header = find_header(file)
    if header is None or _is_text(file, header):
        return None
    header.check(file)
    return BinaryReader(file, header)


def _is_text(file: VectorFile, header: Header) -> bool:
    width = majority_width(sample_lines(file, header.end))
    if width == header.width:
        return True
    # Faulty text must get the text reader's error, and not have its letters taken for floats.
    body = file.head[header.end : header.end + _SAMPLED_BYTES]
    is_utf8 = "\ufffd" not in codecs.getincrementaldecoder("utf-8")("replace").decode(body)
    return not _CONTROL.search(body) and (is_utf8 or width > 1)


class _BinaryBlock:
    """The `RecordBlock` for binary files: each word, and the bytes of its values."""

    def __init__(self, words: list[bytes], bodies: list[bytes], first_number: int) -> None:
        self.prefixes = b"\n".join(words)
        self.numbers = np.arange(first_number, first_number + len(words))
        self._words, self._bodies = words, bodies

    def pick(self, indices: Sequence[int]) -> Records:
        numbers = self.numbers[np.asarray(indices, np.intp)].tolist()
        return Records([self._words[index] for index in indices], numbers, [self._bodies[index] for index in indices])


class BinaryReader:
    """The `RecordReader` for binary files."""

    format = "word2vec binary"
    unit = "vector"

    def __init__(self, file: VectorFile, header: Header) -> None:
        self.width = header.width
        self.header_count: int | None = header.count
        self._file = file
        self._start = header.end

    def scan(self) -> Iterator[_BinaryBlock]:
        size = 4 * self.width
        rest, number = b"", 1
        for block in self._file.blocks(self._start):
            data = rest + block
            words, bodies, position, last_space = [], [], 0, len(data) - size - 1
            while 0 <= (space := data.find(b" ", position)) <= last_space:
                words.append(data[position:space].lstrip(b"\n"))
                position = space + 1 + size
                bodies.append(data[space + 1 : position])
            rest = data[position:]
            self._check_words([*words, rest.partition(b" ")[0].strip(b"\r\n")], number)
            if len(rest) > 2 * MAX_WORD_BYTES + size:
                raise self._misaligned_error(number + len(words))
            if words:
                yield _BinaryBlock(words, bodies, number)
            number += len(words)
        if rest.strip():
            raise UserError(
                f"{self._file.location}: the file ends inside vector {number:,} of {self.header_count:,}. "
                "The download may have been cut short."
            )

    def _check_words(self, words: list[bytes], number: int) -> None:
        joined = b"".join(words)
        if b"\n" in joined or b"\0" in joined or max(map(len, words)) > MAX_WORD_BYTES:
            for index, word in enumerate(words):
                if b"\n" in word or (b"\0" in word and len(word) > 1) or len(word) > MAX_WORD_BYTES:
                    raise self._misaligned_error(number + index)

    def _misaligned_error(self, number: int) -> UserError:
        return UserError(
            f"{self._file.location}: vector {number:,} does not start with a word (of at most {MAX_WORD_BYTES:,} "
            f"bytes, on one line). The file is damaged, a word before it holds a space, or its vectors are not the "
            f"{self.width:,} float32 values that the header announces. Fetch it again, or save it as text."
        )

    def parse(self, records: Records) -> tuple[list[bytes], NDArray[np.float32]]:
        matrix = np.frombuffer(b"".join(records.payload), "<f4").reshape(len(records), self.width)
        check_finite(matrix, lambda index: f"{self._file.location}: vector {records.numbers[index]:,}")
        return records.prefixes, matrix.astype(np.float32, copy=False)

    def warnings(self) -> list[str]:
        return []
