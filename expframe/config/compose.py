"""Composes YAML files and overrides into one plain tree.

Hydra chooses and merges the files. Overrides of values are applied here, because Hydra merges a mapping where users
expect it to be replaced, and wants a `+` before every key that the files do not spell out.
"""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from expframe.config.data import SPLITS
from expframe.config.files import EXPERIMENT, HYDRA, SEARCH_PATH, ConfigFiles
from expframe.config.hydra_adapter import PRIMARY
from expframe.config.interpolation import NOW, Clock, Resolver, is_interpolated
from expframe.config.model import BESIDE_SAME_AS, SAME_AS, ComponentConfig, is_shared
from expframe.config.overrides import Override
from expframe.config.schema import MODE_ARGUMENTS
from expframe.config.stored import escaped
from expframe.config.structure import TARGET, class_takes, settings_of
from expframe.config.tree import Tree, flatten, lookup, merged, put, within
from expframe.core import UserError, listing, say, suggest, warn_once

DEMO = "demo:"

# Each of these groups is a whole section of the config. Any other sets keys wherever its files say.
SECTIONS = ("data", "model", "optimizer")
# The sections whose entries each name a class.
_PLUGIN_SECTIONS = ("model", "metrics", "hooks")
# The sections in which `NAME: null` removes an entry.
_NAMED_SECTIONS = (*_PLUGIN_SECTIONS, "data.fields")
_TUNING = "tuning"
# These are read before any file, so no file can set them.
_ONLY_TYPED = ("config_dir", "config_name", NOW)


def config_files(overrides: Sequence[Override]) -> ConfigFiles:
    """The built-in files, and those in the `config_dir` that the overrides name."""
    given = {override.key: override.value for override in overrides}
    folder, name = (str(given[key]) if given.get(key) else None for key in ("config_dir", "config_name"))
    return ConfigFiles(folder, name, given.get(SEARCH_PATH))


def with_choices_resolved(overrides: Sequence[Override], clock: Clock) -> list[Override]:
    """Resolves the interpolations in those overrides that choose the mode and the files. Their text stays as typed."""
    resolver = Resolver(clock, overrides)

    def resolved(overrides: Sequence[Override], keys: Collection[str]) -> list[Override]:
        return [replace(given, value=resolver.typed(given.key)) if given.key in keys else given for given in overrides]

    if not any(is_interpolated(override.value) or override.key in MODE_ARGUMENTS for override in overrides):
        return list(overrides)
    overrides = resolved(overrides, ("mode", "config_dir", "config_name", SEARCH_PATH))
    chosen = chosen_options(config_files(overrides), overrides)
    return [replace(given, is_choice=given.key in chosen) for given in resolved(overrides, chosen)]


def chosen_options(files: ConfigFiles, overrides: Sequence[Override]) -> dict[str, Any]:
    """The option of each config group that the overrides name, except for Hydra's own groups.

    A user's group may have the name of a mode's argument, such as `host`. A value that it has no file for is that.
    """
    given = {override.key: override.value for override in overrides if not override.configures_hydra}
    return {
        key: value
        for key, value in given.items()
        if not isinstance(value, dict) and files.is_group(key)
        if key not in MODE_ARGUMENTS or value in files.options(key)
    }


def default_name(files: ConfigFiles, chosen: Mapping[str, Any]) -> str:
    """The name of the user's primary config, of the experiment, or of both. Empty without either."""
    primary = files.primary != PRIMARY and files.primary.removesuffix(".yaml").removeprefix(f"{EXPERIMENT}/")
    return "_".join(str(name) for name in (primary, chosen.get(EXPERIMENT)) if name).replace("/", "_")


def load_chosen(files: ConfigFiles, chosen: Mapping[str, Any]) -> tuple[list[str], DictConfig]:
    """One plain merge of all the chosen files, as Hydra would make it, and the arguments that Hydra takes for it."""
    for group, option in chosen.items():
        files.check_option(group, option)
    return _load_in_turn(files, _with_own_tuning(files, chosen, None), files.primary)


