"""Cache entries that fill a little at a time, in a folder of the cache whose size is bounded."""

import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import xxhash

from expframe.core import format_bytes, warn
from expframe.files.cache import CACHE_ADVICE, entry_path, is_entry_name
from expframe.files.file_system import has_locks, unless_in_use

# Checkpoints may go to the same disk, and they matter more.
DISK_RESERVE = 10**9

_BYTES_BETWEEN_EVICTIONS = 1 << 26
_CHECKSUM_BYTES = 8
_NUMBERS_PER_QUERY = 500
_SUFFIX = ".sqlite"


class RecordStore:
    """Numbered byte strings in one SQLite file, which any number of processes read and add to.

    It never fails: a record that is damaged, or whose file has gone, is absent, and one that cannot be written is
    dropped with a warning. `kind` is one of the cache's, and `key` names the file. `size` is what the records will
    take once all are there. The least recently used files of the kind are removed to keep them within `limit` bytes.
    """

    def __init__(self, kind: str, key: str, size: int, limit: int) -> None:
        self.path = entry_path(kind, f"{key}{_SUFFIX}")
        self._kind, self._size, self._limit = kind, size, limit
        self._has_locks: bool | None = None
        self._is_writable, self._until_eviction = True, 0
        with suppress(OSError):
            os.utime(self.path)

    def read(self, numbers: Sequence[int]) -> dict[int, bytes]:
        """Those of the records that are there and intact."""
        rows: list[tuple[int, bytes]] = []
        with suppress(OSError, sqlite3.Error, UnicodeError), self._connect("ro") as database:
            for start in range(0, len(numbers), _NUMBERS_PER_QUERY):
                listed = ",".join(map(str, numbers[start : start + _NUMBERS_PER_QUERY]))
                rows += database.execute(f"SELECT number, content FROM records WHERE number IN ({listed})")
        stored = {number: content for number, content in rows if isinstance(content, bytes)}
        records = {number: stored[number][_CHECKSUM_BYTES:] for number in numbers if number in stored}
        return {number: record for number, record in records.items() if self._sealed(number, record) == stored[number]}

    def write(self, records: Mapping[int, bytes]) -> None:
        if not self._is_writable:
            return
        try:
            self._make_room(sum(map(len, records.values())))
            try:
                self._insert(records)
            except (sqlite3.Error, UnicodeError) as error:
                if "locked" not in str(error):
                    _remove(self.path)
                    self._insert(records)
        except (OSError, sqlite3.Error) as error:
            self._is_writable = False
            reason = getattr(error, "strerror", None) or error
            warn(
                f"The cache in {self.path.parent} cannot be written: {reason}. What does not fit in memory is computed "
                f"again when it is needed. {CACHE_ADVICE}"
            )

    def _insert(self, records: Mapping[int, bytes]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._connect("rwc") as database, database:
            # The checksums find what a power cut has lost, so no write waits for the disk. Small pages waste least.
            database.executescript(
                "PRAGMA synchronous = OFF; PRAGMA page_size = 1024;"
                "CREATE TABLE IF NOT EXISTS records (number INTEGER PRIMARY KEY, content BLOB)"
            )
            rows = ((number, self._sealed(number, record)) for number, record in records.items())
            database.executemany("REPLACE INTO records (number, content) VALUES (?, ?)", rows)

    @contextmanager
    def _connect(self, mode: str) -> Iterator[sqlite3.Connection]:
        """A connection for each use, so that none outlives a file that is deleted or replaced."""
        if self._has_locks is None:
            with suppress(OSError):  # The folder is not there yet, or is read-only.
                self._has_locks = has_locks(self.path.parent)
        # SQLite takes a lack of locks for a busy file, and waits at each use. The checksums find what a clash damages.
        options = f"mode={mode}&nolock={int(self._has_locks is False)}"
        # An empty host before the path, as SQLite refuses the server of a Windows share in its place.
        path = quote(os.fsencode(self.path.as_posix()))
        with closing(sqlite3.connect(f"file://{'' if path[0] == '/' else '/'}{path}?{options}", uri=True)) as database:
            yield database

    def _sealed(self, number: int, record: bytes) -> bytes:
        """The record behind a checksum, which also holds it to its number and its file."""
        seed = xxhash.xxh3_64_intdigest(f"{self.path.name}/{number}".encode())
        return xxhash.xxh3_64_digest(record, seed) + record

    def _make_room(self, added: int) -> None:
        """Looks at the other files now and then, as other processes may be filling theirs."""
        self._until_eviction -= added
        if self._until_eviction > 0:
            return
        self._until_eviction = _BYTES_BETWEEN_EVICTIONS
        self.path.parent.mkdir(parents=True, exist_ok=True)
        files: dict[Path, os.stat_result] = {}
        for path in self.path.parent.iterdir():
            if is_entry_name(self._kind, path.name):
                with suppress(FileNotFoundError):
                    files[path] = path.stat()
        written = files.pop(self.path).st_size if self.path in files else 0
        if written > self._limit:
            raise OSError(f"one entry has reached the limit of {format_bytes(self._limit)}")
        total = max(self._size, written)
        for path in sorted(files, key=lambda path: files[path].st_mtime_ns, reverse=True):
            total += files[path].st_size
            if total > self._limit:
                with unless_in_use():
                    _remove(path)
        needed = max(0, self._size - written) + DISK_RESERVE
        if (free := shutil.disk_usage(self.path.parent).free) < needed:
            raise OSError(f"it needs {format_bytes(needed)} of free space, and there is {format_bytes(free)}")


def _remove(path: Path) -> None:
    for file in (path, path.with_name(f"{path.name}-journal")):
        file.unlink(missing_ok=True)
