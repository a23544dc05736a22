"""Keeps parsed vectors on disk, under a name that changes whenever their source does."""

import hashlib
import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from expframe.files.cache import Origin, cached
from expframe.files.inputs import locate, unreadable
from expframe.files.locations import parse
from expframe.vectors.matrix import Layout, Matrix
from expframe.vectors.reading import read
from expframe.vectors.selection import Selection
from expframe.vectors.summary import Summary

# Raise this when a reader's result for some file changes, or the files below do.
_VERSION = 2
_SYNC_BYTES = 16 << 20
_SAMPLES = 16
_SAMPLE_BYTES = 1 << 16

_MATRIX = "matrix.f32"
_WORDS = "words.txt"
_SUMMARY = "summary.json"


def parsed(location: str, selection: Selection | None, encoding: str) -> tuple[Matrix, list[str], Summary]:
    """The selected rows, their words, and the rest that is known of the source. The arguments are those of `read`."""
    path = locate(location)
    origin = Origin(location, (str(path.resolve()),), lambda: _state(location, path))
    key = _VERSION, encoding, parse(location).member, selection and selection.key()
    return cached("vectors", origin, key, lambda folder: _write(folder, location, selection, encoding), _read_back)


def _state(location: str, path: Path) -> tuple[object, ...]:
    """Changes when the file does, without reading all of it.

    The change time shows an edit even when size and modification time were put back. Samples of the content cover
    for clocks that are too coarse to show one, and take in the whole of a file of up to 1 MiB.
    """
    content = hashlib.sha256()
    try:
        status = path.stat()
        with path.open("rb") as file:
            for index in range(_SAMPLES):
                file.seek(max(0, status.st_size - _SAMPLE_BYTES) * index // (_SAMPLES - 1))
                content.update(file.read(_SAMPLE_BYTES))
    except OSError as error:
        raise unreadable(location, error) from error
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, content.hexdigest())


def _write(folder: Path, location: str, selection: Selection | None, encoding: str) -> None:
    syncs: list[Future[None]] = []
    with (
        (folder / _MATRIX).open("wb") as matrix_file,
        (folder / _WORDS).open("wb") as words_file,
        ThreadPoolExecutor(1) as background,
    ):

        def keep(words: list[str], matrix: NDArray[np.float32]) -> None:
            words_file.write("\n".join([*words, ""]).encode(errors="backslashreplace"))
            matrix_file.write(np.ascontiguousarray(matrix, "<f4").data)
            # The disk works while the parser does, which leaves little for the sync that completes the entry.
            if matrix_file.tell() > _SYNC_BYTES * (len(syncs) + 1) and (not syncs or syncs[-1].done()):
                syncs.append(background.submit(os.fsync, matrix_file.fileno()))

        summary = read(location, selection, encoding, keep)
    # A failed write is reported to one sync only.
    for sync in syncs:
        sync.result()
    (folder / _SUMMARY).write_text(json.dumps(asdict(summary)), encoding="ascii")


def _read_back(folder: Path) -> tuple[Matrix, list[str], Summary]:
    summary = Summary(**json.loads((folder / _SUMMARY).read_bytes()))
    words = (folder / _WORDS).read_bytes().decode().split("\n")
    words.pop()
    layout = Layout(summary.total if summary.bare else len(words), summary.width, np.dtype("<f4"))
    if (folder / _MATRIX).stat().st_size != layout.end:
        raise ValueError(f"{folder} is incomplete")
    with (folder / _MATRIX).open("rb") as file:
        return Matrix(file.name, file, layout, trusted=True), words, summary
