"""The user's cache: things that are slow to make and safe to delete."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from expframe.files.outputs import TEMPORARY_SUFFIX, sync


def cache_root() -> Path:
    chosen = os.environ.get("EXPFRAME_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("expframe")


def cached_folder(kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` writes for this key, made once however many processes ask.

    It appears under its name only when complete, so a kill leaves nothing that could be mistaken for it.
    """
    folder = cache_root() / kind / key
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{key}.lock")):
        if not folder.is_dir():
            partial = folder.with_name(key + TEMPORARY_SUFFIX)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                fill(partial)
                for path in partial.rglob("*"):
                    sync(path)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder
