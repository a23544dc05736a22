"""Goes through a table's rows once its columns are decided, and tells examples from headers, totals and faults."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from expframe.core import listing
from expframe.data.readers.base import InputFile, Record
from expframe.data.readers.profiles import normalise_name
from expframe.data.readers.tables.dialects import SEPARATORS, Dialect, Row, count_filled

_TOTAL = re.compile(r"((grand|sub) ?)?totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計|总计|average|mean|count")
_LONGEST_TOTAL = len("Grand totals:")
_AMOUNT = re.compile(r"[-+=]?[\d.,% ]+|=\w+\(.*\)")


@dataclass
class Table:
    """What has been decided about a table, and the checks of its further rows against that."""

    file: InputFile
    dialect: Dialect
    header: Row | None
    indices: list[int]
    """Of each wanted field's cell."""
    sample: list[Row]

    def __post_init__(self) -> None:
        self._set_names(self.header.cells if self.header else [])

    def records(self, rows: Iterator[Row]) -> Iterator[Record]:
        """The examples among all rows of the table."""
        file = self.file
        for number, cells in self.without_totals(rows):
            if (self.header and number <= self.header.line) or self.take_header(number, cells):
                continue
            if cells and not file.predicting and not any(map(str.strip, cells)):
                continue
            if not self.fewest <= len(cells) <= self.most:
                self.check_width(number, cells)
            yield file.record([cells[index] for index in self.indices], number)

    def take_header(self, number: int, cells: list[str]) -> bool:
        """Whether a row is the header of another file that was joined to this one. Its order counts from here on."""
        if not any(cell.strip().casefold() in self._spellings for cell in cells[:2]) or not self._is_header(cells):
            return False
        if cells == self._names and not self.file.predicting:
            return True
        if not self.file.correct(f"{self.file.where(number)} is another header, and is skipped."):
            return False
        names, wanted = list(map(normalise_name, cells)), zip(self.indices, self._wanted_names(), strict=True)
        self.indices = [index if index < 0 else names.index(name) for index, name in wanted]
        self._set_names(cells)
        return True

    def without_totals(self, rows: Iterator[Row]) -> Iterator[Row]:
        """The rows, but for one in which a spreadsheet adds up the others, at the end of it or of a joined file."""
        for row in rows:
            while row.cells and len(row.cells[0]) <= _LONGEST_TOTAL and self._is_totals(row):
                where, cells = self.file.where(row.line), listing(filter(None, row.cells))
                following = next((later for later in rows if not later.is_blank), None)
                is_last = following is None or self._is_header(following.cells)
                if not is_last and "total" in cells.casefold():
                    self.file.warn(f"{where} is taken as an example: {cells}. If it is a row of totals, delete it.")
                if not (is_last and self.file.correct(f"{where} is a row of totals, and is skipped: {cells}.")):
                    yield row
                if following is None:
                    return
                row = following
            yield row

    def check_width(self, number: int, cells: list[str]) -> None:
        """Refuses a row that is too short, or that is too long for the wanted cells to be told."""
        file, is_long = self.file, len(cells) > self.most
        counts_from_end = min(self.indices) < 0
        if is_long and (count_filled(cells) <= self.most or counts_from_end or "extra_cells" in file.data.allow):
            return
        if not cells:
            advice = 'Put quotes around the whole cell, and write "" for one in it.'
            raise file.error(number, f"a quoted cell is not closed where it ends. {advice}")
        advice = (
            self._advise_on_long_row() if is_long else "Complete the line, or delete it if it is a title or a comment."
        )
        count = "1 column" if len(cells) == 1 else f"{len(cells)} columns"
        separators = SEPARATORS[self.dialect.separator]
        raise file.error(number, f"{count} where the file has {self.most}, separated by {separators}. {advice}")

    def _advise_on_long_row(self) -> str:
        if self.dialect.separator != "\t":
            return "Put quotes around a cell that holds one."
        way_on = 'the further cells are not needed, add "data.allow=[extra_cells]"'
        if self.most - 1 in self.indices:
            last = list(self.file.fields.values())[self.indices.index(self.most - 1)].name
            way_on = f"{last} is the last cell of every row, add data.fields.{last}.column=-1"
        return f"If rows differ in length and {way_on}\nIf a text holds a tab, replace that by a space."

    def _set_names(self, names: list[str]) -> None:
        self._names = names
        self.fewest = max(max(self.indices) + 1, count_filled(names)) if names else self.dialect.width
        self.most = max(self.fewest, len(names))
        # In several spellings, because to normalise a cell of every row would take a tenth of the time of reading.
        plain = [normalise_name(name) for name in names or self.file.declared]
        spellings = {name.replace(" ", mark) for name in plain for mark in " _-"}
        spellings |= {name.strip().casefold() for name in names}
        self._spellings = spellings - {""} if self.fewest > 1 else set()

    def _wanted_names(self) -> list[str]:
        names = [self._names[index] for index in self.indices] if self._names else self.file.fields
        return list(map(normalise_name, names))

    def _is_header(self, cells: list[str]) -> bool:
        if cells and cells == self._names and not self.file.predicting:
            return True
        names = set(map(normalise_name, cells))
        return len(self._spellings & names) > 1 and names.issuperset(self._wanted_names())

    def _is_totals(self, row: Row) -> bool:
        if not (amounts := _amounts(row)) or any(map(self.file.is_class, amounts)):
            return False
        # It is an example if its label is that of another row.
        fields = zip(self.file.fields.values(), self.indices, strict=True)
        labels = [index for field, index in fields if field.is_label and index < len(row.cells)]
        others = [other for other in self.sample if not _amounts(other)]
        return not any(other.cells[index] == row.cells[index] for index in labels for other in others)


def _amounts(row: Row) -> list[str]:
    """The numbers of a row that has a title such as "Total" and nothing else."""
    title, *amounts = [cell.strip() for cell in row.cells if cell.strip()] or [""]
    has_title = not title[:1].islower() and _TOTAL.fullmatch(title.casefold().rstrip(": "))
    return amounts if has_title and all(map(_AMOUNT.fullmatch, amounts)) else []
