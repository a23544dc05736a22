"""Notices changes to what decides a run's predictions besides its weights, which TensorFlow checksums itself."""

import codecs
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from expframe.config.model import SAME_AS
from expframe.config.structure import TARGET
from expframe.config.tree import Tree, flatten, lookup, within
from expframe.core import UserError, explaining_unreadable, listing
from expframe.core.redaction import without_credentials
from expframe.files.digests import sha256_of
from expframe.files.run_files import CONFIG, MANIFEST
from expframe.runs.manifest import RESTORE_ADVICE, Manifest

# These say where a part came from, or how it learns. No prediction depends on them once the run has begun.
_FREE_SETTINGS = (
    *(f"data.fields.*.{key}" for key in ("column", "ignore", "prefix", "window", "from_run", "tokenizer.pretrained")),
    *(f"data.fields.*.vocab.{key}" for key in ("min_count", "max_size", "from_vectors", "path", "specials", "extend")),
    *(f"model.*.{key}" for key in ("init", "path", "from_run", "freeze", "lr_scale", "loss_weight", "partitions")),
)


def file_checksums(run: Path, folders: Iterable[Path]) -> dict[str, str]:
    """Of the files in these folders, by their paths within the run. Hidden ones are a file manager's."""
    files = sorted(file for folder in folders for file in folder.rglob("[!.]*") if file.is_file())
    return {file.relative_to(run).as_posix(): sha256_of(file) for file in files}


def deciding_settings(config: Tree) -> dict[str, Any]:
    """The settings of the fields and of the model that predictions depend on, by dotted key."""
    return {
        # A user's class may move to another module.
        key: str(value).rpartition(".")[2] if within(key, [f"model.*.{TARGET}"]) else value
        for key, value in flatten(config).items()
        if within(key, ("data.fields", "model")) and not within(key, _FREE_SETTINGS)
    }


def verify_outline(run: Path, config: Tree) -> None:
    """The schema has a default for every section, so it would take a config that was cut short for a whole one."""
    for key, is_whole in (("data.fields", _is_field), ("model", _is_component)):
        parts = lookup(config, key)
        if not parts or not isinstance(parts, dict) or not all(map(is_whole, parts.values())):
            raise UserError(f"{run / CONFIG} is damaged: `{key}` is missing or incomplete. {RESTORE_ADVICE}")


def _is_field(entry: Any) -> bool:
    return bool(lookup(entry, "kind"))


def _is_component(entry: Any) -> bool:
    return bool(lookup(entry, TARGET) or lookup(entry, SAME_AS))


def verify_settings(run: Path, manifest: Manifest, config: Tree) -> None:
    """Compares only the recorded keys, as a later version may add others to the config."""
    found = {key: _as_json(value) for key, value in deciding_settings(config).items()}
    trained = {key: _as_json(value) for key, value in manifest.settings.items() if not within(key, _FREE_SETTINGS)}
    if changed := [f"{key}: {value}" for key, value in trained.items() if found.get(key, "null") != value]:
        raise UserError(
            f"{run / CONFIG} has changed since the run was trained, and its weights fit only the old settings. "
            f"Put these back: {listing(changed)}."
        )


def verify_files(run: Path, manifest: Manifest, folder: str) -> None:
    """Compares the files in one of the run's folders with their checksums."""
    for name, checksum in manifest.checksums.items():
        if not name.startswith(f"{folder}/"):
            continue
        if not (path := run / name).is_file():
            raise UserError(f"{path} is missing, and the run's weights mean nothing without it. {RESTORE_ADVICE}")
        with explaining_unreadable(path):
            if sha256_of(path) == checksum:
                continue
            if hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() == checksum:
                raise _line_ends_error(path)
        raise UserError(f"{path} is damaged or edited: it does not match its checksum in {MANIFEST}. {RESTORE_ADVICE}")


def verify_old_vocabulary(path: Path, facts: Mapping[str, Any]) -> None:
    """What can be told of a vocabulary without a checksum, which the first runs did not record."""
    with explaining_unreadable(path):
        content = path.read_bytes()
    if content.count(b"\r\n") == content.count(b"\n") > 0:
        raise _line_ends_error(path)
    try:
        tokens = content.decode().split("\n")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is damaged: it is not UTF-8. {RESTORE_ADVICE}") from error
    if content.startswith(codecs.BOM_UTF8):
        raise UserError(f"{path} has gained a byte order mark, which changes its first token. Save it without one.")
    specials = list(facts["specials"].values())
    # They come first, except in someone else's word list.
    if not set(specials) <= set(tokens if facts["listed"] else tokens[: len(specials)]):
        raise UserError(f"{path} is damaged or reordered: its special tokens have left their rows. {RESTORE_ADVICE}")


def _line_ends_error(path: Path) -> UserError:
    return UserError(
        f"{path} has gained Windows line ends (CRLF) since the run wrote it, and would be misread. "
        "Convert them back to LF, as dos2unix does."
    )


def _as_json(value: Any) -> str:
    return without_credentials(json.dumps(value, ensure_ascii=False, default=str))  # A token may be renewed.
