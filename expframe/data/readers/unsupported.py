"""Names the formats that no reader takes, so that they are refused as what they are, and never read as plain text."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from itertools import islice
from pathlib import PurePosixPath
from typing import BinaryIO, cast

from expframe.core import UserError
from expframe.files.containers import SeveralMembers
from expframe.files.inputs import open_input
from expframe.files.locations import is_local, parse_location

_SAVE_AS_CSV = "Save it as CSV."
_CONVERT = "Load it with the library that wrote it, and save it as CSV or JSON Lines."
_BINARY_SIGNATURES = {
    rb"PAR1\x15": f"a Parquet file. {_CONVERT}",
    rb"ARROW1\x00|\xff{4}.{4}\x10\x00": f"an Arrow file. {_CONVERT}",
    rb"SQLite format 3\x00": f"an SQLite database. {_CONVERT}",
    rb"\x80[\x02-\x05]": f"a Python pickle, which is never loaded because that can run any code. {_CONVERT}",
    rb"\xd0\xcf\x11\xe0": f"an Excel or Word file. {_SAVE_AS_CSV}",
    rb"%PDF-\d": "a PDF document. Save its text, with an example on each line.",
    rb"version https://git-lfs\.": "a Git LFS pointer, and not the file itself. Fetch that with `git lfs pull`.",
}
_MEMBER_SIGNATURES = {
    "xl/workbook.xml": f"an Excel workbook. {_SAVE_AS_CSV}",
    "content.xml": f"an OpenDocument file. {_SAVE_AS_CSV}",
    "word/document.xml": "a Word document. Save it as plain text, with an example on each line.",
}
_FOLDER_PER_CLASS = (
    "a folder for each class, with a file for each example, and that form is not read. Write its examples to one CSV "
    "or JSON Lines file, with the folder's name as the label."
)

_MARKUP = {
    r"<(srcset|refset|tstset|mteval)\b|<(doc|seg) [^>]*id=": (
        "SGML, as WMT's test sets are. Save the text of each <seg> as a line of its own."
    ),
    r"<tmx\b": "a TMX translation memory. Save the <seg> texts of each language to a file of their own, one a line.",
    r"<\?xml\b": "XML. Save its texts without the markup, with an example on each line.",
    r"<!doctype html|<html\b": "a web page. If it was downloaded, check the address and fetch it again.",
}
_TREE = re.compile(r"\s*\([^\s()]* *\(.*\)\s*\)\s*")


@contextmanager
def open_corpus(location: str) -> Iterator[BinaryIO]:
    """Opens a corpus file, and refuses the binary formats, archives and folders that hold a corpus in another form."""
    refuse_class_folders(location)
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(open_input(location))
        except SeveralMembers as error:
            _refuse_members(location, iter(error.names))
            raise
        start = cast(BufferedReader, stream).peek(64)
        for signature, description in _BINARY_SIGNATURES.items():
            if re.match(signature, start, re.DOTALL):
                raise UserError(f"{location} is {description}")
        yield stream


def refuse_class_folders(location: str) -> None:
    if is_local(location) and os.path.isdir(path := parse_location(location).path):  # noqa: PTH112 (it cannot raise)
        _refuse_members(location, (file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()))


def _refuse_members(location: str, names: Iterator[str]) -> None:
    files_by_folder = Counter[PurePosixPath]()
    for name in islice(names, 100_000):
        if name in _MEMBER_SIGNATURES:
            raise UserError(f"{location} is {_MEMBER_SIGNATURES[name]}")
        if not re.search(r"train|dev|val|test|readme|\.(csv|tsv|jsonl?)\b", PurePosixPath(name).name, re.IGNORECASE):
            files_by_folder[PurePosixPath(name).parent] += 1
    siblings = Counter(folder.parent for folder, count in files_by_folder.items() if count > 1 and folder.name)
    if max(siblings.values(), default=0) > 1:
        raise UserError(f"{location} holds {_FOLDER_PER_CLASS}")


def markup(lines: Sequence[str]) -> str | None:
    """What a text file is, with advice, if its first lines show it to be one document of markup."""
    start = "".join(line.strip() for line in lines[:5])[:1000]
    is_a_document_a_line = len(lines) > 1 and len({line[:5] for line in lines}) == 1 and not lines[0].startswith("<seg")
    if is_a_document_a_line or not re.match("|".join(_MARKUP), start, re.IGNORECASE):
        return None
    return next(what for pattern, what in _MARKUP.items() if re.search(pattern, start, re.IGNORECASE))


def trees(lines: Sequence[str]) -> str | None:
    """The same for a treebank, which holds a text and its answers but not as columns."""
    if lines and all(_TREE.fullmatch(line) and "\t" not in line for line in lines):
        return "a file of bracketed trees. Save each tree's label and its words as the two columns of a CSV file."
    return None
