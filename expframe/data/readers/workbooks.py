"""Reads a sheet of an Excel workbook as the CSV file that it would be saved as."""

from collections.abc import Iterator
from itertools import dropwhile, islice
from typing import TYPE_CHECKING

from expframe.core import UserError, listing, shell_word, suggest
from expframe.data.readers.base import SAMPLE_LINES, BinaryReader, InputFile, Record
from expframe.data.readers.profiles import Profile, normalise_name
from expframe.data.readers.tables.dialects import Dialect, Row
from expframe.data.readers.tables.sample import TableSample
from expframe.files.inputs import Bundle
from expframe.files.locations import parse_location

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet


class WorkbookReader(BinaryReader):
    """The sheet that `#sheet=NAME` chooses, or else the only one that is visible and not empty."""

    description = "an Excel sheet"

    def recognise(self, file: InputFile) -> bool:
        content = file.content
        return isinstance(content, Bundle) and content.archive is not None and "xl/workbook.xml" in content.members

    def columns(self, file: InputFile) -> list[Profile]:
        return _sample(file, _load(file)).named_columns()

    def records(self, file: InputFile) -> Iterator[Record]:
        if (sample := _sample(file, sheet := _load(file))).rows:
            yield from sample.decide(f'Excel sheet "{sheet.name}"').records(_rows(sheet))


def _sample(file: InputFile, sheet: "ExcelSheet") -> TableSample:
    file.unit, rows = "row", list(islice(_rows(sheet), SAMPLE_LINES))
    return TableSample(file, Dialect.of_cells(len(rows[0].cells) if rows else 0), rows)


def _rows(sheet: "ExcelSheet") -> Iterator[Row]:
    """From the first that is not blank, and numbered as Excel shows them. Empty columns on the left are left out."""
    rows = enumerate(sheet.to_polars().fill_null("").iter_rows(), 1) if sheet.height else iter(())
    return dropwhile(lambda row: row.is_blank, (Row(number, list(cells)) for number, cells in rows))


def _load(file: InputFile) -> "ExcelSheet":
    import fastexcel

    assert isinstance(file.content, Bundle)
    assert file.content.archive is not None
    file.content.archive.seek(0)
    try:
        return _choose_sheet(fastexcel.read_excel(file.content.archive.read()), file.location)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"{file.location} cannot be read as a workbook: {reason}. Save it again.") from error


def _choose_sheet(book: "ExcelReader", location: str) -> "ExcelSheet":
    def load(name: str) -> "ExcelSheet":
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")

    names, parsed = book.sheet_names, parse_location(location)
    if wanted := parsed.sheet:
        close = [name for name in names if normalise_name(name) == normalise_name(wanted)]
        if wanted not in names and len(close) != 1:
            raise UserError(f"{parsed.source} has no sheet {wanted}. {suggest(wanted, names)}")
        return load(wanted if wanted in names else close[0])
    sheets = [sheet for sheet in map(load, names) if sheet.height and sheet.visible == "visible"]
    if len(sheets) > 1:
        example = shell_word(f"{location}{'#' if location == parsed.source else '&'}sheet={sheets[0].name}")
        shown = listing(sheet.name for sheet in sheets)
        raise UserError(f"{location} has {len(sheets)} sheets: {shown}. Choose one, as in {example}")
    return sheets[0] if sheets else load(names[0])
