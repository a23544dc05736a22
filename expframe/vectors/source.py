"""One pass over a file's content, whose start can be looked at first."""

import codecs
from collections.abc import Iterator
from typing import BinaryIO

import xxhash

from expframe.core.errors import UserError
from expframe.vectors.limits import LONGEST_LINE

# Small enough to stay in the processor's cache while it is hashed and split.
BLOCK_BYTES = 1 << 20
# Enough for a header and the longest line.
HEAD_BYTES = LONGEST_LINE + 1_024

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ASCII_PROBE = "\t\n -.0123456789e"


class Source:
    """Content in which digits, spaces and line ends are ASCII bytes, and words are in `encoding`."""

    def __init__(self, location: str, stream: BinaryIO, encoding: str) -> None:
        self.location = location
        self.encoding = encoding
        self._digest = xxhash.xxh3_128()
        start = stream.read(4)
        self._rest = self._read(start, stream)
        marked = next((name for mark, name in _MARKS if start.startswith(mark)), None)
        if marked or _ASCII_PROBE.encode().decode(encoding, "replace") != _ASCII_PROBE:
            self._rest = self._as_utf8(self._rest, marked or encoding)
            self.encoding = "utf-8"
        head = bytearray()
        while len(head) < HEAD_BYTES and (block := next(self._rest, None)) is not None:
            head += block
        self.head = bytes(head).removeprefix(codecs.BOM_UTF8)
        self.head_is_all = len(head) < HEAD_BYTES

    def blocks(self, start: int) -> Iterator[bytes]:
        """The content from an offset within `head` to the end. It can be asked for once."""
        for offset in range(start, len(self.head), BLOCK_BYTES):
            yield self.head[offset : offset + BLOCK_BYTES]
        yield from self._rest

    def checksum(self) -> str:
        """Identifies the decompressed content, once it has all been read. SHA-256 would take longer than reading."""
        return f"xxh3_128:{self._digest.hexdigest()}"

    def _read(self, block: bytes, stream: BinaryIO) -> Iterator[bytes]:
        while block:
            self._digest.update(block)
            yield block
            block = stream.read(BLOCK_BYTES)

    def _as_utf8(self, blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
        try:
            for text in codecs.iterdecode(blocks, encoding):
                yield text.encode()
        except UnicodeError as error:
            raise UserError(
                f"{self.location} is not valid {encoding}: {error}. Name its real encoding, or save it as UTF-8."
            ) from error