def compose(overrides: Sequence[Override], stored: Tree | None = None, clock: Clock | None = None) -> Tree:
    """Applies the overrides to the YAML files, or to a run's stored config, and resolves interpolations."""
    files = config_files(overrides)
    given = {override.key: override.value for override in overrides if not override.configures_hydra}
    options = chosen_options(files, overrides)
    tree, choices = _merge_files(files, options, stored)
    for key in (key for key in _ONLY_TYPED if tree.pop(key, None) is not None):
        warn_once(f"{key} has no effect in a YAML file, as it is read before any. Put it on the command line.")
    keys = [key for key in given if key not in options]
    for key in sorted(keys, key=_shallow_first):
        _apply(tree, key, given[key])
    _warn_of_idle_nulls(tree, {"the run": stored, **files.hydra.loaded_files})
    if "train.epochs" in keys and "train.steps" not in keys:
        put(tree, "train.steps", None)
    tree = Resolver(clock or Clock.of(overrides), overrides, choices).tree(tree)
    own = [f"data.{split}" for split in SPLITS if _names_own_files(lookup(tree, f"data.{split}"))]
    # Demo vectors make no sense with a user's training data, nor a demo file in a split with a user's file.
    _drop_demos(tree, ["*"] if "data.train" in own else own, "You named data of your own")
    if lookup(tree, "data.folds"):
        _drop_demos(tree, ["data.dev", "data.test"], "The folds give the dev and test sets")
    return tree


def _merge_files(files: ConfigFiles, chosen: Mapping[str, Any], stored: Tree | None) -> tuple[Tree, dict[str, Any]]:
    """`chosen` holds the option of each group that the command names. The result comes with that of every group."""
    for group, option in chosen.items():
        files.check_option(group, option)
    for group, option in () if stored else files.listed_groups().items():
        if option == "???" and group not in chosen:
            raise UserError(f"{files.primary} needs {group}=NAME, out of: {listing(files.options(group))}.")
    typed = dict(chosen)
    chosen = _with_own_tuning(files, chosen, stored)
    # The experiment comes first, so that the other groups overrule it.
    others = {group: chosen[group] for group in sorted(chosen, key=lambda group: (group != EXPERIMENT, group))}
    sections = {group: others.pop(group) for group in SECTIONS if group in others}
    defaults = dict[str, str]()
    if stored:
        tree = merged(escaped(stored), _load(files, others, None)[0])
    else:
        tree, defaults = _load(files, others, files.primary)
    if name := default_name(files, chosen):
        tree.setdefault("name", name)
    others.pop(EXPERIMENT, None)
    for group, option in others.items() if name and not stored else ():
        _warn_if_overruled(tree, _load(files, {group: option}, None)[0], f"{group}={option}")
    for group, option in sections.items():
        if option != defaults.get(group):
            # The experiment's settings in this section were meant for another option, so they are replaced too.
            tree[group] = _load(files, {group: option} | others, PRIMARY)[0].get(group)
    return tree, {group: option for group, option in defaults.items() if not group.startswith(f"{HYDRA}/")} | typed


def _with_own_tuning(files: ConfigFiles, chosen: Mapping[str, Any], stored: Tree | None) -> Mapping[str, Any]:
    """`tuning` sets a model's `encoder`, unless the group has a folder that is named after another component of it."""
    if _TUNING not in chosen:
        return chosen
    experiment = {group: option for group, option in chosen.items() if group == EXPERIMENT}
    base = stored or _load(files, experiment, files.primary)[0]
    folders = (f"{_TUNING}/{name}" for name in _entries(base, "model"))
    own = next((folder for folder in folders if chosen[_TUNING] in files.options(folder)), _TUNING)
    return {own if group == _TUNING else group: option for group, option in chosen.items()}


def _warn_if_overruled(tree: Tree, group_settings: Tree, choice: str) -> None:
    """An experiment that lists a group in its defaults is merged after it, even if the command chose the option."""
    if lost := [key for key, value in flatten(group_settings).items() if value != {} and lookup(tree, key) != value]:
        warn_once(f"{choice} does not set {listing(lost)}, as the experiment or another group overrules it there.")


def _load(files: ConfigFiles, choices: Mapping[str, str], primary: str | None) -> tuple[Tree, Any]:
    """The merged files, and the option that was used for each group."""
    tree = cast(Tree, OmegaConf.to_container(_load_in_turn(files, choices, primary)[1]))
    return tree, tree.pop(HYDRA)["runtime"]["choices"]


