"""Opens the files that users name, wherever they are and whatever they are packed in."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from expframe.core import UserError, explaining_unreadable
from expframe.files.containers import unpack
from expframe.files.digests import hash_stream, sha256_of
from expframe.files.downloads import download
from expframe.files.locations import Location, parse_location


@dataclass(frozen=True)
class Content:
    """An open input: its unpacked `stream`, and the file as `stored`. Without layers, the two are the same object."""

    stream: BufferedReader
    stored: BufferedReader
    layers: list[str]  # Such as ["gzip", "tar"], outermost first.


def check_exists(location: str, *, models: bool = True) -> None:
    """Refuses a malformed location or a missing local file, and fetches nothing.

    Without `models`, ORG/NAME is a path like any other, and an `hf:` name is refused.
    """
    parsed = parse_location(location)
    if not parsed.is_url and not (models and parsed.model):
        _existing_path(parsed)


def locate(location: str) -> Path:
    """The file or folder on this machine that a location names, downloaded if need be. For a member, its archive."""
    parsed = parse_location(location)
    if parsed.is_url:
        return download(parsed)
    path = _existing_path(parsed)
    if parsed.sha256:
        if not path.is_file():
            raise UserError(f"{parsed.source} is not a regular file, so its sha256 cannot be checked.")
        with explaining_unreadable(location):
            parsed.require_sha256(sha256_of(path))
    return path


def _existing_path(location: Location) -> Path:
    if location.source.startswith("hf:"):
        raise UserError(f"{location.source} is a Hugging Face model, where a file is needed.")
    with explaining_unreadable(location.source):
        try:
            location.path.stat()
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise UserError(f"{location.source} does not exist.{_missing_file_hint(location.path)}") from None
    return location.path


def _missing_file_hint(path: Path) -> str:
    try:
        if path.is_symlink():
            return f" It is a link to {path.readlink()}, which is missing."
        close = get_close_matches(path.name, [sibling.name for sibling in path.parent.iterdir()], n=1)
    except (OSError, ValueError):
        return ""
    return f" Did you mean {path.with_name(close[0])}?" if close else ""


def _locate_file(location: str) -> Path:
    path = locate(location)
    if path.is_dir():
        raise UserError(f"{location} is a folder, where a file is needed.")
    return path


@contextmanager
def open_content(location: str) -> Iterator[Content]:
    with ExitStack() as stack:
        with explaining_unreadable(location):
            stored = stack.enter_context(_locate_file(location).open("rb"))
            stream, layers = unpack(stored, parse_location(location), stack)
        yield Content(stream, stored, layers)


@contextmanager
def open_input(location: str) -> Iterator[BinaryIO]:
    """The bytes at a location, decompressed and taken out of any archive."""
    with open_content(location) as content:
        yield content.stream


def checksum(location: str) -> str:
    """The SHA-256 of the file at a location, as it is stored; or of the member's content, if one is chosen."""
    if parse_location(location).member is None:
        with explaining_unreadable(location):
            return sha256_of(_locate_file(location))
    with open_input(location) as stream:
        return hash_stream(stream, hashlib.sha256())
