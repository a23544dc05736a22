"""Turns the bytes of words into text, and keeps count of those that do not fit the encoding."""

import codecs
from collections.abc import Collection
from contextlib import suppress

from expframe.core.errors import UserError


def checked_encoding(name: str) -> str:
    """Python's own name for an encoding, so that its aliases share a cache."""
    try:
        b"\xff".decode(name, "backslashreplace")
    except (LookupError, ValueError) as error:
        raise UserError(f"{name!r} is not a text encoding. Usual ones are utf-8, latin-1, cp1252 and gbk.") from error
    # A byte order mark is dropped anyway, and only at the start of the file.
    return codecs.lookup(name).name.removesuffix("-sig")


class Decoder:
    """Bytes that do not fit become escapes such as \\xe9, which keep words apart and match no real word."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        # A record may be decoded twice, to be chosen and to be kept, and must be counted once.
        self._misfits: set[int] = set()
        self._example = ""

    def decode(self, words: bytes, numbers: Collection[int]) -> str:
        """Decodes words that are joined by newlines. `numbers` are their places in the file."""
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
            self._misfits.add(int(number))
            self._example = self._example or text
        # An encoding with escapes can spell a line end, which would split the word in two.
        return text.replace("\n", "\\n")

    def oddities(self) -> list[str]:
        if not (count := len(self._misfits)):
            return []
        return [
            f"{count:,} {'word is' if count == 1 else 'words are'} not valid {self._encoding.upper()}, and kept with "
            f"escapes, as in {self._example[:60]}. If the file is in another encoding, such as latin-1, name it."
        ]
