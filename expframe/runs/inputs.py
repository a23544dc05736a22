"""The checksums of the files that a run begins from, by which mode=reproduce names the one that has changed.

Weight sources are not among them: each has its checksum in its own record.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from expframe.config.schema import Config
from expframe.config.structure import unstructure
from expframe.config.tree import flatten, within
from expframe.core import UserError
from expframe.files.digests import sha256_of
from expframe.files.inputs import files_in, locate
from expframe.files.locations import parse_location
from expframe.files.shards import find_shards

Checksums = dict[str, str]
"""The SHA-256 of each file of one location, by its name within it. That is "" for the location as a whole."""

# A corpus may have a file for each example, and run.json is written at every checkpoint.
_MOST_FILES = 100


def input_locations(config: Config) -> dict[str, str]:
    """By key: the corpus, and what vocabularies and rows are made from. A fork has the latter from its parent."""
    locations = flatten({split: config.data.files(split) for split in ("train", "dev")}, "data.")
    for key, value in flatten(unstructure(config)).items() if not config.fork_from else ():
        if value and within(key, ["data.fields.*.vocab.path", "model.*.init.word_list"]):
            locations[key] = value
        elif within(key, ["data.fields.*.tokenizer.pretrained"]) and not parse_location(value).model:
            locations[key] = str(Path(value, "tokenizer.json"))
    return locations


def input_checksums(config: Config) -> dict[str, Checksums]:
    """By key. It leaves out what is no file, such as a pipe, or an entry that only a user's reader understands."""
    checksums = {}
    for key, location in input_locations(config).items():
        with suppress(UserError, OSError):
            if files := _files_at(location):
                each = {name: sha256_of(file) for name, file in files.items()}
                checksums[key] = each if len(each) <= _MOST_FILES else {"": _joined(each)}
    return checksums


def _files_at(location: str) -> dict[str, Path]:
    """By names that stay the same when the location is moved."""
    if (shards := find_shards(location)) == [location]:
        path = locate(location)
        return files_in(path) if path.is_dir() else {"": path} if path.is_file() else {}
    files = [locate(shard) for shard in shards]
    folder = os.path.commonpath([file.parent for file in files])
    return {file.relative_to(folder).as_posix(): file for file in files}


def _joined(checksums: Checksums) -> str:
    return hashlib.sha256(json.dumps(checksums).encode()).hexdigest()
