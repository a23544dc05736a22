"""One reader for each file format, and the one place that decides which format a file has.

To add a format, subclass `FormatReader`, `BinaryReader` or `ArrayReader` in a file of its own and list it above
`TableReader`.
"""

from expframe.core import UserError, listing
from expframe.data.readers import unsupported
from expframe.data.readers.arrays import NpyReader, NpzReader
from expframe.data.readers.base import ArrayReader, BinaryReader, FormatReader, InputFile
from expframe.data.readers.class_folders import ClassFoldersReader
from expframe.data.readers.conll import ConllReader, ConlluReader
from expframe.data.readers.frames import ArrowReader, ParquetReader
from expframe.data.readers.json_files import JsonLinesReader, JsonReader
from expframe.data.readers.labelled import LabelledReader
from expframe.data.readers.lines import PlainLinesReader
from expframe.data.readers.tables import TableReader
from expframe.data.readers.workbooks import WorkbookReader
from expframe.files.locations import parse_location

READERS: list[type[FormatReader]] = [
    NpzReader,
    NpyReader,
    ParquetReader,
    ArrowReader,
    WorkbookReader,
    ClassFoldersReader,
    JsonReader,
    JsonLinesReader,
    ConlluReader,
    ConllReader,
    TableReader,
    LabelledReader,
    PlainLinesReader,
]
"""The first that recognises a file reads it, so those with the surest signs come first."""


def format_names() -> list[str]:
    """What `data.format` can name, besides `auto`."""
    return [name for reader in READERS for name in reader.formats]


def choose_reader(file: InputFile) -> FormatReader | None:
    """The reader of a file. None if there is nothing to choose: the file is blank, or is one field's lines."""
    reader = binary_reader(file) or _text_reader(file)
    if not isinstance(reader, WorkbookReader) and not file.is_stream and parse_location(file.location).sheet:
        raise UserError(f"{file.location}: only an Excel workbook has sheets. Drop #sheet.")
    if reader and file.has_one_field and not isinstance(reader, ArrayReader):
        raise UserError(
            f"{file.location} is {reader.description}, which holds all fields. "
            f"Name it in data.{file.request.split}.path, and no file for each field."
        )
    if reader and file.joins_columns and not reader.has_columns:
        if not file.predicting:
            name = next(name for name in file.wanted if name not in file.fields)
            raise UserError(
                f"data.fields.{name}.column lists several columns, and {file.location} is read as "
                f"{reader.description}, where a field has one value."
            )
        file.expect_whole_values()
    file.describe((reader or PlainLinesReader).description)
    if reader or file.has_one_field or not any(text.strip() for _, text in file.lines()):
        return reader
    *others, last = format_names()
    raise UserError(
        f"{file.location}: cannot tell where the fields {listing(file.wanted)} are in lines such as "
        f"{''.join(file.sample_texts[:1]):.60}\nIf it holds them all, separate them by tabs, commas or semicolons, or "
        f"set data.format to {listing(others)} or {last}."
    )


def binary_reader(file: InputFile) -> BinaryReader | None:
    """The reader of what is not lines of text. To ask reads no text."""
    readers = (reader() for reader in READERS if issubclass(reader, BinaryReader) and not file.is_stream)
    return next((reader for reader in readers if reader.recognise(file)), None)


def _text_reader(file: InputFile) -> FormatReader | None:
    doubt_unsupported(file)
    # A text file of one field among several is matched with the others line by line, whatever its lines look like.
    for reader_class in () if file.has_one_field else READERS:
        is_allowed = file.format in ("auto", *reader_class.formats) or not reader_class.formats
        if is_allowed and not issubclass(reader_class, BinaryReader) and (reader := reader_class()).recognise(file):
            return reader
    return None


def doubt_unsupported(file: InputFile) -> None:
    """Names the format of a text file that no reader takes, although its lines could be read as something else."""
    found = unsupported.markup(file.sample_texts)
    # A tree is a fine value for a single field, as in a parser's training data.
    if not found and len(file.wanted) > 1:
        found = unsupported.trees(file.sample_texts)
    if found:
        file.doubt(f"{file.location} is {found}")
