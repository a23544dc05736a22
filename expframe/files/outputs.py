"""Atomic writes: after a kill or a full disk, a file or folder is either complete or absent."""

import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from expframe.core import UserError, explaining_full_disk
from expframe.files.file_system import rename, sync
from expframe.files.locations import Location
from expframe.files.run_files import run_that_owns

TEMPORARY_SUFFIX = ".partial"


def temporary_beside(path: Path) -> Path:
    """An unused name on the same file system as `path`."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}{TEMPORARY_SUFFIX}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(path)
    try:
        with temporary.open("wb") as file:
            yield file
        sync(temporary)
        rename(temporary, path)
        sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `path`, and of all in it, once the block ends without an error."""
    new, old = temporary_beside(path), temporary_beside(path)
    new.mkdir(parents=True)
    try:
        yield new
        for written in (*new.rglob("*"), new):
            sync(written)
        # No folder can be renamed over one that has files.
        if path.exists():
            rename(path, old)
        rename(new, path)
        sync(path.parent)
    finally:
        if old.exists() and not path.exists():
            rename(old, path)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def copy_folder(source: Path, target: Path) -> None:
    """Makes `target` a copy of `source`, on disk. If `source` is absent or empty, there is no `target` afterwards."""
    shutil.rmtree(target, ignore_errors=True)
    if source.is_dir() and any(source.iterdir()):
        _copy_contents(source, target)
        for path in (*target.rglob("*"), target, target.parent):
            sync(path)


def _copy_contents(source: Path, target: Path) -> None:
    """`shutil.copytree` would also copy the permissions of folders, which some file systems refuse to set."""
    target.mkdir(parents=True)
    for path in source.iterdir():
        (_copy_contents if path.is_dir() else shutil.copyfile)(path, target / path.name)


def refuse_run_file(path: Path, key: str = "output") -> None:
    if run := run_that_owns(path):
        raise UserError(f"{key}: {path} is in the run {run}, as one of the run's own files. Name another path.")


@contextmanager
def open_output(location: str | None, key: str = "output") -> Iterator[BinaryIO]:
    """Standard output, or a file that keeps its old content until the new is complete."""
    if location is None or location == "-":
        with explaining_full_disk("standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    path = Location(location).path
    refuse_run_file(path, key)
    with explaining_full_disk(f"{key}: {location}"), ExitStack() as stack:
        try:
            # A pipe or a device must be written to, and not replaced.
            in_place = path.exists() and not path.is_file()
            file = stack.enter_context(path.open("wb") if in_place else replacing(path.resolve()))
        except OSError as error:
            raise UserError(f"{key}: {location} cannot be written: {error.strerror}.") from error
        yield file
