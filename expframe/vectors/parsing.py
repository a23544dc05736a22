"""Parses a vector file of any format once, into a cache entry from which its rows can be read in any order."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from expframe.core import ProgressCallback, UserError, explaining_unreadable, progress
from expframe.files.cache import Origin, cache_root, cached
from expframe.files.file_system import sync
from expframe.files.inputs import Content, locate, open_content
from expframe.files.locations import display_name, parse_location
from expframe.files.npy import is_npy
from expframe.files.text import WordDecoder
from expframe.vectors.formats import fasttext, reader_for
from expframe.vectors.formats.base import BLOCK_BYTES, Sink, Summary, VectorFile
from expframe.vectors.matrix import Layout, Matrix, open_npy, row_chunks
from expframe.vectors.selection import RecordFilter, Selection

# Raise this when a reader's result for some file changes, or the files below do.
_VERSION = 4
_SYNC_BYTES = 16 << 20
_SAMPLES = 16
_SAMPLE_BYTES = 1 << 16

_MATRIX = "matrix.f32"
_WORDS = "words.txt"
_SUMMARY = "summary.json"


def parse_cached(location: str, selection: Selection | None, encoding: str) -> tuple[Matrix, list[str], Summary]:
    """The selected rows, their words, and the file's summary. The arguments are those of `read`."""
    path = locate(location)
    origin = Origin(location, (str(path.resolve()),), lambda: _fingerprint(location, path))
    key = _VERSION, encoding, parse_location(location).member, selection and selection.key()
    return cached("vectors", origin, key, partial(_write_entry, location, selection, encoding), _read_entry)


def read(location: str, selection: Selection | None, encoding: str, sink: Sink) -> Summary:
    """Calls `sink` with words and their rows, in the file's order and with no word twice.

    An .npy has no words, so all its rows are passed on. Without a selection, the file must be an .npy.
    """
    with open_content(location) as content, progress(f"Reading {display_name(location)}", 1.0) as report:
        start = content.stream.peek(64)
        if is_npy(start):
            with _random_access(content, report) as file:
                matrix = open_npy(location, file)
            for rows in row_chunks(matrix.layout.count, matrix.layout.width):
                sink([], matrix.take(rows))
            summary = npy_summary(matrix)
        elif selection is None:
            raise needless_word_list_error(location)
        elif fasttext.recognise(start):
            with _random_access(content, report) as file:
                summary = fasttext.read(location, file, selection, encoding, sink, report)
        else:
            vector_file = VectorFile(location, content.stream, encoding)
            reader = reader_for(vector_file)
            records = RecordFilter(reader, selection, WordDecoder(vector_file.encoding))
            records.run(sink, lambda: report(_fraction_read(content), f"{records.total:,} vectors"))
            if not records.total:
                raise UserError(f"{location} has a header and no vectors. The download may have been cut short.")
            summary = Summary(reader.format, reader.width, records.total, vector_file.checksum(), records.warnings())
            summary = summary.with_survey(records.survey)
    return replace(summary, layers=content.layers)


def npy_summary(matrix: Matrix) -> Summary:
    layout = matrix.layout
    kind = f"NumPy array of {layout.dtype.name}"
    return Summary(kind, layout.width, layout.count, matrix.checksum([]), [], bare=True)


def needless_word_list_error(location: str) -> UserError:
    return UserError(f"{location} is not an .npy array, and only those take a word list. Leave the word list out.")


def _fraction_read(content: Content) -> float:
    return content.stored.tell() / max(1, os.fstat(content.stored.fileno()).st_size)


@contextmanager
def _random_access(content: Content, report: ProgressCallback) -> Iterator[BinaryIO]:
    if not content.layers:
        yield content.stored
        return
    # The cache is where users have made room, while the temporary folder may be held in memory.
    usable = cache_root().is_dir() and os.access(cache_root(), os.W_OK)
    with tempfile.TemporaryFile(dir=cache_root() if usable else None) as copy:
        while block := content.stream.read(BLOCK_BYTES):
            copy.write(block)
            report(_fraction_read(content), "unpacking")
        copy.flush()
        yield cast(BinaryIO, copy)  # On Windows it is a wrapper of one.


def _fingerprint(location: str, path: Path) -> tuple[object, ...]:
    """Changes when the file does, without reading all of it.

    The change time shows an edit even when size and modification time were put back. Samples of the content cover
    for clocks that are too coarse to show one, and take in the whole of a file of up to 1 MiB.
    """
    content = hashlib.sha256()
    with explaining_unreadable(location), path.open("rb") as file:
        status = path.stat()
        for index in range(_SAMPLES):
            file.seek(max(0, status.st_size - _SAMPLE_BYTES) * index // (_SAMPLES - 1))
            content.update(file.read(_SAMPLE_BYTES))
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, content.hexdigest()


def _write_entry(location: str, selection: Selection | None, encoding: str, folder: Path) -> None:
    syncs: list[Future[None]] = []
    with (
        (folder / _MATRIX).open("wb") as matrix_file,
        (folder / _WORDS).open("wb") as words_file,
        ThreadPoolExecutor(1) as background,
    ):

        def append(words: list[str], matrix: NDArray[np.float32]) -> None:
            words_file.write("\n".join([*words, ""]).encode(errors="backslashreplace"))
            matrix_file.write(np.ascontiguousarray(matrix, "<f4").data)
            # The disk works while the parser does, which leaves little for the sync that completes the entry.
            if matrix_file.tell() > _SYNC_BYTES * (len(syncs) + 1) and (not syncs or syncs[-1].done()):
                syncs.append(background.submit(sync, folder / _MATRIX))

        summary = read(location, selection, encoding, append)
    # A failed write is reported to one sync only.
    for started in syncs:
        started.result()
    (folder / _SUMMARY).write_text(json.dumps(asdict(summary)), encoding="ascii")


def _read_entry(folder: Path) -> tuple[Matrix, list[str], Summary]:
    summary = Summary(**json.loads((folder / _SUMMARY).read_bytes()))
    words = (folder / _WORDS).read_bytes().decode().split("\n")
    words.pop()
    layout = Layout(summary.total if summary.bare else len(words), summary.width, np.dtype("<f4"))
    if (folder / _MATRIX).stat().st_size != layout.end:
        raise ValueError(f"{folder} is incomplete")
    with (folder / _MATRIX).open("rb") as file:
        return Matrix(file.name, file, layout, trusted=True), words, summary
