"""Reads CSV and TSV files. The separator, the header and the fields' columns are decided once, from the sample."""

from collections.abc import Iterator
from dataclasses import replace

from expframe.data.readers.base import FormatReader, InputFile, Record
from expframe.data.readers.profiles import Profile
from expframe.data.readers.tables.dialects import Dialect
from expframe.data.readers.tables.sample import TableSample
from expframe.data.readers.tables.separators import detect_dialect


class TableReader(FormatReader):
    """Rows of cells between separators, with or without a header, and perhaps with a title above that."""

    description = "a table of separated columns"
    formats = ("csv", "tsv")
    _dialect = Dialect(",")

    def recognise(self, file: InputFile) -> bool:
        if not file.sample_texts or (dialect := detect_dialect(file)) is None:
            return False
        self._dialect = dialect
        return True

    def columns(self, file: InputFile) -> list[Profile]:
        return TableSample(file, self._dialect).named_columns()

    def records(self, file: InputFile) -> Iterator[Record]:
        if not (sample := TableSample(file, self._dialect)).rows:
            return
        table = sample.decide()
        rows = replace(self._dialect, width=table.most).rows(file.lines())
        for number, cells in table.without_totals(rows):
            if (table.header and number <= table.header.line) or table.take_header(number, cells):
                continue
            if cells and not file.predicting and not any(map(str.strip, cells)):
                continue
            if not table.fewest <= len(cells) <= table.most:
                table.check_width(number, cells)
            yield file.record([cells[index] for index in table.indices], number)
