"""The only module that uses Hydra's private or undocumented parts, and so the one to check when Hydra is upgraded.

Hydra's public entry points keep global state, which the host program may be using, and compose each job's config
themselves. We need just three of its parts: the override grammar, the config loader, and the launchers and sweepers.
"""

import pickle
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, cast

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Quote, QuotedString, RangeSweep, Transformer
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf._utils import get_omega_conf_dumper, get_yaml_loader

from expframe.config.limits import MAX_JOBS, check_argument, check_yaml_file

TaskFunction = Callable[[DictConfig], float]

# OmegaConf's dialect of YAML, in which 1e-3 is a number, without its parsing of interpolations.
YamlLoader, YamlDumper = get_yaml_loader(), get_omega_conf_dumper()


@dataclass(frozen=True)
class ParsedArgument:
    """A `key=value` argument, as Hydra's grammar reads it."""

    key: str
    value: Any = None
    is_sweep: bool = False
    choices: Iterator[str] | None = None
    """The values of a swept list or range, as they would be typed. Of a huge range, just enough to refuse it."""
    interval: tuple[Any, Any] | None = None


def parse_argument(text: str) -> ParsedArgument | None:
    """None if the grammar rejects the text."""
    check_argument(text)
    try:
        parsed = OverridesParser.create().parse_overrides([text])[0]
    except HydraException:
        return None
    if not parsed.is_sweep_override():
        return ParsedArgument(parsed.key_or_group, None if parsed.is_delete() else parsed.value())
    if isinstance(sweep := parsed.value(), IntervalSweep):
        return ParsedArgument(parsed.key_or_group, is_sweep=True, interval=(sweep.start, sweep.end))
    if isinstance(sweep, RangeSweep) and list(islice(sweep.range(), MAX_JOBS, MAX_JOBS + 1)):
        sweep.shuffle = False  # Hydra would list the whole range to shuffle it.
    choices = islice(parsed.sweep_iterator(Transformer.str), MAX_JOBS + 1)
    return ParsedArgument(parsed.key_or_group, is_sweep=True, choices=map(str, choices))


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


class UserFolder(FileConfigSource):
    """A folder of YAML files that extends the built-in one.

    A file outside the `nested_groups` defaults to `# @package _global_`, and is edited by `adjust` before it is merged.
    """

    def __init__(self, path: Path, nested_groups: Collection[str], adjust: Callable[[DictConfig], None]) -> None:
        super().__init__("user", f"file://{path}")
        self._nested_groups, self._adjust = nested_groups, adjust

    def load_config(self, config_path: str) -> ConfigResult:
        check_yaml_file(Path(self.path, self._normalize_file_name(config_path)))
        result = super().load_config(config_path)
        if config_path.partition("/")[0] not in self._nested_groups and isinstance(result.config, DictConfig):
            # Hydra would nest a file under its group unless its very first line is `# @package _global_`.
            result.header["package"] = result.header.get("package") or "_global_"
            self._adjust(result.config)
        return result


class Hydra:
    """Hydra's config loader and plugins, for one search path."""

    def __init__(self, built_in: Path, user: UserFolder | None) -> None:
        self._built_in, self._has_user_files = built_in, user is not None
        self._search_path = create_config_search_path(str(built_in))
        if user:
            self._search_path.prepend(user.provider, user.full_path(), SearchPathQuery(provider="schema"))
        self._loader = _RecordingLoader(self._search_path)
        self.loaded_files = self._loader.files
        sources = self._loader.repository.sources
        sources[:] = [user if user and source.provider == user.provider else source for source in sources]

    def options(self, group: str) -> list[str]:
        return self._loader.repository.get_group_options(group)

    def load(self, primary: str | None, arguments: Sequence[str]) -> DictConfig:
        if self._has_user_files:
            return self._merge(primary, arguments)
        config, files = pickle.loads(_merged_built_in(self._built_in, primary, tuple(arguments)))
        self.loaded_files.update(files)
        return cast(DictConfig, config)

    def _merge(self, primary: str | None, arguments: Sequence[str]) -> DictConfig:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*_self_")
            return self._loader.load_configuration(primary, list(arguments), RunMode.RUN, from_shell=False)

    def launch(self, config: DictConfig, task: TaskFunction, jobs: Sequence[Sequence[str]]) -> None:
        """Has `config.hydra.launcher` call `task` for each job. The task finds its job with `job_arguments`."""
        Plugins.instance().instantiate_launcher(**self._plugin_setup(config, task)).launch(jobs, initial_job_idx=0)

    def search(self, config: DictConfig, task: TaskFunction, space: Sequence[str]) -> None:
        """Has `config.hydra.sweeper` choose jobs from the swept arguments in `space`, and launch them likewise."""
        Plugins.instance().instantiate_sweeper(**self._plugin_setup(config, task)).sweep(list(space))

    def _plugin_setup(self, config: DictConfig, task: TaskFunction) -> dict[str, Any]:
        setup_globals()
        context = HydraContext(_PassThroughLoader(self._search_path), Callbacks())
        return {"hydra_context": context, "task_function": task, "config": config}


@lru_cache
def _merged_built_in(folder: Path, primary: str | None, arguments: tuple[str, ...]) -> bytes:
    """A merged config and its files' contents, pickled so that each caller gets a copy of its own.

    Merging takes a hundred times as long as unpickling, and a sweep composes every job several times. Unlike a user's
    files, the built-in ones do not change while a process runs.
    """
    hydra = Hydra(folder, None)
    return pickle.dumps((hydra._merge(primary, arguments), hydra.loaded_files))


def has_grid_sweeper(config: DictConfig) -> bool:
    return config.hydra.sweeper._target_.endswith(".BasicSweeper")


def job_arguments(config: DictConfig) -> list[str]:
    """The swept arguments of the job that a task was called for."""
    return cast(list[str], OmegaConf.to_container(config.job_arguments))


class _RecordingLoader(ConfigLoaderImpl):
    """Keeps what each file said, since the merged config no longer shows what a null has replaced."""

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self.files: dict[str, Any] = {}

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        loaded = super()._load_single_config(default, repo)
        self.files[f"{default.config_path}.yaml"] = OmegaConf.to_container(loaded.config)
        return loaded


class _PassThroughLoader(ConfigLoaderImpl):
    """Hands each job its swept arguments unapplied, because a job composes its config as a single command does."""

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = deepcopy(master_config)
        with open_dict(config):
            config.job_arguments = list(sweep_overrides)
        return config
