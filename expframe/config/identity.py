"""Which commands mean the same run."""

import hashlib
import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from expframe.config.overrides import Override
from expframe.config.tree import flatten, within

COMMAND_KEYS = (
    "mode",
    "config_dir",
    "runs_root",
    "run_dir",
    "restart",
    "input",
    "output",
    "checkpoint",
    "split",
    "component",
    "binary",
    "word",
    "word_list",
    "cluster",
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
    "decode",
    "model.*.partitions",
    "logging",
)
"""Keys that change nothing that is learned or chosen."""

DATA_LOCATIONS = ("data.root", "data.sha256", "data.train", "data.dev")
"""Keys that name a run, but that may change under it: a corpus is known by its content, and can be moved."""

_LONGEST_SLUG = 80
_HASH_LENGTH = 8


def distinguishing(overrides: Sequence[Override]) -> dict[str, Any]:
    """The overrides that tell a run from its siblings, in one spelling."""
    settings = {}
    for override in overrides:
        if override.key == "experiment" or override.is_hydras or within(override.key, NEUTRAL_KEYS):
            continue
        value = _canonical(override.value, override.key)
        if value or not override.value or not isinstance(value, dict):
            settings[override.key] = value
    return dict(sorted(settings.items()))


def slug(overrides: Sequence[Override]) -> str:
    """The name of a run's folder. It must never change for a given command, or that run is orphaned."""
    settings = distinguishing(overrides)
    if not settings:
        return "default"
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:_HASH_LENGTH]
    words = (f"{key.removeprefix('model.')}-{_shown(value)}" for key, value in sorted(flatten(settings).items()))
    readable = re.sub(r"[^a-z0-9._]+", "-", "_".join(words).lower())
    return f"{readable[: _LONGEST_SLUG - _HASH_LENGTH - 1].strip('-._')}-{digest}".lstrip("-")


def differences(old: Mapping[str, Any], new: Mapping[str, Any], ignored: Sequence[str]) -> list[str]:
    """A line for each key, outside the ignored ones, in which two configs differ."""
    before, after = flatten(old), flatten(new)
    return [
        f"{key}: {json.dumps(before.get(key), ensure_ascii=False)} -> {json.dumps(after.get(key), ensure_ascii=False)}"
        for key in before | after
        if before.get(key) != after.get(key) and not within(key, ignored)
    ]


def _canonical(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        inner = {f"{key}.{name}": (str(name), item) for name, item in value.items()}
        return {name: _canonical(item, at) for at, (name, item) in inner.items() if not within(at, NEUTRAL_KEYS)}
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and "/" in value and "://" not in value:
        return posixpath.normpath(value)
    return value


def _shown(value: Any) -> str:
    return posixpath.basename(value) if isinstance(value, str) else json.dumps(value)
