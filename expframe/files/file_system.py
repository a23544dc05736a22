"""Syncs, locks and renames, on file systems that lack some of these and on Windows, which guards open files.

Network shares, FUSE mounts and FAT drives may offer no syncing, locks, hard links or permissions. Work goes on without
them, after one warning. A failure of the disk itself, such as EIO or ENOSPC, is still an error.
"""

import errno
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, lock_descriptor

from expframe.core import warn
from expframe.core.errors import FULL_DISK

_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EPERM)
# Windows's ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION.
_IN_USE = (5, 32)
_WAITS_FOR_READERS = (0.01, 0.03, 0.1, 0.3, 1.0, 2.0)


@dataclass(frozen=True)
class Feature:
    """Something that a file system may lack. `errors` are the codes that say so, besides the usual ones."""

    name: str
    consequence: str
    errors: tuple[int, ...] = ()


_POWER_CUT = "A power cut may lose what was written just before it."
FILE_SYNC = Feature("sync files", _POWER_CUT)
FOLDER_SYNC = Feature("sync folders", _POWER_CUT, (errno.EBADF, errno.EACCES))
LOCKS = Feature("lock files", "Take care that no two processes train the same run there.", (errno.ENOLCK,))
HARD_LINKS = Feature(
    "make hard links",
    "Each checkpoint has its own copy of the frozen weights.",
    (errno.EACCES, errno.EMLINK, errno.EXDEV),
)
PERMISSIONS = Feature("set permissions", "Files there keep those that it gives them.", (errno.EACCES,))

_warned: set[tuple[Feature, int]] = set()


@contextmanager
def if_supported(feature: Feature, path: Path) -> Iterator[None]:
    """Leaves the block if the file system of `path` lacks the feature. It warns once for each file system."""
    try:
        yield
    except OSError as error:
        if error.errno not in (*_UNSUPPORTED, *feature.errors):
            # A call on a descriptor names no file. With one, the command line shows a message and no traceback.
            # A full disk is explained by the caller, who knows what a temporary file stands for.
            if error.errno not in (None, *FULL_DISK) and error.filename is None:
                error.filename = str(path)
            raise
        folder = path if path.is_dir() else path.parent
        if (lack := (feature, folder.stat().st_dev)) not in _warned:
            _warned.add(lack)
            warn(f"the file system of {folder} cannot {feature.name} ({error.strerror}). {feature.consequence}")


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on disk."""
    is_folder = path.is_dir()
    if os.name == "nt" and is_folder:  # Windows does not open folders.
        return
    with if_supported(FOLDER_SYNC if is_folder else FILE_SYNC, path):
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def file_lock(path: Path, *, wait: bool) -> Iterator[bool]:
    """Holds a lock that ends with the process. It yields False if the file system has no locks.

    Without `wait`, it raises `filelock.Timeout` if another holds the lock. The file stays afterwards.
    """
    # filelock would fall back on a marker file, which a job that is killed on another machine leaves for ever.
    lock = FileLock(path, blocking=wait, fallback_to_soft=False, preserve_lock_file=True)
    with ExitStack() as held:
        with if_supported(LOCKS, path):
            held.enter_context(lock)
        yield lock.is_locked


def has_locks(folder: Path) -> bool:
    with tempfile.TemporaryFile(dir=folder) as file, if_supported(LOCKS, folder):
        return lock_descriptor(file.fileno())
    return False


def is_in_use(error: BaseException) -> bool:
    """Whether Windows has refused to rename or delete something, as it does while a file in it is open."""
    return getattr(error, "winerror", None) in _IN_USE


@contextmanager
def unless_in_use() -> Iterator[None]:
    """Leaves the block if Windows refuses to rename or delete an open file. It is for work that is tried again."""
    try:
        yield
    except OSError as error:
        if not is_in_use(error):
            raise


def rename(source: Path, target: Path) -> None:
    """Replaces any file at `target`. On Windows it waits a few seconds for a reader, such as a virus scanner."""
    for seconds in _WAITS_FOR_READERS:
        with unless_in_use():
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)
