"""Text with a word and its values on each line: word2vec's and fastText's with a header, GloVe's without.

`parse_line` defines what a line means. Most lines go through the much faster `vectorized.parse_columns`, which must
either agree with it or leave the line to it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, takewhile

import numpy as np
from numpy.typing import NDArray

from expframe.core import UserError
from expframe.vectors.formats.base import MAX_LINE_BYTES, Records, VectorFile
from expframe.vectors.formats.vectorized import LineBlock, parse_columns
from expframe.vectors.matrix import MAX_VECTORS, MAX_WIDTH

_SAMPLED_LINES = 100
_SAMPLED_BYTES = 1 << 16
_NUMBER = re.compile(rb"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_LINE = re.compile(rb"[^\r\n]+")
_HEADER = re.compile(rb"\s*(\d{1,100})[ \t]+(\d{1,100})[ \t]*(?:\r*\n|\r|\Z)")


@dataclass(frozen=True)
class Header:
    """The line "COUNT WIDTH" that starts a word2vec file, text or binary, and ends at byte `end`."""

    count: int
    width: int
    end: int

    def check(self, file: VectorFile) -> None:
        line = file.head[: self.end].rstrip().count(b"\n") + 1
        if self.count > MAX_VECTORS or not 0 < self.width <= MAX_WIDTH:
            raise UserError(
                f"{file.location}, line {line:,}: the header announces {self.count:,} vectors of {self.width:,} "
                f"values, and the limits are {MAX_VECTORS:,} vectors of 1 to {MAX_WIDTH:,} values. "
                "The file may be damaged, or not one of word vectors."
            )


def find_header(file: VectorFile) -> Header | None:
    match = _HEADER.match(file.head)
    return Header(int(match[1]), int(match[2]), match.end()) if match else None


def recognise(file: VectorFile) -> "TextReader | None":
    header = find_header(file)
    if header:
        header.check(file)
        return TextReader(file, header.width, header)
    lines = sample_lines(file, 0)
    width = majority_width(lines)
    if not lines and not file.head_is_whole_file:
        raise _long_line_error(file, file.head.count(b"\n") + 1)
    if not width:
        return None
    if width > MAX_WIDTH:
        raise UserError(
            f"{file.location} has lines of {width:,} values, and the limit is {MAX_WIDTH:,}. "
            "Its line ends may have been lost."
        )
    if len(lines) > 1 and all(b"." in (first := line.split()[0]) and looks_like_value(first) for line in lines):
        raise UserError(f"{file.location} has rows of numbers but no words. Put each row's word at its start.")
    return TextReader(file, width, None)


def _long_line_error(file: VectorFile, number: int) -> UserError:
    return UserError(
        f"{file.location}: line {number:,} is longer than the limit of {MAX_LINE_BYTES:,} bytes. "
        "The file may be damaged, or not one of word vectors."
    )


class TextReader:
    """The `RecordReader` for text, in which a record is a line."""

    unit = "line"

    def __init__(self, file: VectorFile, width: int, header: Header | None) -> None:
        self.format = "word2vec text" if header else "GloVe text"
        self.width = width
        self.header_count = header.count if header else None
        self._file = file
        self._start = header.end if header else 0
        # Carriage returns end lines only in a file without newlines; elsewhere a word may hold one.
        first, _, others = file.head.strip().partition(b"\r")
        ends_with_cr = others and len(first.split()) > 1 and b"\n" not in first and b"\n" not in others
        self._line_end = b"\r" if ends_with_cr else b"\n"
        # By line number, the words that end in what could also be a surplus value.
        self._ambiguous: dict[int, bytes] = {}

    def scan(self) -> Iterator[LineBlock]:
        number = self._file.head.count(self._line_end, 0, self._start) + 1
        rest = b""
        for more in chain(self._file.blocks(self._start), [b"\n"]):
            if self._line_end != b"\n":
                more = more.replace(self._line_end, b"\n")
            # Any later line lies within `more`, which is shorter than the limit.
            first_end = more.find(b"\n")
            if len(rest) + (first_end if first_end >= 0 else len(more)) > MAX_LINE_BYTES:
                raise _long_line_error(self._file, number)
            block = LineBlock(rest, more, number)
            if len(block.numbers):
                yield block
            rest, number = block.rest, number + block.line_count

    def parse(self, records: Records) -> tuple[list[bytes], NDArray[np.float32]]:
        words = list(records.prefixes)
        data = b"".join(records.payload)
        matrix = parse_columns(data, len(records), self.width)
        # In an indented line, only `parse_line` can tell an empty word from one that is a number.
        indented = np.array([not word for word in words])
        unparsed = np.flatnonzero(indented | ~np.isfinite(matrix).all(axis=1)).tolist()
        lines = data.split(b"\n") if unparsed else []
        for index in unparsed:
            try:
                words[index], matrix[index], ambiguous = parse_line(lines[index], self.width)
            except BadLine as problem:
                raise UserError(f"{self._file.location}: line {records.numbers[index]:,} {problem}") from None
            if ambiguous:
                self._ambiguous[records.numbers[index]] = words[index]
        return words, matrix

    def warnings(self) -> list[str]:
        if not self._ambiguous:
            return []
        number, word = min(self._ambiguous.items())
        return [
            f"a whole number before the values was taken as part of the word in {len(self._ambiguous):,} of the lines, "
            f"such as {quote(word)} in line {number:,}."
        ]


class BadLine(Exception):
    """A line that cannot be parsed. The message is what follows "line N" in the error."""


def quote(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace")) + ("..." if len(text) > 60 else "")


def sample_lines(file: VectorFile, start: int) -> list[bytes]:
    """The first whole, non-blank lines from an offset."""
    lines: list[bytes] = []
    for match in _LINE.finditer(file.head, start):
        cut = match.end() == len(file.head) and not file.head_is_whole_file
        enough = len(lines) == _SAMPLED_LINES or (len(lines) > 2 and match.start() - start > _SAMPLED_BYTES)
        if cut or enough:
            break
        if not match[0].isspace():
            lines.append(match[0])
    return lines


def majority_width(lines: list[bytes]) -> int:
    """How many values most lines have: a vote, because the first line may be irregular. 0 if most have none."""
    widths = Counter(map(_count_values, lines))
    if not widths or 2 * widths[0] > len(lines):
        return 0
    del widths[0]
    return widths.most_common(1)[0][0]


def looks_like_value(field: bytes) -> bool:
    """Whether a field is a number with a point or a sign, which a word seldom is."""
    return bool(_NUMBER.fullmatch(field)) and not field.isalnum()


def _count_values(line: bytes) -> int:
    word, tab, values = line.strip().partition(b"\t")
    tab_ends_word = tab and not line[:1].isspace() and sum(map(looks_like_value, word.split()[1:])) < 2
    fields = values.split() if tab_ends_word else line.split()
    count = sum(1 for _ in takewhile(_NUMBER.fullmatch, reversed(fields)))
    return count - 1 if count == len(fields) and not tab_ends_word and not line[:1].isspace() else count


def parse_line(line: bytes, width: int) -> tuple[bytes, NDArray[np.float32], bool]:
    """The word, its values, and whether the word ends in a number that could also be a surplus value.

    The values are the last `width` fields and the word is all before them, so it may hold spaces or be one.
    """
    fields = line.rsplit(None, width)
    if len(fields) == width and line[:1].isspace():
        return line[: len(line) - len(line.lstrip()) - 1], _parse_values(fields), False
    if len(fields) <= width:
        raise BadLine(
            f"has {_format_count(len(fields) - 1)}, not {width:,}. The file may have been cut short or damaged: "
            "fetch it again, or remove the line."
        )
    gap = line[len(fields[0]) : line.index(fields[1], len(fields[0]))]
    word, values = (fields[0] + gap[:-1]).strip(b" \t"), _parse_values(fields[1:])
    parts = word.split()
    # Joining two files runs two lines together if the first file has no last newline.
    if 1 < width < len(parts) and all(map(_NUMBER.fullmatch, parts[1:width])) and not _NUMBER.fullmatch(parts[-1]):
        raise BadLine(f"holds more than one vector. Put a newline before {quote(parts[-1])} or the word in it.")
    set_off_by_tab = b"\t" not in word and b"\t" in gap
    if len(parts) < 2 or set_off_by_tab or not _NUMBER.fullmatch(parts[-1]):
        return word, values, False
    # "route 66" is a word if the values are not written like its number.
    if looks_like_value(parts[-1]) or not looks_like_value(fields[1]):
        raise BadLine(
            f"has {_format_count(max(_count_values(line), width + 1))}, not {width:,}. Mend or remove the line; "
            f"if its word is {quote(word)}, put a tab after that."
        )
    return word, values, True


def _format_count(values: int) -> str:
    return "1 value" if values == 1 else f"{values:,} values"


def _parse_values(fields: list[bytes]) -> NDArray[np.float32]:
    try:
        # Rounded to float64 and then to float32, as gensim does: rounding once would differ in rare last bits.
        exact = np.array(list(map(float, fields)))
    except ValueError:
        exact = None
    # Python reads 1_0 as ten.
    if exact is None or b"_" in b"".join(fields):
        invalid = next(field for field in fields if not _NUMBER.fullmatch(field))
        raise BadLine(
            f"has {quote(invalid)} where one of its {_format_count(len(fields))} should be. Mend or remove the line: "
            "numbers need decimal points, and spaces or tabs between them."
        )
    with np.errstate(over="ignore"):
        values = exact.astype(np.float32)
    finite = np.isfinite(values)
    if not finite.all():
        raise BadLine(
            f"has a value that is not finite in float32: {quote(fields[int(finite.argmin())])}. Remove the line; "
            "the training that made the file may have diverged."
        )
    return values
