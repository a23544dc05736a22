"""Composes YAML files and overrides into one plain tree.

Hydra chooses and merges the files. Overrides of values are applied here, because Hydra merges where we replace, and
wants a `+` before every key that the files do not spell out.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, cast

from omegaconf import OmegaConf

from expframe.config.data import SPLITS
from expframe.config.files import EXPERIMENT, HYDRA, ConfigFiles, explained
from expframe.config.model import ComponentConfig
from expframe.config.overrides import Override
from expframe.config.structure import TARGET, settings_of
from expframe.config.tree import Tree, flatten, lookup, put, within
from expframe.core.console import say
from expframe.core.errors import UserError, suggest

DEMO = "demo:"

# Each of these groups is a whole section of the config. Any other sets keys wherever its files say.
_SECTIONS = ("data", "model", "optimizer")
_OF_PLUGINS = ("model", "metrics", "hooks")


def files_of(overrides: Sequence[Override]) -> ConfigFiles:
    return ConfigFiles(next((str(it.value) for it in overrides if it.key == "config_dir" and it.value), None))


def compose(overrides: Sequence[Override], stored: Tree | None = None) -> Tree:
    """The tree that the overrides make of the files, or of a run's stored config."""
    files, overrides = files_of(overrides), [it for it in overrides if not it.is_hydras]
    chosen = {it.key: it.value for it in overrides if not isinstance(it.value, dict) and files.is_group(it.key)}
    tree = _choose(files, chosen, stored)
    values = [it for it in overrides if it.key not in chosen]
    for override in sorted(values, key=_shallow_first):
        _apply(tree, override)
    keys = {override.key for override in values}
    if "train.epochs" in keys and "train.steps" not in keys:
        put(tree, "train.steps", None)
    with explained():
        tree = cast(Tree, OmegaConf.to_container(OmegaConf.create(tree), resolve=True, throw_on_missing=True))
    return _without_stale_demos(tree)


def _choose(files: ConfigFiles, chosen: Mapping[str, Any], stored: Tree | None) -> Tree:
    for group, option in chosen.items():
        files.check_option(group, option)
    # The experiment comes first, so that the other groups overrule it.
    others = {group: chosen[group] for group in sorted(chosen, key=lambda it: (it != EXPERIMENT, it))}
    sections = {group: others.pop(group) for group in _SECTIONS if group in others}
    experiment, defaults = others.get(EXPERIMENT), dict[str, str]()
    if stored:
        tree = _merged(deepcopy(stored), _load(files, others, primary=None)[0])
    else:
        tree, defaults = _load(files, others)
    if experiment:
        tree.setdefault("name", str(experiment).replace("/", "_"))
    others.pop(EXPERIMENT, None)
    for group, option in sections.items():
        if option != defaults.get(group):
            # What the experiment says of this section was meant for another option, so it goes too.
            tree[group] = _load(files, {group: option} | others)[0].get(group)
    return tree


def _load(files: ConfigFiles, choices: Mapping[str, str], primary: str | None = "config") -> tuple[Tree, Any]:
    """The merged files, and the option of each group that they took."""
    arguments = [f"+{EXPERIMENT}={choices[EXPERIMENT]}"] if EXPERIMENT in choices else []
    config = files.load(arguments, primary)
    for group, option in choices.items():
        if group != EXPERIMENT:
            arguments.append(f"{'' if group in config.hydra.runtime.choices else '+'}{group}={option}")
            config = files.load(arguments, primary)
    tree = cast(Tree, OmegaConf.to_container(config))
    return tree, tree.pop(HYDRA)["runtime"]["choices"]


def _merged(tree: Any, other: Any) -> Any:
    if not (isinstance(tree, dict) and isinstance(other, dict)):
        return other
    return tree | {key: _merged(tree.get(key), value) for key, value in other.items()}


def _shallow_first(override: Override) -> tuple[int, bool]:
    """Whole nodes, then classes, then settings, so that the order of the arguments makes no difference."""
    return override.key.count("."), not override.key.endswith((TARGET, "from_run"))


def _apply(tree: Tree, override: Override) -> None:
    parent, _, name = override.key.rpartition(".")
    node = lookup(tree, parent)
    if parent in (*_OF_PLUGINS, "data.fields") and override.value is None and name not in _entries(tree, parent):
        raise UserError(f"there is no {override.key} to remove. {suggest(name, _entries(tree, parent), parent + '.')}")
    if name == TARGET and isinstance(node, dict) and node.get(TARGET) != override.value:
        put(tree, parent, {key: value for key, value in node.items() if key in settings_of(ComponentConfig)})
    section, *rest = override.key.split(".")
    if section in _OF_PLUGINS and len(rest) > 1 and rest[1] not in (TARGET, "from_run"):
        known = [name for name, entry in _entries(tree, section).items() if entry is not None]
        if rest[0] not in known:
            raise UserError(
                f"{override.key}: there is no {section}.{rest[0]}. {suggest(rest[0], known, section + '.')}"
            )
    put(tree, override.key, deepcopy(override.value))


def _entries(tree: Tree, key: str) -> Tree:
    return node if isinstance(node := lookup(tree, key), dict) else {}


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
