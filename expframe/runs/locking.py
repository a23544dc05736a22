"""Lets one process at a time write to a run's folder, and moves a folder aside for a restart."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import Timeout

from expframe.core import UserError
from expframe.files.file_system import file_lock, is_in_use, rename
from expframe.files.run_files import LOCK_FILES
from expframe.runs.checkpoints import unused_path

ASIDE_SUFFIX = ".old"

# What releases each lock that this process holds, by the resolved path of its folder.
_held: dict[Path, ExitStack] = {}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder, and makes this process its only writer. The lock is released if the process dies."""
    (path := folder.resolve()).mkdir(parents=True, exist_ok=True)  # It may be a link to a folder that was moved aside.
    lock_file, holder = (path / name for name in LOCK_FILES)
    with ExitStack() as held:
        try:
            held.enter_context(file_lock(lock_file, wait=False))
        except Timeout:
            who = holder.read_text("utf-8") if holder.exists() else "another process"
            raise UserError(f"{folder} is being trained by {who}. Wait for it, or stop it.") from None
        _held[path] = held
        held.callback(_held.pop, path, None)
        held.callback(holder.unlink, missing_ok=True)
        holder.write_text(f"process {os.getpid()} on {socket.gethostname()}", "utf-8")
        yield


def move_aside(folder: Path) -> Path:
    """Renames the folder, and returns its new path. This process no longer holds its lock afterwards."""
    path = folder.resolve()
    aside, lock = unused_path(path.with_name(path.name + ASIDE_SUFFIX)), _held.get(path, ExitStack())
    try:
        # With the lock held if that is possible, so that no other process begins to train the run meanwhile.
        with lock:
            path.rename(aside)
            (aside / LOCK_FILES[1]).unlink(missing_ok=True)
    except PermissionError:
        # Windows renames no folder in which a file is open: neither our lock, nor one that another has taken since.
        _move_unlocked(path, aside)
    return aside


def _move_unlocked(path: Path, aside: Path) -> None:
    try:
        rename(path, aside)
    except PermissionError as error:
        if not is_in_use(error):
            raise
        raise UserError(
            f"restart=true cannot rename {path}, as it is in use. Close what has it open, such as TensorBoard or a "
            "terminal. To warm-start from this very run, rename it yourself and name its new path."
        ) from error
