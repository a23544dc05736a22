"""Text with a word and its values on each line: word2vec's and fastText's with a header, GloVe's without."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from expframe.core.errors import UserError
from expframe.vectors.formats.columns import parse_columns
from expframe.vectors.formats.header import Header, find_header
from expframe.vectors.formats.line_block import LineBlock
from expframe.vectors.formats.lines import BadLine, looks_like_value, parse_line, quoted, sample_lines, usual_width
from expframe.vectors.formats.reader import Records
from expframe.vectors.limits import LONGEST_LINE, MOST_VALUES
from expframe.vectors.source import Source


def recognise(source: Source) -> "TextReader | None":
    header = find_header(source)
    if header:
        header.check(source)
        return TextReader(source, header.width, header)
    lines = sample_lines(source, 0)
    width = usual_width(lines)
    if not lines and not source.head_is_all:
        raise _too_long(source, source.head.count(b"\n") + 1)
    if not width:
        return None
    if width > MOST_VALUES:
        raise UserError(
            f"{source.location} has lines of {width:,} values, and the limit is {MOST_VALUES:,}. "
            "Its line ends may have been lost."
        )
    if len(lines) > 1 and all(b"." in (first := line.split()[0]) and looks_like_value(first) for line in lines):
        raise UserError(f"{source.location} has rows of numbers but no words. Put each row's word at its start.")
    return TextReader(source, width, None)


def _too_long(source: Source, number: int) -> UserError:
    return UserError(
        f"{source.location}: line {number:,} is longer than the limit of {LONGEST_LINE:,} bytes. "
        "The file may be damaged, or not one of word vectors."
    )


class TextReader:
    unit = "line"

    def __init__(self, source: Source, width: int, header: Header | None) -> None:
        self.format = "word2vec text" if header else "GloVe text"
        self.width = width
        self.declared = header.count if header else None
        self._source = source
        self._start = header.end if header else 0
        # Carriage returns end lines only in a file without newlines; elsewhere a word may hold one.
        first, _, others = source.head.strip().partition(b"\r")
        by_returns = others and len(first.split()) > 1 and b"\n" not in first and b"\n" not in others
        self._line_end = b"\r" if by_returns else b"\n"
        self._doubtful: dict[int, bytes] = {}

    def scan(self) -> Iterator[LineBlock]:
        number = self._source.head.count(self._line_end, 0, self._start) + 1
        rest = b""
        for more in chain(self._source.blocks(self._start), [b"\n"]):
            if self._line_end != b"\n":
                more = more.replace(self._line_end, b"\n")
            # Any later line lies within `more`, which is shorter than the limit.
            first_end = more.find(b"\n")
            if len(rest) + (first_end if first_end >= 0 else len(more)) > LONGEST_LINE:
                raise _too_long(self._source, number)
            block = LineBlock(rest, more, number)
            if len(block.numbers):
                yield block
            rest, number = block.rest, number + block.line_count

    def parse(self, records: Records) -> tuple[list[bytes], NDArray[np.float32]]:
        words = list(records.starts)
        data = b"".join(records.pieces)
        matrix = parse_columns(data, len(records), self.width)
        # In an indented line, only the exact parser can tell an empty word from one that is a number.
        indented = np.array([not word for word in words])
        declined = np.flatnonzero(indented | ~np.isfinite(matrix).all(axis=1)).tolist()
        lines = data.split(b"\n") if declined else []
        for index in declined:
            try:
                words[index], matrix[index], doubtful = parse_line(lines[index], self.width)
            except BadLine as problem:
                raise UserError(f"{self._source.location}: line {records.numbers[index]:,} {problem}") from None
            if doubtful:
                self._doubtful[records.numbers[index]] = words[index]
        return words, matrix

    def oddities(self) -> list[str]:
        if not self._doubtful:
            return []
        number, word = min(self._doubtful.items())
        return [
            f"a whole number before the values was taken as part of the word in {len(self._doubtful):,} of the lines, "
            f"such as {quoted(word)} in line {number:,}."
        ]
