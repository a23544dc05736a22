"""Opens the files that users name, wherever they are and whatever they are packed in."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from expframe.core import UserError, explaining_unreadable
from expframe.files.containers import Members, SeveralMembers, unpack
from expframe.files.digests import hash_stream, sha256_of
from expframe.files.downloads import download
from expframe.files.hub import fetch_dataset_file
from expframe.files.locations import Location, parse_location
from expframe.files.shards import find_shards


@dataclass(frozen=True)
class Content:
    """An open input: its unpacked `stream`, and the file as `stored`. Without layers, the two are the same object."""

    stream: BufferedReader
    stored: BufferedReader
    layers: list[str]  # Such as ["gzip", "tar"], outermost first.


@dataclass(frozen=True)
class Bundle:
    """The files of a folder, or of an archive of several, which is then open as `archive`."""

    location: Location
    members: Members
    refusal: UserError
    """What to tell a user where one file is needed."""
    archive: BufferedReader | None = None

    def open(self, name: str) -> BinaryIO:
        with explaining_unreadable(self.location_of(name)):
            return self.members[name]()

    def location_of(self, name: str) -> str:
        return f"{self.location.source}#member={name}" if self.archive else str(self.location.path / name)


def check_exists(location: str, *, models: bool = True) -> None:
    """Refuses a malformed location or a missing local file, and fetches nothing.

    Without `models`, ORG/NAME is a path like any other, an `hf:` name is refused, and a pattern must match a file.
    """
    parsed = parse_location(location)
    if not parsed.is_url and not (parsed.model if models else find_shards(location) != [location]):
        _existing_path(parsed)


def locate(location: str) -> Path:
    """The file or folder on this machine that a location names, downloaded if need be. For a member, its archive."""
    parsed = parse_location(location)
    if parsed.is_url and not parsed.dataset_file:
        return download(parsed)
    path = fetch_dataset_file(parsed) if parsed.dataset_file else _existing_path(parsed)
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


@contextmanager
def open_file_or_bundle(location: str) -> Iterator[BufferedReader | Bundle]:
    """As `open_input`, for a caller that can also read a whole folder or archive."""
    parsed, path = parse_location(location), locate(location)
    content: BufferedReader | Bundle
    with ExitStack() as stack:
        with explaining_unreadable(location):
            try:
                if path.is_dir():
                    files = {name: partial(file.open, "rb") for name, file in files_in(path).items()}
                    content = Bundle(parsed, dict(files), _folder_refusal(location, list(files)))
                else:
                    content, _ = unpack(stack.enter_context(path.open("rb")), parsed, stack)
            except SeveralMembers as several:
                content = Bundle(parsed, several.members, several, several.archive)
        yield content


def files_in(folder: Path) -> dict[str, Path]:
    """All files below a folder, by their relative names. Its own subfolders may be links."""
    found = (path for child in folder.iterdir() for path in (child.rglob("*") if child.is_dir() else [child]))
    # Windows compares paths without regard to case, which would give a corpus another order there.
    paths = sorted(found, key=lambda path: path.parts)
    return {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}


def _folder_refusal(location: str, names: list[str]) -> UserError:
    commonest = Counter(Path(name).with_name(f"*{Path(name).suffix}") for name in names).most_common(1)
    advice = f" Name one, or several by a pattern, as in '{Path(location) / commonest[0][0]}'" if names else ""
    return UserError(f"{location} is a folder, where a file is needed.{advice}")


def checksum(location: str) -> str:
    """The SHA-256 of the file at a location, as it is stored; or of the member's content, if one is chosen."""
    if parse_location(location).member is None:
        with explaining_unreadable(location):
            return sha256_of(_locate_file(location))
    with open_input(location) as stream:
        return hash_stream(stream, hashlib.sha256())
