"""Lets one process at a time write to a run's folder, and moves a folder aside for a restart."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from expframe.core import UserError
from expframe.files.run_files import LOCK_FILES
from expframe.runs.checkpoints import unused_path

ASIDE_SUFFIX = ".old"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder, and makes this process its only writer. The lock is released if the process dies."""
    folder.resolve().mkdir(parents=True, exist_ok=True)  # It may be a link to a folder that was moved aside.
    lock_file, holder = (folder / name for name in LOCK_FILES)
    lock = FileLock(lock_file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        who = holder.read_text() if holder.exists() else "another process"
        raise UserError(f"{folder} is being trained by {who}. Wait for it, or stop it.") from None
    try:
        holder.write_text(f"process {os.getpid()} on {socket.gethostname()}")
        yield
    finally:
        holder.unlink(missing_ok=True)
        lock.release()


def move_aside(folder: Path) -> Path:
    """Renames the folder, and returns its new path. Its lock moves with it."""
    folder = folder.resolve()
    return folder.rename(unused_path(folder.with_name(folder.name + ASIDE_SUFFIX)))
