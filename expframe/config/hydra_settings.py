"""Hydra's own settings, from the `hydra:` blocks of a command's files and from its overrides.

Each is honoured or named in a warning. They decide whether the command is a sweep and how that is launched, and never
enter a job's config.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError

from expframe.config.compose import (
    SECTIONS,
    chosen_options,
    config_files,
    default_name,
    load_chosen,
    with_choices_resolved,
)
from expframe.config.files import EXPERIMENT, HYDRA, SEARCH_PATH, as_user_errors
from expframe.config.hydra_adapter import HYDRA_KEYS, PLUGIN_GROUPS, PRIMARY, HydraBlock, apply_overrides
from expframe.config.interpolation import DEFAULTS, Clock, Resolver, is_interpolated, plain
from expframe.config.limits import check_interpolations
from expframe.config.overrides import expand, is_sweep, key_of, parse, without_glob
from expframe.config.schema import Config
from expframe.config.stored import escaped
from expframe.config.tree import Tree, flatten, lookup, merged, put, within
from expframe.core import UserError, listing, naming_key, suggest, warn, warn_once

MODE = "hydra.mode"
SINGLE_RUN = f"{MODE}=RUN"

_MODES = ("RUN", "MULTIRUN")
_QUIET = ("hydra/job_logging=none", "hydra/hydra_logging=none")
_PLUGINS = ("hydra.launcher", "hydra.sweeper")
_PARAMS = "hydra.sweeper.params"
_ENV_SET, _ENV_COPY = "hydra.job.env_set", "hydra.job.env_copy"
# What holds here anyway, so that to ask for it draws no warning.
_ALWAYS_SO = {"hydra.job.chdir": False, "hydra.output_subdir": None, "hydra.verbose": False}
_INSTEAD = {
    ("hydra.run", "hydra.output"): "Set run_dir for a run's folder, or runs_root for the folder of all runs.",
    ("hydra.sweep",): "Set runs_root and name for the folder of a sweep's runs, or run_dir for each job's.",
    ("hydra.job.name",): "Set name, which also names a Slurm job.",
    ("hydra.job.chdir",): "The working folder never changes. A run's files go to run_dir.",
    ("hydra.job.config_name",): "Use --config-name.",
    ("hydra.job.config",): "A run's folder is named after the overrides that change what is learned. Or set run_dir.",
    ("hydra.output_subdir",): "A run keeps its config in config.yaml, and its overrides in run.json.",
    ("hydra.job_logging", "hydra.hydra_logging", "hydra.verbose"): "What a run logs is set under `logging`.",
    ("hydra.callbacks",): "Code of your own that runs during training goes under `hooks`.",
    ("hydra.help", "hydra.hydra_help"): "--help shows the comment that each experiment's file begins with.",
}


@dataclass(frozen=True)
class _Setting:
    """One value, or the option of one of Hydra's groups. A typed one has no `file`."""

    key: str
    value: Any
    file: str | None = None

    def __str__(self) -> str:
        return f"{self.key} in {self.file}" if self.file else self.key

    def is_under(self, *keys: str) -> bool:
        return within(self.key.replace("/", "."), keys)


