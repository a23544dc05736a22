"""Text with a word and its values on each line: word2vec's and fastText's with a header, GloVe's without."""

from collections.abc import Iterator
from io import BytesIO
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from expframe.core.errors import UserError
from expframe.vectors.formats.columns import parse_columns
from expframe.vectors.formats.header import Header, find_header
from expframe.vectors.formats.lines import BadLine, looks_like_value, parse_line, quoted, sample_lines, usual_width
from expframe.vectors.formats.reader import Records
from expframe.vectors.limits import LONGEST_LINE, MOST_VALUES
from expframe.vectors.source import Source


def recognise(source: Source) -> "TextReader | None":
    header = find_header(source)
    lines = sample_lines(source, header.end if header else 0)
    width = usual_width(lines)
    # Where each word has one value, a first line of two whole numbers may be a vector.
    if header and (width != 1 or header.width == 1 or header.count == len(lines)):
        header.check(source)
        return TextReader(source, header.width, header)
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
        self.width = width
        self.declared = header.count if header else None
        self._source = source
        self._start = header.end if header else 0
        # Carriage returns end lines only in a file without newlines; elsewhere a word may hold one.
        self._line_end = b"\n" if b"\n" in source.head.rstrip() or b"\r" not in source.head.strip() else b"\r"
        self._doubtful: dict[int, bytes] = {}

    def scan(self) -> Iterator[Records]:
        number = self._source.head.count(self._line_end, 0, self._start) + 1
        rest = b""
        for block in chain(self._source.blocks(self._start), [b"\n"]):
            # Several times faster than bytes.split on long lines.
            lines = BytesIO(block if self._line_end == b"\n" else block.replace(b"\r", b"\n")).readlines()
            if not lines:
                continue
            lines[0] = rest + lines[0]
            # Any other line lies within one block, which is shorter than the limit.
            if len(lines[0]) > LONGEST_LINE:
                raise _too_long(self._source, number)
            rest = b"" if lines[-1].endswith(b"\n") else lines.pop()
            if records := _records(lines, number):
                yield records
            number += len(lines)

    def parse(self, records: Records) -> tuple[list[bytes], NDArray[np.float32]]:
        words = list(records.starts)
        # An indented line goes to the exact parser, which knows an empty word from a number.
        rows = [
            line[len(word) + 1 :].rstrip() if word else b"" for word, line in zip(words, records.bodies, strict=True)
        ]
        matrix = parse_columns(rows, self.width)
        for index in np.flatnonzero(~np.isfinite(matrix).all(axis=1)).tolist():
            try:
                words[index], matrix[index], doubtful = parse_line(records.bodies[index], self.width)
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


def _records(lines: list[bytes], first_number: int) -> Records:
    """This is all the work that an unwanted line costs, so the usual case has one loop in Python."""
    starts = [line.partition(b" ")[0] for line in lines]
    records = Records(starts, lines, list(range(first_number, first_number + len(lines))))
    joined = b"".join(starts)
    if b"\t" in joined or b"\n" in joined or b"\r" in joined or b"\v" in joined or b"\f" in joined or not all(starts):
        records.starts = [b"" if line[:1].isspace() else line.split(None, 1)[0] for line in lines]
        return records.pick([index for index, line in enumerate(lines) if not line.isspace()])
    return records
