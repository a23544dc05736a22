"""Splits the lines of CSV and TSV files into cells.

The csv module will not do: in a TSV, it takes a sentence that begins with a quotation mark for a quoted cell, and
swallows the lines that follow.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from expframe.data.readers.base import Line
from expframe.files.text import MAX_LINE_CHARS

SEPARATORS = {"\t": "tabs", " ||| ": "|||", ";": "semicolons", "|": "bars", ",": "commas"}
"""From the least likely to occur in text to the most."""

_QUOTED = re.compile(r' *"([^"]*(?:""[^"]*)*)"(?!") *')


class Row(NamedTuple):
    """The cells of a row, and the number of the line on which it begins."""

    line: int
    cells: list[str]
    """Empty if its quotes make no sense."""

    @property
    def is_blank(self) -> bool:
        return bool(self.cells) and not "".join(self.cells).strip()


@dataclass(frozen=True)
class Dialect:
    """How one file separates and quotes its cells."""

    separator: str
    width: int = 0
    """How many cells most rows have."""
    quoted: bool = True
    """Whether quotes are always syntax. If not, they are text unless nothing but quoting explains them."""

    @classmethod
    def of(cls, sample: Sequence[Line], separator: str, quoted: bool) -> "Dialect":
        cells = [text.split(separator) for _, text in sample if text.strip()]
        dialect = cls(separator, quoted=quoted or _quoted_by_a_program(cells))
        widths = Counter(len(row.cells) for row in dialect.rows(sample) if row.cells)
        return replace(dialect, width=max(widths, key=lambda width: (widths[width], width > 1), default=0))

    @classmethod
    def of_cells(cls, width: int) -> "Dialect":
        """For a table whose cells come apart already, so that no mark in a text can be taken for a separator."""
        return ONE_COLUMN if width == 1 else cls("\t", width)

    @property
    def form(self) -> str:
        """The format in a user's words."""
        if self is ONE_COLUMN:
            return "one column"
        return {",": "CSV", "\t": "TSV"}.get(self.separator, f"columns separated by {SEPARATORS[self.separator]}")

    def rows(self, lines: Iterable[Line]) -> Iterator[Row]:
        """A row for each line that is not blank, or for several where a quoted cell holds line breaks."""
        rest, ahead = iter(lines), deque[Line]()
        quotes_are_text = False
        while line := ahead.popleft() if ahead else next(rest, None):
            number, text = line
            if '"' in text:
                if (cells := self._split_quoted(text, ahead, rest)) is None:
                    cells = text.split(self.separator)
                    # Doubled quotes are CSV's escapes, unless the file has shown quotes that no CSV writer would leave.
                    quotes_are_text |= not all(_QUOTED.fullmatch(cell) for cell in cells if '"' in cell)
                    cells = [_unquote(cell) if '""' in cell and not quotes_are_text else cell for cell in cells]
                yield Row(number, cells)
            elif text.strip() or self.separator in text:
                yield Row(number, text.split(self.separator))

    def _split_quoted(self, text: str, ahead: deque[Line], rest: Iterator[Line]) -> list[str] | None:
        """The cells of a line that has quotes; or None, if those are to be taken as text."""
        cells, used = self._parse(text, ahead, rest)
        splits_badly = used or text.count(self.separator) + 1 != self.width
        if cells is not None and (self.quoted or (splits_badly and len(cells) == self.width)):
            for _ in range(used):
                ahead.popleft()
            return cells
        return [] if self.quoted and self.separator != "\t" else None

    def _parse(self, text: str, ahead: deque[Line], rest: Iterator[Line]) -> tuple[list[str] | None, int]:
        """The cells by the rules of CSV, and how many more lines they take. Those are left in `ahead`."""
        cells: list[str] = []
        start, used, whole_rows = 0, 0, int(self._is_whole_row(text))
        while start <= len(text):
            end = text.find(self.separator, start)
            cell = text[start : len(text) if end < 0 else end]
            end = start + len(cell)
            if cell.lstrip(" ").startswith('"'):
                match = _QUOTED.match(text, start)
                while match is None:
                    if used == len(ahead):
                        if len(text) > MAX_LINE_CHARS or (line := next(rest, None)) is None:
                            return None, 0
                        ahead.append(line)
                    more, used = ahead[used][1], used + 1
                    text, whole_rows = f"{text}\n{more}", whole_rows + self._is_whole_row(more)
                    if whole_rows > 1:
                        return None, 0
                    match = _QUOTED.match(text, start) if '"' in more else None
                cell, end = match[1].replace('""', '"'), match.end()
                if end < len(text) and not text.startswith(self.separator, end):
                    return None, 0
            cells.append(cell)
            start = end + len(self.separator)
        return cells, used

    def _is_whole_row(self, text: str) -> bool:
        """Whether a line is a row by itself. Two such are never joined, whatever their quotes."""
        bare = self.separator == "\t" or not self.quoted
        return bare and text.count(self.separator) + 1 >= max(2, self.width) and bool(text.strip())


ONE_COLUMN = Dialect("\t", 1)
"""Nothing separates, and quotes are those of a CSV file."""


def count_filled(cells: list[str]) -> int:
    """How many cells there are without the empty ones that spreadsheets add at the end."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _unquote(cell: str) -> str:
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _quoted_by_a_program(rows: list[list[str]]) -> bool:
    """Whether a program quoted these cells, as spreadsheets, pandas and R do, or an author quoted speech."""
    cells = [cell for row in rows for cell in row]
    marked = [cell for cell in cells if '"' in cell]
    if not marked or not all(map(_QUOTED.fullmatch, marked)):
        return False
    all_text = all('"' in cell or not re.search(r"[^\W\deE]", cell) for cell in cells)
    those_with_commas = all(("," in cell) == ('"' in cell) for cell in cells)
    return all_text or those_with_commas or any('""' in cell for cell in marked)
