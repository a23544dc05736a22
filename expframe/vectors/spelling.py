"""Turns the bytes of words into text, and keeps count of those that do not fit the encoding."""

import codecs
from collections.abc import Sequence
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

    def decode(self, words: Sequence[bytes], numbers: Sequence[int]) -> list[str]:
        """`numbers` are the words' places in the file."""
        with suppress(UnicodeDecodeError):
            decoded = b"\n".join(words).decode(self._encoding).split("\n")
            if len(decoded) == len(words):
                return decoded
        return [self._decode_one(word, number) for word, number in zip(words, numbers, strict=True)]

    def _decode_one(self, word: bytes, number: int) -> str:
        try:
            text = word.decode(self._encoding)
        except UnicodeDecodeError:
            text = word.decode(self._encoding, "backslashreplace")
            self._misfits.add(number)
            self._example = self._example or text
        # An encoding with escapes can spell a line end, which separates the words in the cache.
        return text.replace("\n", "\\n")

    def oddities(self) -> list[str]:
        if not (count := len(self._misfits)):
            return []
        return [
            f"{count:,} {'word is' if count == 1 else 'words are'} not valid {self._encoding.upper()}, and kept with "
            f"escapes, as in {self._example[:60]}. If the file is in another encoding, such as latin-1, name it."
        ]