class HydraSettings:
    """What a command's files and overrides say about Hydra. Of two settings, the later or the typed one counts."""

    def __init__(self, arguments: Sequence[str], multirun: bool = False) -> None:
        """`multirun` is the flag `-m`."""
        self.arguments, self.has_flag, self.began = list(arguments), multirun, datetime.now()
        # Of two arguments for one key the later counts.
        latest = {key_of(argument): argument for argument in arguments}.values()
        self._typed_sweeps = [argument for argument in latest if is_sweep(argument)]
        fixed = parse([argument for argument in latest if argument not in self._typed_sweeps])
        self.clock = Clock.of(fixed, self.began)
        self.fixed = with_choices_resolved(fixed, self.clock)
        """The overrides that have one value."""
        self._given = {override.key: override.value for override in self.fixed}
        self.files = config_files(self.fixed)
        self._chosen = chosen_options(self.files, self.fixed)
        if self._reads_named_run and not multirun:
            self._chosen.pop(EXPERIMENT, None)  # The run is all that is read, and its experiment's file may be gone.
        self._blocks = self._blocks_of(self._chosen)
        self._settings = [setting for file, block in self._blocks.items() for setting in _settings_in(file, block)]
        typed = {override.key: override.value for override in self.fixed if override.configures_hydra}
        self._settings += [_Setting(key, value) for key, value in flatten(typed).items()]

    @cached_property
    def is_sweep(self) -> bool:
        """A file's MULTIRUN is for the runs that it describes: to train, plan or evaluate them, and not one by name."""
        setting, mode = self._last(MODE), self._given.get("mode", "train")
        if self.has_flag or not setting or self._mode != "MULTIRUN":
            return self.has_flag
        names_one_run = self._reads_named_run or ((run := self._given.get("run_dir")) and not is_interpolated(run))
        return not setting.file or (mode in ("train", "plan", "evaluate") and not names_one_run)

    @property
    def job_arguments(self) -> list[str]:
        """What each job of a sweep is given besides its choice. Its own command then runs that one job."""
        own = [override.text for override in self.fixed if not override.configures_hydra or override.key == SEARCH_PATH]
        return [*own, SINGLE_RUN] if any(setting.file and setting.key == MODE for setting in self._settings) else own

    @cached_property
    def swept(self) -> list[str]:
        """The entries of `hydra.sweeper.params` that the command does not overrule, then the command's own sweeps."""
        given = {*map(key_of, self._typed_sweeps), *self._given}
        listed = [f"{key}={value}" for key, value in self.params.items() if key_of(key) not in given]
        swept = [*listed, *self._typed_sweeps]
        if any(key_of(argument).startswith((f"{HYDRA}.", f"{HYDRA}/")) for argument in swept):
            raise UserError(f"Hydra's own settings cannot be swept. For an entry of {_PARAMS}, type KEY=1,2 alone.")
        return [without_glob(argument, self.files.options) for argument in swept]

    @cached_property
    def params(self) -> dict[str, Any]:
        """`hydra.sweeper.params`. A null removes an entry that an earlier file has made, or all of them."""
        params = dict(self._params_of_sweepers_file())
        for setting in (setting for setting in self._settings if within(setting.key, [_PARAMS])):
            if setting.key != _PARAMS:
                params = merged(params, {setting.key.removeprefix(f"{_PARAMS}."): self._value(setting)})
            elif isinstance(value := self._value(setting), dict):
                params |= _entries_of(value)
            elif value is None:
                params.clear()
            else:
                raise UserError(f"{setting} must give the values for each key, as in `seed: 1,2,3`, not {value!r}.")
        return {key: value for key, value in params.items() if value is not None}

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment variables that `hydra.job.env_copy` and `env_set` ask for."""
        names = self._value(copied) if (copied := self._last(_ENV_COPY)) else None
        variables = {}
        for name in map(str, names if isinstance(names, list) else filter(None, [names])):
            if name in os.environ:
                variables[name] = os.environ[name]
            else:
                warn(f"{copied}: the variable {name} is not set.")
        for setting in (setting for setting in self._settings if setting.key.startswith(f"{_ENV_SET}.")):
            try:
                variables[setting.key.removeprefix(f"{_ENV_SET}.")] = self._value(setting)
            except UserError as error:  # Such as ${hydra:job.num}, as the variables are the same for all jobs.
                warn(f"a variable is left unset: {error}")
        return {name: str(value) for name, value in variables.items() if value is not None}

    @contextmanager
    def environment(self) -> Iterator[None]:
        """Sets the `variables`. That is for a whole command, since TensorFlow reads its own when it is imported."""
        before = {name: os.environ.get(name) for name in self.variables}
        os.environ.update(self.variables)
        try:
            yield
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value

    def is_set(self, key: str) -> bool:
        return self._last(key) is not None

    def warn_of_unused(self, is_sweep: bool, why_single: str | None = None) -> None:
        """Names every setting that has no effect on this command, with what to use in its place."""
        why_single = why_single or ("in a command for one run" if self._mode == "MULTIRUN" else "without -m")
        unused: dict[tuple[str | None, str], list[str]] = {}
        for setting in self._settings:
            if reason := self._why_unused(setting, is_sweep, why_single):
                key = _PARAMS if within(setting.key, [_PARAMS]) else ".".join(setting.key.split(".")[:3])
                unused.setdefault((setting.file, reason), []).append(key)
        for (file, reason), keys in unused.items():
            place, verb = f" in {file}" if file else "", "have" if len(set(keys)) > 1 else "has"
            warn(f"{listing(dict.fromkeys(keys))}{place} {verb} no effect{reason}")
        for key in (key for key in map(key_of, self.arguments) if "@" in key):
            warn(f"in {key}, @{key.partition('@')[2]} has no effect. Set a package in a file, under `defaults`.")
        for argument in self.swept if is_sweep else ():
            if self.files.is_group(group := key_of(argument)):
                self._warn_of_blocks_in(group, argument)

    @cached_property
    def load_arguments(self) -> list[str]:
        """What Hydra's loader takes to merge the command's files, and those of its launcher and sweeper."""
        options = {setting.key: self._value(setting) for setting in self._settings if self._chooses_plugin(setting)}
        for group, option in options.items():
            if group in PLUGIN_GROUPS:
                self.files.check_option(group, option)
        return [*load_chosen(self.files, self._chosen)[0], *(f"{group}={option}" for group, option in options.items())]

    def config(self) -> DictConfig:
        """Hydra's config with the plugins' settings, beside the job's, to which their interpolations may refer."""
        loaded = self.files.load([*self.load_arguments, *_QUIET], self.files.primary)
        with as_user_errors():
            config = OmegaConf.create(self._tree)
            config[HYDRA] = loaded[HYDRA]
        for setting in self._settings:
            if setting.file and within(setting.key, _PLUGINS) and not within(setting.key, [_PARAMS]):
                self._merge_plugin_setting(config, setting)
        typed = [given for given in self.fixed if within(given.key, _PLUGINS) and not within(given.key, [_PARAMS])]
        if config.hydra.runtime.choices[f"{HYDRA}/launcher"] == "basic" and (
            keys := [given.key for given in typed if within(given.key, ["hydra.launcher"])]
        ):
            raise UserError(f"{keys[0]}: the default launcher has no settings. Add hydra/launcher=parallel or slurm.")
        with as_user_errors():
            apply_overrides(config, [override.text for override in typed])
        if "params" in config.hydra.sweeper:  # They are in `swept`, and the sweeper would add them again.
            config.hydra.sweeper.params = None
        return config

    def resolve_plugins(self, config: DictConfig, sweep_folder: Path, name: str) -> None:
        """Resolves the launcher's and the sweeper's interpolations in place, as a plugin gets no job's config."""
        config.hydra.sweep.dir, config.hydra.sweep.subdir = escaped(str(sweep_folder)), "."
        config.hydra.job.name = config.name = escaped(name)
        with self.resolver.active():
            _resolve_in_place(config.hydra.launcher)
            _resolve_in_place(config.hydra.sweeper)

    def place(self) -> Config:
        """A config with just the `runs_root` and the `name`, which needs no job to be complete."""
        with self.resolver.active():
            config = OmegaConf.create(self._tree)
            return Config(name=str(config.name), runs_root=str(config.runs_root))

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(self.clock, self.fixed, self._chosen)

    @property
    def _reads_named_run(self) -> bool:
        return bool(self._given.get("run_dir")) and self._given.get("mode", "train") not in ("train", "plan")

    @cached_property
    def _mode(self) -> str | None:
        value = self._value(setting) if (setting := self._last(MODE)) else None
        mode = None if value is None else str(value).upper().removeprefix("RUNMODE.")
        if setting and setting.file and mode not in (None, *_MODES):
            raise UserError(f"{setting} must be RUN or MULTIRUN, not {value!r}.")
        return mode

    @cached_property
    def _tree(self) -> Tree:
        """The job's settings, unchecked and unresolved."""
        tree = cast(Tree, OmegaConf.to_container(load_chosen(self.files, self._chosen)[1]))
        del tree[HYDRA]
        return self.resolver.with_typed(
            DEFAULTS | {"name": default_name(self.files, self._chosen) or Config.name} | tree
        )

    def _params_of_sweepers_file(self) -> Tree:
        """A file of the user's in hydra/sweeper may list them too."""
        sweeper = self.files.load(self.load_arguments, self.files.primary).hydra.sweeper
        listed = cast(Tree, OmegaConf.to_container(sweeper)).get("params") or {}
        return _entries_of(self._value(_Setting(_PARAMS, listed)))

    def _blocks_of(self, chosen: Mapping[str, Any]) -> dict[str, HydraBlock]:
        """A section's file is read for that section alone."""
        chosen = {group: option for group, option in chosen.items() if group not in SECTIONS}
        if not chosen and self.files.primary == PRIMARY:
            return {}
        load_chosen(self.files, chosen)
        return dict(self.files.hydra.blocks)

    def _last(self, key: str) -> _Setting | None:
        return next((setting for setting in reversed(self._settings) if setting.key == key), None)

    def _value(self, setting: _Setting) -> Any:
        if not is_interpolated(setting.value):
            return setting.value
        check_interpolations(tree := self._tree | {HYDRA: setting.value})
        try:
            with self.resolver.active():
                return plain(OmegaConf.create(tree)[HYDRA])
        except UserError as error:
            raise UserError(f"{setting}: {str(error).removeprefix(f'{HYDRA}: ')}") from error

    def _chooses_plugin(self, setting: _Setting) -> bool:
        """A file's choice within a plugin, such as Optuna's sampler, goes if the command does without the plugin."""
        if not setting.key.startswith(PLUGIN_GROUPS):
            return False
        group = "/".join(setting.key.split("/")[:2])
        return setting.key == group or not setting.file or self._given.get(group) != "basic"

    def _merge_plugin_setting(self, config: DictConfig, setting: _Setting) -> None:
        plugin, patch = setting.key.split(".")[1], dict[str, Any]()
        put(patch, setting.key, setting.value)
        with naming_key(str(setting.file)), as_user_errors():
            try:
                config.merge_with(patch)
            except (ConfigKeyError, ConfigAttributeError) as error:
                option = config.hydra.runtime.choices[group := f"{HYDRA}/{plugin}"]
                if group in self._given:  # The file's settings were meant for another.
                    warn_once(f"{setting} has no effect, as {group}={option} has no such setting.")
                    return
                advice = suggest(setting.key.split(".")[2], config.hydra[plugin].keys() - {"_target_"})
                if option == "basic":
                    advice = f"Choose another under `defaults`, as in `- override /{group}: NAME`."
                raise UserError(f"{setting.key} is not a setting of {group}={option}. {advice}") from error

    def _why_unused(self, setting: _Setting, is_sweep: bool, why_single: str) -> str | None:
        """The end of a sentence that says it has no effect. None if it has one, or if a later one overrules it."""
        if setting is not self._last(setting.key) or _ALWAYS_SO.get(setting.key, ...) == setting.value:
            return None
        if setting.key == MODE:
            if self._mode not in (None, *_MODES):
                return ", as it is neither RUN nor MULTIRUN."
            if is_sweep:
                return ", as -m is given." if self._mode == "RUN" and not setting.file else None
            return f" {why_single}." if self._mode == "MULTIRUN" else None
        if setting.is_under(*_PLUGINS):
            if not is_sweep:
                return f" {why_single}."
            is_dropped = "/" in setting.key.partition(".")[0] and not self._chooses_plugin(setting)
            return ", as the command chooses another plugin." if is_dropped else None
        if setting.is_under(SEARCH_PATH, _ENV_SET, _ENV_COPY):
            return None
        advice = (advice for keys, advice in _INSTEAD.items() if setting.is_under(*keys))
        return ". " + next(advice, "--hydra-help lists the settings of Hydra that have one.")

    def _warn_of_blocks_in(self, group: str, argument: str) -> None:
        for (choice,) in expand([argument]):
            (override,) = with_choices_resolved([*self.fixed, *parse([choice])], self.clock)[-1:]
            if override.value in self.files.options(group):
                for file in self._blocks_of(self._chosen | {group: override.value}).keys() - self._blocks.keys():
                    warn_once(
                        f"Hydra's settings in {file} have no effect, as only some jobs of the sweep read that file."
                    )