def _load_in_turn(files: ConfigFiles, choices: Mapping[str, str], primary: str | None) -> tuple[list[str], DictConfig]:
    """Hydra wants a `+` before just those groups that no defaults list has, which only a merge can tell."""
    is_listed = primary == files.primary and EXPERIMENT in files.listed_groups()
    arguments = [f"{'' if is_listed else '+'}{EXPERIMENT}={choices[EXPERIMENT]}"] if EXPERIMENT in choices else []
    config = files.load(arguments, primary)
    for group, option in choices.items():
        if group != EXPERIMENT:
            arguments.append(f"{'' if group in config.hydra.runtime.choices else '+'}{group}={option}")
            config = files.load(arguments, primary)
    return arguments, config


def _shallow_first(key: str) -> tuple[int, bool, bool]:
    """Whole nodes, then classes, then settings, so that the order of the arguments makes no difference."""
    return key.count("."), not key.endswith((TARGET, "from_run")), not key.endswith(SAME_AS)


def _apply(tree: Tree, key: str, value: Any) -> None:
    parent, _, name = key.rpartition(".")
    node = lookup(tree, parent)
    if parent in _NAMED_SECTIONS and value is None and name not in _entries(tree, parent):
        raise UserError(f"there is no {key} to remove. {suggest(name, _entries(tree, parent), parent + '.')}")
    if name == TARGET and isinstance(node, dict) and node.get(TARGET) != value:
        # Another class keeps the builder's keys, such as `inputs`, and drops the old class's settings.
        put(tree, parent, {kept: node[kept] for kept in node if _is_builder_key(node, kept, parent)})
    section, *rest = key.split(".")
    if section == "model" and rest[1:] == [SAME_AS] and lookup(node, TARGET) and is_shared(node | {name: value}):
        # It becomes the other component, and keeps only its place in the model.
        put(tree, parent, {kept: node[kept] for kept in node if kept in BESIDE_SAME_AS})
    if section in _PLUGIN_SECTIONS and len(rest) > 1 and rest[1] not in (TARGET, "from_run", SAME_AS):
        known = [name for name, entry in _entries(tree, section).items() if entry is not None]
        if rest[0] not in known:
            raise UserError(f"{key}: there is no {section}.{rest[0]}. {suggest(rest[0], known, section + '.')}")
    put(tree, key, deepcopy(value))


def _is_builder_key(entry: Tree, name: str, key: str) -> bool:
    """Whether the entry at `key` gives this setting to the builder, and not to its class."""
    if name in ComponentConfig.yielding_keys:
        return within(key, ["model"]) and entry[name] is not None and not class_takes(entry, name)
    return name in settings_of(ComponentConfig)


def _warn_of_idle_nulls(tree: Tree, sources: Mapping[str, Any]) -> None:
    """Names each `NAME: null` for which none of the `sources` has a NAME.

    It is no error, as one file may be written for several experiments, not all of which have that entry.
    """
    for section in _NAMED_SECTIONS:
        entries = _entries(tree, section)
        present = [str(name) for name, entry in entries.items() if entry is not None]
        for name in (name for name, entry in entries.items() if entry is None):
            said = {origin: _entries(source, section) for origin, source in sources.items()}
            if all(theirs.get(name) is None for theirs in said.values()):
                origin = next((origin for origin, theirs in said.items() if name in theirs), "the command")
                advice = suggest(str(name), present, f"{section}.")
                warn_once(f"in {origin}, `{name}: null` removes nothing, as there is no {section}.{name}. {advice}")


def _entries(tree: Tree, key: str) -> Tree:
    return node if isinstance(node := lookup(tree, key), dict) else {}


def is_demo(value: object) -> bool:
    return isinstance(value, str) and value.startswith(DEMO)


def _drop_demos(tree: Tree, patterns: Sequence[str], reason: str) -> None:
    dropped = [key for key, value in flatten(tree).items() if is_demo(value) and within(key, patterns)]
    if dropped:
        say(f"{reason}, so these demo inputs are dropped: {', '.join(dropped)}")
    for key in dropped:
        put(tree, key, None)


def _names_own_files(split: Any) -> bool:
    return isinstance(split, dict) and any(value and not is_demo(value) for value in split.values())
