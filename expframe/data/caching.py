"""Keeps the columns of a split on disk, under a name that changes whenever anything that made them does."""

import json
import shutil
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import regex
import xxhash

from expframe.config.data import DataConfig, VocabConfig
from expframe.core.console import warn
from expframe.core.errors import UserError
from expframe.data.columns import ArrayColumn, Column, TokenColumn
from expframe.data.readers import holds_arrays
from expframe.files.cache import cache_root, cached_folder
from expframe.files.inputs import locate, unreadable

Parsed = tuple[dict[str, Column], list[str]]
"""The columns, and what the reader had to say."""

# Smaller corpora are parsed in a moment.
_SMALLEST_BYTES = 1 << 18
_KIND = "corpora"
_CHECKSUM = "checksum"
_SUMMARY = "summary.json"


def parsed(data: DataConfig, split: str, parse: Callable[[], Parsed]) -> Parsed:
    """What `parse` gives for a split, from the cache if it has been asked before."""
    files = data.files(split)
    paths = list(dict.fromkeys(map(locate, files.values())))
    # A pipe can be read only once, and arrays load as fast from their own file.
    if not all(path.is_file() for path in paths) or sum(path.stat().st_size for path in paths) < _SMALLEST_BYTES:
        return parse()
    if any(map(holds_arrays, files.values())):
        return parse()
    # Columns know no vocabulary, so a sweep over its settings shares them.
    fields = {name: replace(field, vocab=VocabConfig()) for name, field in data.fields.items()}
    origin, content = _digest(sorted(files.items())), _content(paths)
    key = f"{origin}-{content}-{_digest(_code(), split, fields, data.encoding, data.format, data.header)}"
    fresh: list[Parsed] = []

    def fill(folder: Path) -> None:
        _discard_outdated(origin, content)
        fresh[:] = fresh or [parse()]
        if _content(paths) != content:
            raise UserError(f"a file of data.{split} changed while it was being read. Try again once it is complete.")
        _write(folder, *fresh[0])

    try:
        folder = cached_folder(_KIND, key, fill)
        if not fresh:
            with suppress(OSError, ValueError):
                return _read_back(folder)
            # Cleaners of old files and interrupted deletions leave parts of a folder behind.
            shutil.rmtree(folder, ignore_errors=True)
            cached_folder(_KIND, key, fill)
    except OSError as error:
        warn(
            f"The cache in {cache_root()} cannot be written: {error.strerror or error}. data.{split} will be parsed "
            "again next time. Set EXPFRAME_CACHE to a folder that you can write to and that has room."
        )
    return fresh.pop() if fresh else parse()


def _digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


def _content(paths: Iterable[Path]) -> str:
    """Hashing every byte takes about a hundredth of the time of parsing, and no clock or copy can mislead it."""
    digests = []
    for path in paths:
        digest = xxhash.xxh3_128()
        try:
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        except OSError as error:
            raise unreadable(str(path), error) from error
        digests.append(digest.hexdigest())
    return _digest(*digests)


@cache
def _code() -> str:
    """Stands for this package and its Unicode tables, so that nobody has to remember a version number."""
    return _digest(
        _content(sorted(Path(__file__).parent.rglob("*.py"))), unicodedata.unidata_version, regex.__version__
    )


def _discard_outdated(origin: str, content: str) -> None:
    """Removes what was parsed from earlier contents of the same paths."""
    for entry in (cache_root() / _KIND).glob(f"{origin}-*"):
        if not entry.suffix and not entry.name.startswith(f"{origin}-{content}-"):
            shutil.rmtree(entry, ignore_errors=True)


def _write(folder: Path, columns: dict[str, Column], notes: list[str]) -> None:
    types: dict[str, list[str] | None] = {}
    for number, (name, column) in enumerate(columns.items()):
        if isinstance(column, TokenColumn):
            types[name], arrays = column.types, {"ids": column.ids, "offsets": column.offsets}
        else:
            types[name], arrays = None, {"values": column.values}
        for part, values in arrays.items():
            np.save(folder / f"{number}.{part}.npy", values)
    with (folder / _SUMMARY).open("w", encoding="ascii") as file:
        json.dump({"types": types, "notes": notes}, file)
    (folder / _CHECKSUM).write_text(_checksum(folder), encoding="ascii")


def _checksum(folder: Path) -> str:
    try:
        return _content([folder / _SUMMARY, *sorted(folder.glob("*.npy"))])
    except UserError as error:
        raise OSError(str(error)) from error


def _read_back(folder: Path) -> Parsed:
    if (folder / _CHECKSUM).read_text("ascii") != _checksum(folder):
        raise ValueError(f"{folder} is damaged")

    def load(number: int, part: str) -> Any:
        # Mapped, so that the jobs of a sweep share one copy. It outlives the file's name.
        return np.asarray(np.load(folder / f"{number}.{part}.npy", mmap_mode="r"))

    summary = json.loads((folder / _SUMMARY).read_bytes())
    columns: dict[str, Column] = {}
    for number, (name, types) in enumerate(summary["types"].items()):
        if types is None:
            columns[name] = ArrayColumn(load(number, "values"))
        else:
            columns[name] = TokenColumn(types, load(number, "ids"), load(number, "offsets"))
    return columns, summary["notes"]
