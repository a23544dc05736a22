"""Turns bytes into text, however it was saved: the lines of a corpus, word lists, and the words in a vector file."""

import codecs
import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

from expframe.core import UserError
from expframe.files.inputs import open_input

MAX_LINE_CHARS = 1_000_000
MAX_JSON_CHARS = 200_000_000
"""Of a JSON document, which is parsed whole, and is often saved as one line."""

_BLOCK = 1 << 16
# What the "surrogateescape" error handler makes of invalid bytes.
_UNDECODED = re.compile("[\udc80-\udcff]")
_START_OF_JSON = re.compile(r'\ufeff?\s*[\[{]\s*[\[{"]')
_ASCII_PROBE = "\t\n -.0123456789e"


def detect_encoding(start: bytes, declared: str) -> str:
    """The encoding named by a byte order mark in the first four bytes, or else the declared one."""
    detected = json.detect_encoding(start)
    # Its other answers are guesses about JSON that has no mark.
    return detected.removesuffix("-sig") if detected in ("utf-8-sig", "utf-16", "utf-32") else declared


def canonical_encoding(name: str) -> str:
    """Python's own name for an encoding, so that its aliases share a cache."""
    try:
        b"\xff".decode(name, "backslashreplace")
    except (LookupError, ValueError) as error:
        raise UserError(f"{name!r} is not a text encoding. Usual ones are utf-8, latin-1, cp1252 and gbk.") from error
    # A byte order mark is dropped anyway, and only at the start of the file.
    return codecs.lookup(name).name.removesuffix("-sig")


def decode_lines(
    file: BinaryIO, name: str, encoding: str, verbatim: bool = False, may_be_json: bool = False
) -> Iterator[str]:
    """The lines of a stream, without their ends. A byte order mark overrules `encoding`.

    Lines end at LF alone, as `wc -l` counts them: a stray CR or Unicode separator must not shift a corpus against its
    translation. Only in a file that starts with a whole block of CR and no LF does CR end them. With `verbatim`,
    no character is refused or dropped, and invalid bytes become surrogates. With `may_be_json`, a first line that
    begins as JSON does may be as long as a whole document.
    """
    read = file.read1 if isinstance(file, io.BufferedIOBase) else file.read
    block = read(_BLOCK)
    while 0 < len(block) < _BLOCK and b"\n" not in block and (more := read(_BLOCK)):
        block += more
    encoding = detect_encoding(block, encoding)
    end = "\r" if b"\r" in block and b"\n" not in block else "\n"
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    number, pending = 0, io.StringIO()
    start = block[:256].decode(encoding, "ignore")
    limit = MAX_JSON_CHARS if may_be_json and _START_OF_JSON.match(start) else MAX_LINE_CHARS
    while True:
        try:
            *lines, rest = decoder.decode(block, final=not block).split(end)
        except UnicodeError as error:
            raise _encoding_error(encoding, f"{name}, after line {number:,}") from error
        if lines:
            lines[0], pending = pending.getvalue() + lines[0], io.StringIO()
        pending.write(rest)
        if pending.tell() > limit or (not block and pending.getvalue().strip("\ufeff\x1a")):
            lines.append(pending.getvalue())
        for line in lines:
            number += 1
            if len(line) > limit:
                raise UserError(f"{name}, line {number:,}: over {limit:,} characters. Is it an example a line?")
            limit = MAX_LINE_CHARS
            if "\0" in line and not verbatim:
                raise _encoding_error(encoding, f"{name}, line {number:,} holds a NUL character")
            if not line.isascii() and _UNDECODED.search(line) and not verbatim:
                raise _encoding_error(encoding, f"{name}, line {number:,}")
            # Files that were joined with `cat` have marks in the middle too.
            yield line.removesuffix("\r") if verbatim and number > 1 else line.rstrip("\r").removeprefix("\ufeff")
        if not block:
            return
        block = read(_BLOCK)


def _encoding_error(encoding: str, where: str) -> UserError:
    return UserError(
        f"{where}: this is not {encoding} text. Name the file's encoding, as in data.encoding=latin-1, "
        "data.encoding=cp1252 or data.encoding=utf-16-le."
    )


