"""Checksums of files: SHA-256, by which users pin their inputs, or any other hash."""

import hashlib
import time
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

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
        digest = hash_stream(file, hashlib.sha256())
    if settled:
        _known[state] = digest
    return digest


def digest_of(*values: object) -> str:
    """A short key for values whose repr is the same in every process."""
    return xxhash.xxh3_128_hexdigest(ascii(values).encode())


def hash_stream(stream: BinaryIO, digest: Any) -> str:
    """Adds the rest of a stream to a hashlib or xxhash object, and returns its digest so far."""
    while block := stream.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()
