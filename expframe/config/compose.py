"""Composes YAML files and overrides into one plain tree.

Hydra chooses and merges the files. Overrides of values are applied here, because Hydra merges where we replace, and
wants a `+` before every key that the files do not spell out.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from expframe.config.data import SPLITS
from expframe.config.model import ComponentConfig
from expframe.config.overrides import Override
from expframe.config.structure import TARGET, settings_of
from expframe.config.tree import Tree, flatten, lookup, put, within
from expframe.core.console import say
from expframe.core.errors import UserError, suggest

EXPERIMENT = "experiment"
DEMO = "demo:"

_PACKAGE = Path(__file__).parent.parent
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class Composer:
    """Reads the config files. It keeps clear of Hydra's global state, which the host program may be using."""

    def __init__(self) -> None:
        self._loader = ConfigLoaderImpl(create_config_search_path(str(BUILT_IN)))

    def options(self, group: str) -> list[str]:
        return self._loader.get_group_options(group)

    def compose(self, overrides: Sequence[Override], stored: Tree | None = None) -> Tree:
        """The tree that the overrides make of the files, or of a run's stored config."""
        groups = self._loader.list_groups("")
        chosen = {it.key: it.value for it in overrides if it.key in groups and not isinstance(it.value, dict)}
        tree = self._choose(chosen, stored)
        values = [it for it in overrides if it.key not in chosen]
        for override in sorted(values, key=_shallow_first):
            _apply(tree, override)
        keys = {override.key for override in values}
        if "train.epochs" in keys and "train.steps" not in keys:
            put(tree, "train.steps", None)
        with _explained():
            tree = cast(Tree, OmegaConf.to_container(OmegaConf.create(tree), resolve=True, throw_on_missing=True))
        return _without_stale_demos(tree)

    def _choose(self, chosen: Mapping[str, Any], stored: Tree | None) -> Tree:
        for group, option in chosen.items():
            if option not in (known := self.options(group)):
                raise UserError(f"there is no {group} called {option}. {suggest(str(option), known)}")
        experiment = chosen.get(EXPERIMENT)
        tree, defaults = (deepcopy(stored), {}) if stored else self._load({EXPERIMENT: experiment})
        if experiment:
            tree.setdefault("name", experiment.replace("/", "_"))
        for group, option in chosen.items():
            if group != EXPERIMENT and option != defaults.get(group):
                # What the experiment says of this section was meant for another option, so it goes too.
                tree[group] = self._load({group: option})[0].get(group)
        return tree

    def _load(self, choices: Mapping[str, str | None]) -> tuple[Tree, dict[str, str]]:
        arguments = [f"{'+' * (group == EXPERIMENT)}{group}={option}" for group, option in choices.items() if option]
        with _explained():
            config = self._loader.load_configuration("config", arguments, RunMode.RUN, from_shell=False)
        tree = cast(Tree, OmegaConf.to_container(config))
        return tree, tree.pop("hydra")["runtime"]["choices"]


def _shallow_first(override: Override) -> tuple[int, bool]:
    """Whole nodes, then classes, then settings, so that the order of the arguments makes no difference."""
    return override.key.count("."), not override.key.endswith((TARGET, "from_run"))


def _apply(tree: Tree, override: Override) -> None:
    parent, _, name = override.key.rpartition(".")
    node = lookup(tree, parent)
    if parent == "model" and override.value is None and name not in (node or {}):
        raise UserError(f"there is no model.{name} to remove. {suggest(name, node or {}, 'model.')}")
    if name == TARGET and isinstance(node, dict) and node.get(TARGET) != override.value:
        put(tree, parent, {key: value for key, value in node.items() if key in settings_of(ComponentConfig)})
    section, *rest = override.key.split(".")
    if section in ("model", "metrics", "hooks") and len(rest) > 1 and rest[1] not in (TARGET, "from_run"):
        known = [name for name, entry in (tree.get(section) or {}).items() if entry is not None]
        if rest[0] not in known:
            raise UserError(
                f"{override.key}: there is no {section}.{rest[0]}. {suggest(rest[0], known, section + '.')}"
            )
    put(tree, override.key, deepcopy(override.value))


def is_demo(value: object) -> bool:
    return isinstance(value, str) and value.startswith(DEMO)


def _without_stale_demos(tree: Tree) -> Tree:
    """Demo inputs belong with the demo corpus: its vectors, or half of its test set, are nonsense beside a user's."""
    leaves = flatten(tree)
    own = [f"data.{split}" for split in SPLITS if _names_own_files(lookup(tree, f"data.{split}"))]
    dropped = [key for key, value in leaves.items() if is_demo(value) and ("data.train" in own or within(key, own))]
    if dropped:
        say(f"You named data of your own, so these demo inputs are dropped: {', '.join(dropped)}")
    for key in dropped:
        put(tree, key, None)
    return tree


def _names_own_files(split: Any) -> bool:
    return isinstance(split, dict) and any(value and not is_demo(value) for value in split.values())


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} is needed. Add {error.full_key}=... to the command.") from error
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    except (HydraException, yaml.YAMLError) as error:
        raise UserError(f"the config files cannot be composed: {error}") from error
