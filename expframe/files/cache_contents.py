"""Finds, measures and deletes what is in the cache.

`EXPFRAME_CACHE` may name a folder that also holds the user's own files. So only what has the name of an entry, in the
folder of a kind, counts as ours. A link never does, since we make none.
"""

import os
import re
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import Timeout

from expframe.files.cache import KINDS, LOCK_SUFFIX, kind_folder, remove_folder
from expframe.files.file_system import file_lock, is_in_use
from expframe.files.outputs import TEMPORARY_SUFFIX


@dataclass
class Entry:
    """What the cache has under one name: a folder or a database, and any unfinished copies of it."""

    lock: Path
    paths: list[Path] = field(default_factory=list)
    size: int = 0

    def remove(self) -> bool:
        """False if it is left, because a running job is writing it or, on Windows, has it open."""
        try:
            with ExitStack() as stack:
                lacks_locks = self.lock.exists() and not stack.enter_context(file_lock(self.lock, wait=False))
                # Only the lock tells a folder that is being written from one that a kill has left.
                if lacks_locks and any(path.suffix == TEMPORARY_SUFFIX for path in self.paths):
                    return False
                for path in self.paths:
                    remove_folder(path) if path.is_dir() else path.unlink(missing_ok=True)
                if self.lock.with_suffix("").exists():  # A job has finished it since it was listed.
                    return False
                # The lock is deleted while it is held, lest a job have just taken it. Windows guards that itself.
                if os.name == "nt":
                    stack.close()
                self.lock.unlink(missing_ok=True)
        except OSError as error:
            if isinstance(error, Timeout) or is_in_use(error):
                return False
            raise
        return True


def find_entries(kind: str) -> tuple[list[Entry], list[Path]]:
    """The entries of a kind, and whatever else is in its folder. An entry of which only a lock is left has no paths."""
    folder, by_name, others = kind_folder(kind), defaultdict[str, list[Path]](list), list[Path]()
    suffixes = rf"{re.escape(LOCK_SUFFIX)}|(\.[0-9a-f]{{12}})?{re.escape(TEMPORARY_SUFFIX)}|(?<=sqlite)-journal|"
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        match = re.fullmatch(rf"(?P<name>{KINDS[kind].names})({suffixes})", path.name)
        (by_name[match["name"]] if match and not path.is_symlink() else others).append(path)
    entries = []
    for name, paths in by_name.items():
        lock = folder / f"{name}{LOCK_SUFFIX}"
        if KINDS[kind].has_plain_names and not (lock in paths and size_on_disk(lock) == 0):
            others += paths
        else:
            content = [path for path in paths if path != lock]
            entries.append(Entry(lock, content, sum(map(size_on_disk, content))))
    return entries, sorted(others)


def size_on_disk(path: Path) -> int:
    """The bytes of a file, or of the files below a folder. Links in it count as nothing, as do files that vanish."""
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names) if path.is_dir() else [path]
    size = 0
    for file in files:
        with suppress(FileNotFoundError):
            size += 0 if file.is_symlink() else file.stat().st_size
    return size
