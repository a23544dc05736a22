"""One reader for each file format, and the one place that decides which format a file has.

To add a format, subclass `FormatReader` or `ArrayReader` in a file of its own and list it above `TableReader`.
"""

from expframe.core import UserError, listing
from expframe.data.readers.arrays import NpyReader, NpzReader
from expframe.data.readers.base import ArrayReader, FormatReader, InputFile
from expframe.data.readers.json_lines import JsonLinesReader
from expframe.data.readers.lines import LabelledReader, PlainLinesReader
from expframe.data.readers.tables import TableReader

READERS: list[type[FormatReader]] = [
    NpzReader,
    NpyReader,
    JsonLinesReader,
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
    for reader_class in READERS:
        if _may_read(reader_class, file) and (reader := reader_class()).recognise(file):
            return reader
    if file.has_one_field or not any(text.strip() for _, text in file.lines()):
        return None
    *others, last = format_names()
    raise UserError(
        f"{file.location}: cannot tell where the fields {listing(file.fields)} are in lines such as "
        f"{''.join(file.sample_texts[:1]):.60}\nSeparate them by tabs, commas or semicolons, or set data.format to "
        f"{listing(others)} or {last}."
    )


def _may_read(reader: type[FormatReader], file: InputFile) -> bool:
    if issubclass(reader, ArrayReader):
        return not file.is_stream
    # A text file of one field among several is matched with the others line by line, whatever its lines look like.
    return not file.has_one_field and (file.format == "auto" or file.format in reader.formats or not reader.formats)
