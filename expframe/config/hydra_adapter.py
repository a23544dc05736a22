"""The only module that uses Hydra's private or undocumented parts, and so the one to check when Hydra is upgraded.

Hydra's public entry points keep global state, which the host program may be using, and compose each job's config
themselves. We need just three of its parts: the override grammar, the config loader, and the launchers and sweepers.
"""

import pickle
import re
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
from hydra.core.override_parser.types import IntervalSweep, Override, Quote, QuotedString, RangeSweep, Transformer
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf._utils import get_omega_conf_dumper, get_yaml_loader

from expframe.config.limits import MAX_JOBS, check_argument, check_yaml_file

TaskFunction = Callable[[DictConfig], float]
_Contents = tuple[tuple[Path, bytes | None], ...]

_MOST_COMPARED_FILES, _MOST_COMPARED_BYTES = 200, 1 << 16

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
        # A function such as shuffle() may give another value each time.
        parsed = _parse_override(text) if "(" in text else deepcopy(_parse_override_once(text))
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


def _parse_override(text: str) -> Override:
    return OverridesParser.create().parse_overrides([text])[0]


# The grammar is slow, and each job of a sweep repeats most of the arguments.
_parse_override_once = lru_cache(maxsize=1024)(_parse_override)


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

    def contents(self) -> _Contents | None:
        """All that a merge depends on: each name, with a YAML file's bytes. None if that is not quick to tell."""
        folder = Path(self.path)
        try:
            paths = sorted(islice(folder.rglob("*"), _MOST_COMPARED_FILES + 1))
            if len(paths) > _MOST_COMPARED_FILES or any(path.is_symlink() for path in paths):
                return None
            files = [path for path in paths if path.suffix == ".yaml"]
            if not all(file.is_file() and file.stat().st_size <= _MOST_COMPARED_BYTES for file in files):
                return None
            texts = {file: file.read_bytes() for file in files}
        except OSError:
            return None
        # A defaults list may choose its files by a resolver, such as `oc.env`.
        if any(re.search(rb"\$\{[^}]*:", text) for text in texts.values()):
            return None
        return tuple((path.relative_to(folder), texts.get(path)) for path in paths)


class Hydra:
    """Hydra's config loader and plugins, for one search path."""

    def __init__(self, built_in: Path, user: UserFolder | None) -> None:
        self._built_in, self._user = built_in, user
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
        contents = self._user.contents() if self._user else None
        if self._user and contents is None:
            return self._merge(primary, arguments)
        results, key = _merge_results(self._built_in, contents), (primary, *arguments)
        if key not in results:
            # Another loader, as this one's files include those of its earlier merges.
            hydra = Hydra(self._built_in, self._user)
            results[key] = pickle.dumps((hydra._merge(primary, arguments), hydra.loaded_files))
        config, files = pickle.loads(results[key])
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
def _merge_results(built_in: Path, user_files: _Contents | None) -> dict[tuple[str | None, ...], bytes]:
    """Configs that were merged from these files, with what each file said. Pickled, so each caller gets its own copy.

    Merging takes a hundred times as long as unpickling, and a sweep composes every job several times. Unlike a user's
    files, the built-in ones do not change while a process runs.
    """
    return {}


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
