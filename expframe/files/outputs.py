"""Atomic writes: after a kill or a full disk, a file or folder is either complete or absent."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from expframe.core import UserError, explaining_full_disk
from expframe.files.locations import Location
from expframe.files.run_files import run_that_owns

TEMPORARY_SUFFIX = ".partial"


def temporary_beside(path: Path) -> Path:
    """An unused name on the same file system as `path`."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}{TEMPORARY_SUFFIX}")


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(path)
    try:
        with temporary.open("wb") as file:
            yield file
        sync(temporary)
        temporary.replace(path)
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
            path.rename(old)
        new.rename(path)
        sync(path.parent)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def copy_folder(source: Path, target: Path) -> None:
    """Makes `target` a copy of `source`, on disk. If `source` is absent or empty, there is no `target` afterwards."""
    shutil.rmtree(target, ignore_errors=True)
    if source.is_dir() and any(source.iterdir()):
        shutil.copytree(source, target, copy_function=shutil.copyfile)
        for path in (*target.rglob("*"), target, target.parent):
            sync(path)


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
