"""Reads text line by line, however it was saved."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from expframe.core.errors import UserError
from expframe.files.inputs import open_input

LONGEST_LINE = 1_000_000

_BLOCK = 1 << 16
# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(location: str, encoding: str) -> Iterator[str]:
    with open_input(location) as file:
        yield from decode_lines(file, location, encoding)


def decode_lines(file: BinaryIO, name: str, encoding: str) -> Iterator[str]:
    """The lines of a stream, without their ends. A byte order mark overrules `encoding`.

    Lines end at LF alone, as `wc -l` counts them: a stray CR or Unicode separator must not shift a corpus against its
    translation. Only in a file that starts with a whole block of CR and no LF does CR end them.
    """
    read = file.read1 if isinstance(file, io.BufferedIOBase) else file.read
    block = read(_BLOCK)
    while 0 < len(block) < _BLOCK and b"\n" not in block and (more := read(_BLOCK)):
        block += more
    encoding = next((marked for mark, marked in _MARKS if block.startswith(mark)), encoding)
    end = "\r" if b"\r" in block and b"\n" not in block else "\n"
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    number, pending = 0, ""
    while True:
        try:
            *lines, pending = (pending + decoder.decode(block, final=not block)).split(end)
        except UnicodeError as error:
            raise _not_in(encoding, f"{name}, after line {number:,}") from error
        if len(pending) > LONGEST_LINE or (pending.strip("\ufeff\x1a") and not block):
            lines.append(pending)
        for line in lines:
            number += 1
            if len(line) > LONGEST_LINE:
                raise UserError(f"{name}, line {number:,}: over {LONGEST_LINE:,} characters. Is it an example a line?")
            if "\0" in line:
                raise _not_in(encoding, f"{name}, line {number:,} holds a NUL character")
            if not line.isascii() and _UNDECODED.search(line):
                raise _not_in(encoding, f"{name}, line {number:,}")
            # Files that were joined with `cat` have marks in the middle too.
            yield line.rstrip("\r").removeprefix("\ufeff")
        if not block:
            return
        block = read(_BLOCK)


def read_word_list(location: str, encoding: str) -> list[str]:
    """The words of a file that has one a line."""
    words = list(read_lines(location, encoding))
    while words and not words[-1]:
        words.pop()
    if not words:
        raise UserError(f"{location} holds no words.")
    if len(words) > 1 and all(len(word.split()) > 1 for word in words[:100]):
        raise UserError(
            f"{location}: a word list has one token a line and nothing else, and line 1 is {words[0]!r:.60}."
        )
    return words


def _not_in(encoding: str, where: str) -> UserError:
    return UserError(
        f"{where}: this is not {encoding} text. Name the file's encoding, as in data.encoding=latin-1, "
        "data.encoding=cp1252 or data.encoding=utf-16-le."
    )
