"""Opens the files that users name, whatever they are compressed with."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import BinaryIO, cast

from expframe.core.errors import UserError


def is_local(location: str) -> bool:
    """Whether a location is a path on this machine, which a folder can be put before."""
    return "://" not in location and not location.startswith("demo:")


def locate(location: str) -> Path:
    """The file or folder on this machine that a location names."""
    path = Path(location).expanduser()
    if not path.exists():
        siblings = [sibling.name for sibling in path.parent.iterdir()] if path.parent.is_dir() else []
        close = get_close_matches(path.name, siblings, n=1)
        hint = f" Did you mean {path.with_name(close[0])}?" if close else ""
        raise UserError(f"{location} does not exist.{hint}")
    return path


@contextmanager
def open_input(location: str) -> Iterator[BinaryIO]:
    """The bytes at a location, decompressed if their first ones call for it."""
    path = locate(location)
    if path.is_dir():
        raise UserError(f"{location} is a folder, where a file is needed.")
    try:
        with path.open("rb") as file:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{location} cannot be decompressed: {error}. The download may have been cut short.") from error
    except PermissionError as error:
        raise UserError(f"{location} cannot be read: permission denied.") from error


def checksum(location: str) -> str:
    """The SHA-256 of the file at a location, as it is stored."""
    digest = hashlib.sha256()
    with locate(location).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
