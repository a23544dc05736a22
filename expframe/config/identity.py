"""The identity of a run: which commands mean the same run, and what its folder is called."""

import hashlib
import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from expframe.config.overrides import Override
from expframe.config.schema import MODE_ARGUMENTS
from expframe.config.tree import flatten, map_texts, within
from expframe.core.redaction import redact, without_credentials

COMMAND_KEYS = (
    "mode",
    "config_dir",
    "config_name",
    "now",
    "runs_root",
    "run_dir",
    "restart",
    "cluster",
    *MODE_ARGUMENTS,
)
"""Keys that describe one command, and are not stored with a run."""

NEUTRAL_KEYS = (
    *COMMAND_KEYS,
    "name",
    "train.steps",
    "train.epochs",
    "train.checkpoint_every",
    "train.keep_last",
    "train.profile",
    "data.test",
    "data.allow",
    "decode",
    "model.*.partitions",
    "logging",
)
"""Keys that affect neither the weights at a given step nor which checkpoint is the best."""

DATA_LOCATIONS = ("data.root", "data.sha256", "data.train", "data.dev")
"""Keys that enter a run's name, yet may change later: a corpus is identified by its content, and can be moved."""

SOURCE_LOCATIONS = (
    "fork_from",
    "data.fields.*.from_run.path",
    "data.fields.*.tokenizer.pretrained",
    "data.fields.*.vocab.path",
    "model.*.path",
    "model.*.from_run.path",
    *(f"model.*.init.{key}" for key in ("vectors", "word_list", "arrays", "checkpoint")),
)
"""Keys that say where a first run finds what it begins from. Only mode=reproduce reads those files again."""

_LONGEST_SLUG = 80
_HASH_LENGTH = 8


def identifying_overrides(overrides: Sequence[Override]) -> dict[str, Any]:
    """The overrides that tell a run from others of its experiment, in canonical form and with secrets hidden."""
    settings = {}
    for override in overrides:
        is_neutral = within(override.key, NEUTRAL_KEYS) and not (override.is_choice and override.key in MODE_ARGUMENTS)
        if override.key == "experiment" or override.configures_hydra or is_neutral:
            continue
        value = _canonical(override.value, override.key)
        held_only_neutral_keys = value == {} and bool(override.value)
        if not held_only_neutral_keys:
            settings[override.key] = value
    return map_texts(dict(sorted(settings.items())), redact)


def slug(overrides: Sequence[Override]) -> str:
    """The name of a run's folder. It must never change for a given command, or that run is orphaned."""
    return slug_of(identifying_overrides(overrides))


def slug_of(identifying: Mapping[str, Any]) -> str:
    if not (settings := map_texts(identifying, without_credentials)):
        return "default"
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:_HASH_LENGTH]
    words = (f"{key.removeprefix('model.')}-{_slug_text(value)}" for key, value in sorted(flatten(settings).items()))
    readable = re.sub(r"[^a-z0-9._]+", "-", "_".join(words).lower())
    return f"{readable[: _LONGEST_SLUG - _HASH_LENGTH - 1].strip('-._')}-{digest}".lstrip("-")


def differences(old: Mapping[str, Any], new: Mapping[str, Any], ignored: Sequence[str]) -> list[str]:
    """A line for each key, outside the ignored ones, in which two configs differ. A renewed token is no change."""
    before, after = (flatten(map_texts(config, without_credentials)) for config in (old, new))
    return [
        f"{key}: {json.dumps(before.get(key), ensure_ascii=False)} -> {json.dumps(after.get(key), ensure_ascii=False)}"
        for key in before | after
        if before.get(key) != after.get(key) and not within(key, ignored)
    ]


def _canonical(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        inner = {f"{key}.{name}": (str(name), item) for name, item in value.items()}
        return {name: _canonical(item, path) for path, (name, item) in inner.items() if not within(path, NEUTRAL_KEYS)}
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and "/" in value and "://" not in value:
        return posixpath.normpath(value)
    return value


def _slug_text(value: Any) -> str:
    return posixpath.basename(value) if isinstance(value, str) else json.dumps(value)
