"""The user's cache: things that are slow to make and safe to delete."""

import hashlib
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

from expframe.core import UserError, warn
from expframe.core.redaction import without_credentials
from expframe.files.file_system import file_lock, rename, sync
from expframe.files.outputs import TEMPORARY_SUFFIX

T = TypeVar("T")

CACHE_ADVICE = "Set EXPFRAME_CACHE to a folder that you can write to and that has room."
LOCK_SUFFIX = ".lock"


@dataclass(frozen=True)
class Kind:
    """A folder of the cache. `names` is a regular expression that tells its entries from a user's own files."""

    holds: str
    names: str
    has_plain_names: bool = False
    """Whether a user's folder could have such a name too. Then only its empty lock file shows that an entry is ours."""


_THREE_DIGESTS = r"[0-9a-f]{20}-[0-9a-f]{20}-[0-9a-f]{20}"
KINDS = {
    "downloads": Kind("files fetched from URLs", r"[0-9a-f]{20}-(any|[0-9a-f]{32})"),
    "vectors": Kind("parsed word vectors", _THREE_DIGESTS),
    "corpora": Kind("parsed corpora", _THREE_DIGESTS),
    "frozen": Kind("outputs of frozen components", r"[0-9a-f]{32}\.sqlite"),
    "demo": Kind("synthetic data of the shipped experiments", r"[a-z0-9_]+", has_plain_names=True),
}
"""All that mode=cache lists and clears. `entry_path` refuses any other kind or name, so none can be forgotten."""


@dataclass(frozen=True)
class Origin:
    """The input files that a cache entry is made from.

    `name` is what messages call them. `identity` says which files they are, such as their paths, and stays the same
    when they are edited, or when the token in a URL is renewed. `fingerprint` looks at the files, and returns something
    that changes whenever they do.
    """

    name: str
    identity: tuple[object, ...]
    fingerprint: Callable[[], tuple[object, ...]]


def cache_root() -> Path:
    chosen = os.environ.get("EXPFRAME_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("expframe")


def kind_folder(kind: str) -> Path:
    assert kind in KINDS, f"{kind} is not listed in KINDS"
    return cache_root() / kind


def is_entry_name(kind: str, name: str) -> bool:
    return bool(re.fullmatch(KINDS[kind].names, name))


def entry_path(kind: str, name: str) -> Path:
    folder = kind_folder(kind)
    assert is_entry_name(kind, name), f"{name} does not match the names of {kind} in KINDS"
    return folder / name


def cached(
    kind: str,
    origin: Origin,
    key: tuple[object, ...],
    write: Callable[[Path], T | None],
    read: Callable[[Path], T],
    *,
    fallback: Callable[[], T] | None = None,
) -> T:
    """The result of parsing `origin`, computed once however many processes ask, and again when its files change.

    `kind` is one of `KINDS`. `key` holds all else that the result depends on, such as settings and a format
    version. It is hashed by its repr, as the origin's tuples are, so that repr must be the same in every process.

    `write` fills an empty folder. It may return the result if it has that in memory, which saves reading it back.
    `read` gives the result from such a folder, and raises OSError, ValueError or TypeError if the folder is damaged,
    which is then written again. The result must stay usable after the folder is deleted.

    Entries made from earlier contents of the origin are removed, and an origin that changes during `write` is an
    error. If the cache cannot be written, a warning says so and the result is that of `fallback`; without one, `write`
    and `read` use a temporary folder.
    """
    fingerprint = origin.fingerprint()
    origin_prefix = f"{_digest(without_credentials(ascii(origin.identity)))}-"
    content_prefix = f"{origin_prefix}{_digest(ascii(fingerprint))}-"
    entry = content_prefix + _digest(ascii(key))
    result: T | None = None

    def fill(folder: Path) -> None:
        nonlocal result
        # Outdated entries can be gigabytes. Names with a suffix are locks, and folders still being written.
        for other in kind_folder(kind).glob(f"{origin_prefix}*"):
            if not other.suffix and not other.name.startswith(content_prefix):
                with suppress(OSError):  # It is tried again at the next edit.
                    remove_folder(other)
        result = write(folder)
        if origin.fingerprint() != fingerprint:
            raise UserError(f"{origin.name} changed while it was being read. Try again once it is complete.")

    def load(folder: Path) -> T:
        return read(folder) if result is None else result

    try:
        folder = cached_folder(kind, entry, fill)
        try:
            return load(folder)
        except (OSError, ValueError, TypeError):
            # Cleaners of old files and interrupted deletions leave parts of a folder behind.
            remove_folder(folder)
            return load(cached_folder(kind, entry, fill))
    except OSError as error:
        problem = f"The cache in {cache_root()} cannot be written: {error.strerror or error}."
    warning = f"{problem} {origin.name} will be parsed again next time. {CACHE_ADVICE}"
    if fallback is not None:
        warn(warning)
        return fallback()
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            fill(Path(temporary))
            warn(warning)
            return load(Path(temporary))
    except OSError as error:
        raise UserError(f"{problem} {CACHE_ADVICE}") from error


def cached_folder(kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` writes for this key, made once however many processes ask.

    It appears under its name only when complete, so a kill leaves nothing that could be mistaken for it. This is for
    callers that need a lasting path, as downloads do; `cached` is for those that need what the folder holds.
    """
    folder = entry_path(kind, key)
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(folder.with_name(key + LOCK_SUFFIX), wait=True) as is_locked:
        if folder.is_dir():
            return folder
        # With the lock, these are what a kill has left. Without it, other processes may be filling them.
        for abandoned in folder.parent.glob(f"{key}.*") if is_locked else ():
            if abandoned.suffix == TEMPORARY_SUFFIX:
                shutil.rmtree(abandoned, ignore_errors=True)
        (partial := _temporary_name(folder)).mkdir()
        try:
            fill(partial)
            for path in partial.rglob("*"):
                sync(path)
            try:
                rename(partial, folder)
            except OSError:
                if not folder.is_dir():  # Otherwise, for lack of locks, another process has made it too.
                    raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


def remove_folder(folder: Path) -> None:
    """Deletes an entry, which readers find whole or not at all. Where it cannot be renamed, it stays whole."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(_temporary_name(folder)))


def _temporary_name(folder: Path) -> Path:
    return folder.with_name(f"{folder.name.partition('.')[0]}.{uuid.uuid4().hex[:12]}{TEMPORARY_SUFFIX}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
