"""Names the formats that no reader takes, so that they are refused as what they are, and never read as plain text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from expframe.core import UserError
from expframe.files.inputs import Bundle, open_file_or_bundle

_SAVE_AS_CSV = "Save it as CSV or .xlsx."
_CONVERT = "Load it with the library that wrote it, and save it as CSV or JSON Lines."
_BINARY_SIGNATURES = {
    rb"SQLite format 3\x00": f"an SQLite database. {_CONVERT}",
    rb"\x80[\x02-\x05]": f"a Python pickle, which is never loaded because that can run any code. {_CONVERT}",
    rb"\xd0\xcf\x11\xe0": f"an old Excel or Word file, or one with a password. {_SAVE_AS_CSV}",
    rb"%PDF-\d": "a PDF document. Save its text, with an example on each line.",
    rb"version https://git-lfs\.": "a Git LFS pointer, and not the file itself. Fetch that with `git lfs pull`.",
}
_MEMBER_SIGNATURES = {
    "xl/workbook.bin": f"a binary Excel workbook. {_SAVE_AS_CSV}",
    "content.xml": f"an OpenDocument file. {_SAVE_AS_CSV}",
    "word/document.xml": "a Word document. Save it as plain text, with an example on each line.",
}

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
def open_corpus(location: str) -> Iterator[BinaryIO | Bundle]:
    """Opens a corpus, and refuses the binary formats and documents that hold one in another form."""
    with open_file_or_bundle(location) as content:
        if isinstance(content, Bundle):
            found = [what for name, what in _MEMBER_SIGNATURES.items() if name in content.members]
        else:
            found = [what for signature, what in _BINARY_SIGNATURES.items() if re.match(signature, content.peek(64))]
        if found:
            raise UserError(f"{location} is {found[0]}")
        yield content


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