def ascii_compatible(blocks: Iterator[bytes], name: str, encoding: str) -> tuple[Iterator[bytes], str]:
    """The blocks in an encoding whose digits, spaces and line ends are ASCII bytes, and the name of that encoding.

    This is for parsers that work on bytes. Only such encodings as UTF-16 are converted, to UTF-8. The first block must
    hold the whole of any byte order mark; UTF-8's is left in place.
    """
    first = next(blocks, b"")
    blocks, encoding = chain([first], blocks), detect_encoding(first, encoding)
    if _ASCII_PROBE.encode().decode(encoding, "replace") == _ASCII_PROBE:
        return blocks, encoding

    def convert() -> Iterator[bytes]:
        try:
            yield from map(str.encode, codecs.iterdecode(blocks, encoding))
        except UnicodeError as error:
            raise UserError(
                f"{name} is not valid {encoding}: {error}. Name its real encoding, or save it as UTF-8."
            ) from error

    return convert(), "utf-8"


class WordDecoder:
    """Decodes words that each name a row of a table, so that none can be dropped, and counts the invalid ones.

    Invalid bytes become escapes such as \\xe9, which keep words apart and match no real word.
    """

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        # A word may be decoded twice, to select it and to keep it, and must be counted once.
        self._invalid: set[int] = set()
        self._example = ""

    def decode(self, words: bytes, numbers: Collection[int]) -> str:
        """Decodes words that are joined by newlines. `numbers` are their positions in the file."""
        with suppress(UnicodeDecodeError):
            text = words.decode(self._encoding)
            if text.count("\n") == len(numbers) - 1:
                return text
        return "\n".join(map(self._decode_one, words.split(b"\n"), numbers))

    def _decode_one(self, word: bytes, number: int) -> str:
        try:
            text = word.decode(self._encoding)
        except UnicodeDecodeError:
            text = word.decode(self._encoding, "backslashreplace")
            self._invalid.add(int(number))
            self._example = self._example or text
        # An encoding with escapes can spell a line end, which would split the word in two.
        return text.replace("\n", "\\n")

    def warnings(self) -> list[str]:
        return [_invalid_words(len(self._invalid), self._encoding, self._example)] if self._invalid else []


def read_word_list(
    location: str, encoding: str, *, rows: int = 0, on_warning: Callable[[str], None] | None = None
) -> list[str]:
    """The words of a file that has one a line. Blank lines at its end are dropped, unless they are among `rows`.

    Invalid bytes and further columns are errors. With `on_warning` they are kept and reported to it instead, for a
    list that names the rows of a vector file, whose words can be anything.
    """
    with open_input(location) as file:
        words = list(decode_lines(file, location, encoding, verbatim=on_warning is not None))
    while len(words) > rows and not (words[-1].strip() if on_warning else words[-1]):
        words.pop()
    if on_warning is None:
        if not words:
            raise UserError(f"{location} holds no words.")
        if len(words) > 1 and all(len(word.split()) > 1 for word in words[:100]):
            raise UserError(
                f"{location}: a word list has one token a line and nothing else, and line 1 is {words[0]!r:.60}."
            )
        return words
    invalid = [row for row, word in enumerate(words) if not word.isascii() and _UNDECODED.search(word)]
    for row in invalid:
        words[row] = _UNDECODED.sub(lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", words[row])
    if invalid:
        on_warning(f"in {location}, {_invalid_words(len(invalid), encoding, words[invalid[0]])}")
    if len(words) > 1 and all(" " in word or "\t" in word for word in words):
        on_warning(
            f"in {location}, each line is taken whole as a word, as in {words[0][:60]!r}. Remove any other columns."
        )
    return words


def _invalid_words(count: int, encoding: str, example: str) -> str:
    return (
        f"{count:,} {'word is' if count == 1 else 'words are'} not valid {encoding.upper()}, and kept with escapes, "
        f"as in {example[:60]}. If the file is in another encoding, such as latin-1, name it."
    )
