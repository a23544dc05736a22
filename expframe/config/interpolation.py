"""Resolves `${...}` in a config, with the resolvers that Hydra's users expect: `now`, `hydra` and `python_version`."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError, InterpolationResolutionError

from expframe.config.files import as_user_errors
from expframe.config.hydra_adapter import PRIMARY, host_setting, using_resolvers
from expframe.config.identity import slug
from expframe.config.limits import check_interpolations
from expframe.config.overrides import Override
from expframe.config.schema import Config
from expframe.config.tree import Tree, flatten, lookup, put, within
from expframe.core import UserError, listing

NOW = "now"

# What an interpolation can refer to although nothing sets it. The last two may yet come from a file or a stored run.
_COMMAND_DEFAULTS = {"mode": Config.mode, "runs_root": Config.runs_root}
DEFAULTS = _COMMAND_DEFAULTS | {"name": Config.name, "seed": Config.seed}

_DEFAULT_TIME_FORMAT = "%Y-%m-%d_%H-%M-%S"
_UNAVAILABLE = {
    ("run", "runtime.output_dir"): "Hydra makes no folder here. Set run_dir, and refer to that key.",
    ("sweep",): "Hydra makes no folder here. Refer to the keys runs_root and name.",
    ("job.num", "job.id"): (
        "a job is the same run in any sweep, and alone. Refer to a swept key, or to hydra:job.override_dirname."
    ),
}


@dataclass
class Clock:
    """The one time that `${now:}` gives throughout a command."""

    moment: datetime
    is_given: bool = False
    """Whether the command names that time, as `now=`."""
    readings: dict[str, str] = field(default_factory=dict)
    """The text that it has given for each format."""

    @classmethod
    def of(cls, overrides: Sequence[Override], began: datetime | None = None) -> "Clock":
        """It shows the command's `now`, or else when the command began."""
        clock = cls(began or datetime.now())
        if (typed := Resolver(clock, overrides).typed(NOW)) is None:
            return clock
        try:
            return cls(datetime.fromisoformat(typed), is_given=True)
        except (TypeError, ValueError):
            raise UserError(f"{NOW} must be a date and time, such as 2031-05-17T09:30:00, not {typed!r}.") from None

    def read(self, *parts: object) -> str:
        # OmegaConf splits the format at its commas.
        pattern = ",".join(map(str, parts)) or _DEFAULT_TIME_FORMAT
        return self.readings.setdefault(pattern, self.moment.strftime(pattern))

    def is_in(self, text: str) -> bool:
        return any(reading.strip("/") in text for reading in self.readings.values())

    @property
    def argument(self) -> str:
        """The override with which a later command gets the same readings."""
        is_precise = any("%f" in pattern for pattern in self.readings)
        return f"{NOW}={self.moment.isoformat(timespec='microseconds' if is_precise else 'seconds')}"


@dataclass(frozen=True)
class Resolver:
    """Resolves interpolations for one command. `choices` has the option of each config group."""

    clock: Clock
    overrides: Sequence[Override] = ()
    choices: Mapping[str, Any] = field(default_factory=dict)

    def tree(self, tree: Tree) -> Tree:
        check_interpolations(tree)
        with self.active():
            config = OmegaConf.create(DEFAULTS | tree)
            resolved = cast(Tree, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        return {key: resolved[key] for key in tree}

    def typed(self, key: str, optional: bool = False) -> Any:
        """The command's value for a key that is needed before the config is composed. None if it has none.

        It can refer only to the command's other keys. If it refers to more, an `optional` value is None.
        """
        value = next((override.value for override in self.overrides if override.key == key), None)
        if not is_interpolated(value):
            return value
        tree = self.with_typed(dict(_COMMAND_DEFAULTS))
        put(tree, key, value)
        check_interpolations(tree)
        with self.active():
            try:
                node, _, name = key.rpartition(".")
                return plain(OmegaConf.select(OmegaConf.create(tree), node)[name])
            except InterpolationKeyError as error:
                if optional:
                    return None
                raise UserError(
                    f"{key}: {str(error).splitlines()[0]}. It is needed before any config is read, so it can refer "
                    "only to the environment and to keys that the command gives."
                ) from error

    def with_typed(self, tree: Tree) -> Tree:
        """Puts the command's values into a tree, unchecked, for interpolations to refer to."""
        for override in sorted(self.overrides, key=lambda override: override.key.count(".")):
            if not override.configures_hydra and override.key not in self.choices:
                put(tree, override.key, deepcopy(override.value))
        return tree

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within the block OmegaConf has the resolvers, and its errors are a user's."""
        resolvers = {NOW: self.clock.read, "hydra": self._hydra_setting, "python_version": _python_version}
        with as_user_errors(), using_resolvers(cast(Any, resolvers)):
            yield

    def _hydra_setting(self, key: str, *, _root_: DictConfig) -> Any:
        if (of_host := host_setting(key)) is not None:
            return of_host
        if key == "job.name":
            return _root_.name
        known = {
            "job": {"config_name": _root_.get("config_name") or PRIMARY, "override_dirname": slug(self.overrides)},
            "runtime": {"cwd": str(Path.cwd()), "choices": dict(self.choices)},
        }
        if (value := lookup(known, key)) is not None or key in flatten(known):
            return value
        reasons = (reason for keys, reason in _UNAVAILABLE.items() if within(key, keys))
        reason = next(reasons, f"the ones with a value here are {listing(['job.name', *flatten(known)])}.")
        raise InterpolationResolutionError(f"hydra:{key} cannot be used: {reason}")


@contextmanager
def explaining_environment_text() -> Iterator[None]:
    """Adds advice to the refusal of a number or a flag that is text, as all that `oc.env` gives is."""
    try:
        yield
    except UserError as error:
        text = re.search(r" must be .*, not '(true|false|null|[-+.\de]+)'\.", str(error))
        if not text or text[1] not in os.environ.values():
            raise
        advice = "An environment variable is text. To read a value from one, write ${oc.decode:${oc.env:NAME}}."
        raise UserError(f"{error} {advice}") from error


def is_interpolated(value: Any) -> bool:
    return "${" in str(value)


def plain(value: Any) -> Any:
    """A value from an OmegaConf config, with a mapping or a list resolved to a plain one."""
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _python_version(level: str = "minor") -> str:
    parts = ("major", "minor", "micro").index(level) + 1
    return ".".join(map(str, sys.version_info[:parts]))
