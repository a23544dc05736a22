"""Reads a file of any format once, and hands on the chosen vectors in pieces of bounded size."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

from expframe.core.console import Report, progress
from expframe.core.errors import UserError
from expframe.files.cache import cache_root
from expframe.files.inputs import Content, display_name, open_content
from expframe.vectors.formats import reader_for
from expframe.vectors.matrix import chunks
from expframe.vectors.selection import Selection
from expframe.vectors.sieve import Sieve
from expframe.vectors.source import BLOCK_BYTES, Source
from expframe.vectors.spelling import Decoder
from expframe.vectors.summary import Keep, Summary
from expframe.vectors.tables import fasttext, npy


def read(location: str, selection: Selection | None, encoding: str, keep: Keep) -> Summary:
    """Calls `keep` with words and their rows, in the file's order and with no word twice.

    Bare rows are all handed on, without words. Without a selection, the file must be of such rows.
    """
    with open_content(location) as content, progress(f"Reading {display_name(location)}", 1.0) as report:
        start = content.stream.peek(64)
        if npy.recognise(start):
            with _random_access(content, report) as file:
                matrix = npy.open_matrix(location, file)
            for rows in chunks(matrix.layout.count, matrix.layout.width):
                keep([], matrix.take(rows))
            summary = npy.summarise(matrix)
        elif selection is None:
            raise npy.needless_word_list(location)
        elif fasttext.recognise(start):
            with _random_access(content, report) as file:
                summary = fasttext.read(location, file, selection, encoding, keep, report)
        else:
            source = Source(location, content.stream, encoding)
            reader = reader_for(source)
            sieve = Sieve(reader, selection, Decoder(source.encoding))
            sieve.run(keep, lambda: report(_share_read(content), f"{sieve.total:,} vectors"))
            if not sieve.total:
                raise UserError(f"{location} has a header and no vectors. The download may have been cut short.")
            summary = Summary(reader.format, reader.width, sieve.total, source.checksum(), sieve.oddities())
    return replace(summary, layers=content.layers)


def _share_read(content: Content) -> float:
    return content.stored.tell() / max(1, os.fstat(content.stored.fileno()).st_size)


@contextmanager
def _random_access(content: Content, report: Report) -> Iterator[BinaryIO]:
    if not content.layers:
        yield content.stored
        return
    # The cache is where users have made room, while the temporary folder may be held in memory.
    usable = cache_root().is_dir() and os.access(cache_root(), os.W_OK)
    with tempfile.TemporaryFile(dir=cache_root() if usable else None) as copy:
        while block := content.stream.read(BLOCK_BYTES):
            copy.write(block)
            report(_share_read(content), "unpacking")
        copy.flush()
        yield copy
