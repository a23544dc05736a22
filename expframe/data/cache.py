"""Keeps the columns of a split on disk, so that restores and the jobs of a sweep need not parse it again."""

import inspect
import json
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
import regex
import xxhash

from expframe.config.data import DataConfig, VocabConfig
from expframe.core import explaining_unreadable
from expframe.core.redaction import redact, without_credentials
from expframe.data import origins
from expframe.data.columns import ArrayColumn, Column, Examples, OtherReferences, TokenColumn
from expframe.data.fields import FIELD_KINDS
from expframe.data.findings import Finding
from expframe.data.readers import READERS, binary_reader
from expframe.data.readers.base import ArrayReader, InputFile, ReadRequest
from expframe.data.tokenizers import TOKENIZERS
from expframe.files.cache import Origin, cached
from expframe.files.digests import hash_stream
from expframe.files.inputs import files_in, locate
from expframe.files.shards import find_shards

ParsedSplit = tuple[Examples, list[Finding]]
"""The examples, and the readers' findings, which are repeated at each use."""

# Smaller corpora are parsed in a moment.
_SMALLEST_BYTES = 1 << 18
_CHECKSUM = "checksum"
_SUMMARY = "summary.json"
_TOKEN_PARTS = ("ids", "offsets", "fingerprints")


def cached_split(request: ReadRequest, parse: Callable[[], ParsedSplit]) -> ParsedSplit:
    """What `parse` gives for a split, from the cache if the files, the settings and the code are the same."""
    data, split = request.data, request.split
    files = data.files(split)
    paths = _paths(files).values()
    # A pipe can be read only once, and arrays load as fast from their own file.
    if not all(path.is_file() for path in paths) or sum(path.stat().st_size for path in paths) < _SMALLEST_BYTES:
        return parse()
    if any(_holds_arrays(data, split, find_shards(location)[0]) for location in files.values()):
        return parse()
    # Columns know no vocabulary, so a sweep over its settings shares them.
    fields = {name: replace(field, vocab=VocabConfig()) for name, field in data.fields.items()}
    origin = Origin(f"a file of data.{split}", tuple(sorted(files.items())), lambda: _fingerprint(files))
    settings = data.encoding, data.format, data.header, "extra_cells" in data.allow
    key = _code_version(), split, fields, settings, request.precedent
    parse_once = cache(parse)  # A cache that turns out to be full must not cost a second parse.
    return cached("corpora", origin, key, lambda folder: _write(folder, parse_once()), _read, fallback=parse_once)


def _holds_arrays(data: DataConfig, split: str, location: str) -> bool:
    with InputFile(ReadRequest(data, split, ()), location, only=next(iter(data.fields))) as file:
        return isinstance(binary_reader(file), ArrayReader)


def _paths(files: Mapping[str, str]) -> dict[str, Path]:
    """Every file that is read, by a name that changes if it is renamed: shards, and all that is in a folder."""
    paths: dict[str, Path] = {}
    for shard in (shard for location in files.values() for shard in find_shards(location)):
        with explaining_unreadable(shard):
            inner = files_in(path) if (path := locate(shard)).is_dir() else {"": path}
        paths |= {f"{without_credentials(shard)}/{name}": file for name, file in inner.items()}
    return paths


def _hash(*paths: Path) -> str:
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            hash_stream(file, digest)
    return digest.hexdigest()


def _fingerprint(files: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Hashing every byte takes about a hundredth of the time of parsing, and no clock or copy can mislead it."""
    with explaining_unreadable():
        return tuple((name, _hash(path)) for name, path in _paths(files).items())


def _code_version() -> tuple[str, ...]:
    """Changes with all the code that makes columns, so that nobody has to remember to raise a version number."""
    package = Path(__file__).parent.parent
    modules = {path for name in ("data", "files") for path in (package / name).rglob("*.py")}
    modules |= {Path(inspect.getfile(cls)) for cls in (*READERS, *FIELD_KINDS.values(), *TOKENIZERS.values())}
    return _hash(*sorted(modules)), unicodedata.unidata_version, regex.__version__


def _write(folder: Path, parsed: ParsedSplit) -> ParsedSplit:
    examples, findings = parsed
    origin = examples.origin
    types: dict[str, list[str]] = {}
    arrays = {} if origin.lines is None else {"lines": origin.lines}

    def add(key: str, column: Column) -> None:
        if isinstance(column, ArrayColumn):
            arrays[f"{key}.values"] = column.values
            return
        types[key] = column.types
        arrays.update({f"{key}.{part}": getattr(column, part) for part in _TOKEN_PARTS})
        if column.others:
            arrays[f"{key}.others.rows"] = column.others.rows
            add(f"{key}.others", column.others.texts)

    for number, column in enumerate(examples.columns.values()):
        add(str(number), column)
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    summary = {
        "fields": list(examples.columns),
        "types": types,
        "count": len(examples),
        "origin": asdict(replace(origin, lines=None)),
        "findings": [asdict(replace(finding, message=redact(finding.message))) for finding in findings],
    }
    (folder / _SUMMARY).write_text(json.dumps(summary), encoding="ascii")
    (folder / _CHECKSUM).write_text(_hash(folder / _SUMMARY, *_array_files(folder)), encoding="ascii")
    return parsed


def _read(folder: Path) -> ParsedSplit:
    # Listed once, before the check: if the cache is cleared after it, a second listing would lack arrays in silence.
    paths = _array_files(folder)
    if (folder / _CHECKSUM).read_text("ascii") != _hash(folder / _SUMMARY, *paths):
        raise ValueError(f"{folder} is damaged")
    # Mapped, so that the jobs of a sweep share one copy. The map outlives the file's name.
    arrays = {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in paths}
    summary = json.loads((folder / _SUMMARY).read_bytes())
    types = summary["types"]

    def tokens(key: str) -> TokenColumn:
        ids, offsets, fingerprints = (arrays[f"{key}.{part}"] for part in _TOKEN_PARTS)
        rows = arrays.get(f"{key}.others.rows")
        others = None if rows is None else OtherReferences(tokens(f"{key}.others"), rows)
        return TokenColumn(types[key], ids, offsets, fingerprints, others)

    columns: dict[str, Column] = {
        name: tokens(str(number)) if str(number) in types else ArrayColumn(arrays[f"{number}.values"])
        for number, name in enumerate(summary["fields"])
    }
    layouts = tuple(origins.Layout(**layout) for layout in summary["origin"]["layouts"])
    origin = origins.Origin(**summary["origin"] | {"layouts": layouts, "lines": arrays.get("lines")})
    return Examples(columns, np.arange(summary["count"]), origin), [Finding(**found) for found in summary["findings"]]


def _array_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.npy"))
