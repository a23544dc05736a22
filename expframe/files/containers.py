"""Unpacks nested layers of compression and archiving, each recognised by its first bytes.

Members are only ever streamed, so no name in an archive becomes a path.
"""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from expframe.core import UserError, listing, suggest
from expframe.files.locations import Location

_MAX_LAYERS = 8

Members = dict[str, Callable[[], Any]]

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "tar": rb".{257}ustar(\x00| {2}\x00)",
}
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
# PyTorch's files are zips, but none of their members is of use alone.
_PYTORCH = re.compile(rb"PK\x03\x04.{26}[^/]*/data\.pkl", re.DOTALL)
_MACOS_METADATA = re.compile(r"(^|/)(__MACOSX/|\._[^/]*\Z|\.DS_Store\Z)")
_DAMAGE_ERRORS = (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class SeveralMembers(UserError):
    """An archive holds several files, and none was chosen. A caller that wants them all can go on from here."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = names
        self.archive: io.BufferedReader | None = None
        """The archive itself, which is open as long as the stack that was given to `unpack`."""
        self.members: Members = {}
        """What opens each of `names`."""


def unpack(file: io.BufferedReader, location: Location, stack: ExitStack) -> tuple[io.BufferedReader, list[str]]:
    """The innermost content of a file, and the kinds of layer around it, outermost first. `stack` closes them."""
    stream, member, seekable = file, location.member, file.seekable()
    layers: list[str] = []
    while kind := _container_kind(stream.peek(512)[:512], member):
        if len(layers) == _MAX_LAYERS:
            raise UserError(f"{location.source} is packed more than {_MAX_LAYERS} times over. Unpack it yourself.")
        layers.append(kind)
        with _translate_errors(location):
            if kind in _DECOMPRESSORS:
                inner = _DECOMPRESSORS[kind](stream)
            else:
                if not seekable:
                    stream, seekable = _copy_to_disk(stream, stack), True
                members = (_zip_members if kind == "zip" else _tar_members)(stream, stack)
                names = [name for name in members if not _MACOS_METADATA.search(name)]
                try:
                    name, member = _choose_member(names, member, location)
                except SeveralMembers as several:
                    several.archive = stream
                    several.members = {name: partial(_open_member, members[name], location) for name in several.names}
                    raise
                inner = members[name]()
        stream = stack.enter_context(io.BufferedReader(_UnpackedStream(stack.enter_context(inner), location, seekable)))
    if member is not None:
        raise UserError(f"{location.source} has no member {location.member}: it is a single file. Drop #member.")
    return stream, layers


def _open_member(open_member: Callable[[], Any], location: Location) -> io.BufferedReader:
    with _translate_errors(location):
        return io.BufferedReader(_UnpackedStream(open_member(), location, seekable=False))


def _container_kind(start: bytes, member: str | None) -> str | None:
    if member is None and _PYTORCH.match(start):
        return None
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def _copy_to_disk(pipe: io.BufferedReader, stack: ExitStack) -> Any:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(pipe, copy)
    copy.seek(0)
    return copy


def _zip_members(stream: io.BufferedReader, stack: ExitStack) -> Members:
    archive = stack.enter_context(zipfile.ZipFile(stream))
    return {entry.filename: partial(archive.open, entry.filename) for entry in archive.infolist() if not entry.is_dir()}


def _tar_members(stream: io.BufferedReader, stack: ExitStack) -> Members:
    archive = stack.enter_context(tarfile.TarFile(fileobj=stream))
    entries = [entry for entry in archive if entry.isfile()]
    # A tar has no checksum of its content, and that of the compression around it is tested only at the very end.
    stream.seek(0, io.SEEK_END)
    return {entry.name.removeprefix("./"): partial(archive.extractfile, entry) for entry in entries}


def _choose_member(names: list[str], member: str | None, location: Location) -> tuple[str, str | None]:
    """The member to open, and the name still to be looked up inside it: OUTER/INNER names a nested member."""
    if not names:
        raise UserError(f"{location.source} is an archive with no file in it.")
    wanted = (member or "").removeprefix("./")
    if wanted in names:
        return wanted, None
    if outer := next((name for name in names if wanted.startswith(f"{name}/")), None):
        return outer, wanted.removeprefix(f"{outer}/")
    outer_path = (location.member or "").removesuffix(member or "")
    if member and (inside := [name for name in names if name.startswith(f"{wanted.rstrip('/')}/")]):
        example = f"{location.source}#member={outer_path}{inside[0]}"
        raise SeveralMembers(f"{location.source}: {member} is a folder. Choose a file, as in {example}", inside)
    if len(names) == 1:
        return names[0], member
    if member is not None:
        closest = next((name for name in names if name.endswith(f"/{wanted}")), wanted)
        raise UserError(f"{location.source} has no member {location.member}. {suggest(closest, names, outer_path)}")
    example = f"{location.source}#member={outer_path}{'/' if outer_path else ''}{names[0]}"
    message = f"{location.source} holds {len(names):,} files: {listing(names)}. Choose one, as in {example}"
    raise SeveralMembers(message, names)


@contextmanager
def _translate_errors(location: Location) -> Iterator[None]:
    try:
        yield
    except _DAMAGE_ERRORS as error:
        raise UserError(
            f"{location.source} cannot be decompressed: {error}. The download may have been cut short."
        ) from error
    except RuntimeError as error:
        # What zipfile raises for a password, or for a method such as Deflate64.
        raise UserError(f"{location.source} cannot be decompressed: {error}. Unpack it yourself.") from error


class _UnpackedStream(io.RawIOBase):
    """An unpacked stream that translates errors as it is read, so that the caller's own are never taken for damage."""

    def __init__(self, inner: Any, location: Location, seekable: bool) -> None:
        self._inner, self._location, self._seekable = inner, location, seekable

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._seekable

    def readinto(self, buffer: Any) -> int:
        with _translate_errors(self._location):
            return self._inner.readinto(buffer)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _translate_errors(self._location):
            return self._inner.seek(offset, whence)

    def tell(self) -> int:
        return self._inner.tell()
