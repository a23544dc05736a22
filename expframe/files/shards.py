"""A corpus in several files: those that a pattern matches, or those of a data set that Hugging Face has saved."""

import os
import re
from pathlib import Path

from expframe.core import UserError
from expframe.files.hub import match_dataset_files
from expframe.files.locations import Location, is_local, parse_location

_WILDCARD = re.compile(r"[*?]|\[.+\]")
# Hidden files, and those by which Excel locks an open workbook.
_CLUTTER = re.compile(r"(\A|/)(\.[^/.]|~\$)")


def find_shards(location: str) -> list[str]:
    """The location of each file, in the order of their names and numbers. One that is no pattern is its only shard."""
    parsed = parse_location(location)
    if parsed.dataset_file and _WILDCARD.search(parsed.dataset_file.path):
        found = match_dataset_files(parsed)
    elif is_local(location) and (pattern := _local_pattern(parsed)):
        folder, rest = pattern
        matches = (path for path in folder.glob(rest) if not _CLUTTER.search(path.relative_to(folder).as_posix()))
        found = [str(path) for path in matches if not path.is_dir()]
    else:
        return [location]
    if not found:
        raise UserError(f"{parsed.source} does not exist, and matches no file.")
    if parsed.sha256:
        raise UserError(f"{parsed.source} stands for several files, so it takes no sha256.")
    return [source + location.removeprefix(parsed.source) for source in sorted(found, key=natural_order)]


def natural_order(name: str) -> tuple[list[list[str | int]], str]:
    """A key that sorts part-2 before part-10."""
    parts = (re.split("([0-9]+)", part) for part in name.replace(os.sep, "/").split("/"))
    return [[int(piece) if index % 2 else piece for index, piece in enumerate(part)] for part in parts], name


def _local_pattern(location: Location) -> tuple[Path, str] | None:
    """A folder, and the pattern below it. A name that exists is never a pattern, whatever marks it holds."""
    path = location.path
    if os.path.lexists(path):
        # What `save_to_disk` writes for one split.
        is_saved = all(os.path.lexists(path / name) for name in ("state.json", "dataset_info.json"))
        return (path, "data-*.arrow") if is_saved else None
    folder = next((parent for parent in path.parents if os.path.lexists(parent)), path.parent)
    rest = path.relative_to(folder).as_posix()
    # Before Python 3.13, ** must be a whole part.
    return (folder, re.sub(r"(?<=[^/])\*\*+|\*\*+(?=[^/])", "*", rest)) if _WILDCARD.search(rest) else None
