"""Examples that were given from Python, which a run keeps as Parquet files because they exist nowhere else.

A config names such a table `memory:<split>-<digest of its content>`. That holds no path, so the run can be moved, and
any file of that name has the same examples.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from expframe.config.data import SPLITS
from expframe.files.outputs import replacing
from expframe.runs.folder import RunFolder

FOLDER = "data"

_PREFIX = "memory:"
_DIGEST_LENGTH = 16
_LOCATION = re.compile(rf"{_PREFIX}({'|'.join(SPLITS)})-[0-9a-f]{{{_DIGEST_LENGTH}}}")


def table_location(split: str, digest: str) -> str:
    return f"{_PREFIX}{split}-{digest[:_DIGEST_LENGTH]}"


def is_table(location: object) -> bool:
    return isinstance(location, str) and bool(_LOCATION.fullmatch(location))


def file_name(location: str) -> str:
    return f"{location.removeprefix(_PREFIX)}.parquet"


def find_table(location: str, run: RunFolder, folders: Iterable[Path]) -> Path:
    """A table's file: in one of `folders`, in the run, or in a run beside it. If none has it, where it belongs."""
    name = file_name(location)
    own = run.path.absolute() / FOLDER / name
    if found := next(filter(Path.is_file, [*(folder.absolute() / name for folder in folders), own]), None):
        return found
    return min(run.path.absolute().parent.glob(f"*/{FOLDER}/{name}"), default=own)


def has_table(run: RunFolder, location: str, content: bytes) -> bool:
    """Whether the run has that very file, undamaged."""
    return (path := run.path / FOLDER / file_name(location)).is_file() and path.read_bytes() == content


def save_tables(run: RunFolder, tables: Mapping[str, bytes]) -> None:
    """Writes the content of each location's file, unless the run has it."""
    for location, content in tables.items():
        if not has_table(run, location, content):
            with replacing(run.path / FOLDER / file_name(location)) as file:
                file.write(content)
