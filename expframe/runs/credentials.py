"""What it means for a run that the secrets in its URLs are neither stored nor part of its name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from expframe.config.identity import DATA_LOCATIONS, identifying_overrides, slug
from expframe.config.overrides import Override
from expframe.config.schema import Config
from expframe.config.structure import settings_of, unstructure
from expframe.config.tree import flatten, map_texts, within
from expframe.core import UserError, warn
from expframe.core.redaction import is_redacted, redact, without_credentials
from expframe.runs.folder import RunFolder

_SLUG = re.compile(r".*-[0-9a-f]{8}")


def find_folder(parent: Path, overrides: Sequence[Override]) -> RunFolder:
    """The folder in `parent` of the run that the overrides mean.

    That is the slug, except for a run from a release that took secrets into the slug, which is found by its run.json.
    """
    own, given = RunFolder(parent / slug(overrides)), identifying_overrides(overrides)
    if not is_redacted(str(given)):
        return own
    found = []
    for run in (RunFolder(path) for path in parent.expanduser().glob("*") if _SLUG.fullmatch(path.name)):
        with suppress(UserError, OSError):
            manifest = run.manifest()
            if map_texts(manifest.overrides, without_credentials) == map_texts(given, without_credentials):
                # There is one for each token that the command ever had. Without its own, it takes the furthest.
                has_same_secrets = map_texts(manifest.overrides, redact) == given
                found.append((has_same_secrets, run.path == own.path, manifest.step or 0, run.path))
    return RunFolder(max(found)[-1]) if found else own


def with_secrets(stored: Any, given: Any) -> Any:
    """A stored config in which each redacted URL is the real one again, if the `given` config has it."""
    if isinstance(stored, dict) and isinstance(given, dict):
        return {key: with_secrets(value, given.get(key)) for key, value in stored.items()}
    return given if _is_same_url(stored, given) else stored


def warn_of_secrets(config: Config, folder: RunFolder, overrides: Sequence[Override]) -> None:
    """Before training: names each place where a secret is missing, or may not have been treated as it was meant."""
    settings = flatten(unstructure(config))
    for key, value in settings.items():
        if is_redacted(str(value)) and within(key, _users_settings(config)):
            warn(f"{key} is {value}, as a run keeps no secrets. If your class needs them, add {key}=URL.")
    if config.restart or not is_redacted(redact(str(settings))) or not folder.has_trained:
        return
    if not config.run_dir and folder.path.name != slug(overrides):
        better = folder.path.with_name(slug(overrides))
        warn(f"this run's folder has an older release's name, which may hold a secret. Rename it to {better}")
    # A corpus is checked by its content, but a restore never opens a pretrained source.
    for key, old in flatten(folder.config().get("model", {}), "model.").items():
        if _is_same_url(old, new := settings.get(key, "")) and redact(old) != redact(new):
            warn(
                f"{key} has another token than before, and is taken to be the same file. "
                "If the token chooses the file, begin another run with run_dir=FOLDER."
            )


def _is_same_url(old: Any, new: Any) -> bool:
    are_texts = isinstance(old, str) and isinstance(new, str)
    return are_texts and is_redacted(redact(old)) and without_credentials(old) == without_credentials(new)


def _users_settings(config: Config) -> list[str]:
    """The keys that go to users' classes. Only expframe's own find a redacted URL's file in the cache."""
    keys = ["data.reader", *DATA_LOCATIONS, "data.test"] if config.data.reader else []
    for section in ("model", "metrics", "hooks"):
        for name, plugin in getattr(config, section).items():
            if not plugin.target.startswith("expframe."):
                keys += [f"{section}.{name}.{setting}" for setting in settings_of(plugin.cls)]
    return keys
