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
    has_columns = True
    _dialect = Dialect(",")

    def recognise(self, file: InputFile) -> bool:
        if not file.sample_texts or (dialect := detect_dialect(file)) is None:
            return False
        self._dialect = dialect
        return True

    def columns(self, file: InputFile) -> list[Profile]:
        return self._sample(file).named_columns()

    def records(self, file: InputFile) -> Iterator[Record]:
        if (sample := self._sample(file)).rows:
            table = sample.decide(self._dialect.form)
            yield from table.records(replace(self._dialect, width=table.most).rows(file.lines()))

    def _sample(self, file: InputFile) -> TableSample:
        return TableSample(file, self._dialect, self._dialect.rows(file.sample))