def _resolve_in_place(node: Any) -> None:
    """Unlike `OmegaConf.resolve`, it leaves no value that would be taken for an interpolation again."""
    for key in range(len(node)) if isinstance(node, ListConfig) else list(node):
        if OmegaConf.is_interpolation(node, key):
            node[key] = escaped(plain(node[key]))
        elif not OmegaConf.is_missing(node, key) and OmegaConf.is_config(node[key]):
            _resolve_in_place(node[key])


def _settings_in(file: str, block: HydraBlock) -> Iterator[_Setting]:
    settings = {} if block.settings is None else block.settings
    if not isinstance(settings, dict):
        raise UserError(f"in {file}, `hydra` must be a mapping of settings, not {settings!r}.")
    if unknown := [str(name) for name in settings if name not in (*HYDRA_KEYS, "env")]:
        advice = suggest(unknown[0], HYDRA_KEYS, "hydra.")
        raise UserError(f"in {file}, hydra.{unknown[0]} is not a setting of Hydra. {advice}")
    # A section whose last key has been removed reads as null.
    filled = {name: value for name, value in settings.items() if value is not None or name == "mode"}
    leaves = flatten(filled, f"{HYDRA}.")
    if isinstance(params := lookup(filled, "sweeper.params"), dict):
        leaves = {key: value for key, value in leaves.items() if not within(key, [_PARAMS])}
        leaves |= {f"{_PARAMS}.{key}": value for key, value in _entries_of(params).items()}
    for key, value in {**block.choices, **leaves}.items():
        yield _Setting(key, value, file)


def _entries_of(params: Mapping[str, Any]) -> Tree:
    """A mapping is one value for its key, as in a typed override, unless it has something to sweep."""
    entries: Tree = {}
    for key, value in params.items():
        leaves = flatten({key: value})
        is_swept = any(isinstance(leaf, str) and is_sweep(f"key={leaf}") for leaf in leaves.values())
        entries |= leaves if is_swept else {key: value}
    return entries
