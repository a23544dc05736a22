"""Computes SHA-256 checksums, by which users pin their inputs."""

import hashlib
import time
from pathlib import Path
from typing import BinaryIO

from expframe.core.errors import UserError
from expframe.files.locations import Location

# A file that changed more recently than this could change again without its times showing it.
_SETTLED_SECONDS = 2.0
_known: dict[tuple[int, ...], str] = {}


def sha256_of(path: Path) -> str:
    """The result is remembered until the file changes, since one command locates an input several times."""
    status = path.stat()
    state = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if state in _known:
        return _known[state]
    settled = path.is_file() and time.time() - max(status.st_mtime, status.st_ctime) > _SETTLED_SECONDS
    with path.open("rb") as file:
        digest = sha256_of_stream(file)
    if settled:
        _known[state] = digest
    return digest


def sha256_of_stream(stream: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := stream.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()


def checksum_error(location: Location, found: str) -> UserError:
    return UserError(
        f"{location.source} has the sha256 {found}, and not {location.sha256}. "
        "It is damaged or has been replaced: fetch it again, or correct the checksum."
    )
