"""Opens the files that users name, whatever they are compressed with."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, cast

from expframe.core.errors import UserError


def is_local(location: str) -> bool:
    """Whether a location is a path on this machine, which a folder can be put before."""
    return "://" not in location and not location.startswith("demo:")


def locate(location: str) -> Path:
    """The file or folder on this machine that a location names."""
    # Unlike Path.expanduser, this leaves a name such as ~draft.txt alone when there is no such user.
    path = Path(os.path.expanduser(location))  # noqa: PTH111
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UserError(f"{location} does not exist.{_hint(location, path)}") from None
    except OSError as error:
        raise _unreadable(location, error) from error
    return path


def _hint(location: str, path: Path) -> str:
    if "://" in location:
        return " Download it, and name the file on this machine."
    try:
        if path.is_symlink():
            return f" It is a link to {path.readlink()}, which is missing."
        close = get_close_matches(path.name, [sibling.name for sibling in path.parent.iterdir()], n=1)
    except (OSError, ValueError):
        return ""
    return f" Did you mean {path.with_name(close[0])}?" if close else ""


def _open_stored(location: str) -> BufferedReader:
    path = locate(location)
    if path.is_dir():
        raise UserError(f"{location} is a folder, where a file is needed.")
    try:
        return path.open("rb")
    except OSError as error:
        raise _unreadable(location, error) from error


def _unreadable(location: str, error: OSError) -> UserError:
    return UserError(f"{location} cannot be read: {(error.strerror or str(error)).lower()}.")


@contextmanager
def open_input(location: str) -> Iterator[BinaryIO]:
    """The bytes at a location, decompressed if their first ones call for it."""
    with _open_stored(location) as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            yield file
            return
        try:
            with gzip.GzipFile(fileobj=file) as unpacked:
                yield cast(BinaryIO, unpacked)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(
                f"{location} cannot be decompressed: {error}. The download may have been cut short."
            ) from error


def stored_position(stream: BinaryIO) -> int:
    """How far a stream from `open_input` has got in the file as it is stored, for comparing with the file's size."""
    return os.lseek(stream.fileno(), 0, os.SEEK_CUR)


def checksum(location: str) -> str:
    """The SHA-256 of the file at a location, as it is stored."""
    digest = hashlib.sha256()
    with _open_stored(location) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
