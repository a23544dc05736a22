"""The only module that uses Hydra's private or undocumented parts, and so the one to check when Hydra is upgraded.

Hydra's public entry points keep global state, which the host program may be using, and compose each job's config
themselves. We need just three of its parts: the override grammar, the config loader, and the launchers and sweepers.
"""

import pickle
import posixpath
import re
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, cast

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository, IConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.conf import HydraConf
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import DefaultsTreeNode, GroupDefault, InputDefault, ResultDefault
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, Quote, QuotedString, RangeSweep, Transformer
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf._utils import get_omega_conf_dumper, get_yaml_loader
from omegaconf.basecontainer import BaseContainer

from expframe.config.limits import MAX_JOBS, check_argument, check_yaml_file
from expframe.core import UserError

TaskFunction = Callable[[DictConfig], float]
_Contents = tuple[tuple[Path, bytes | None], ...]

PRIMARY = "config"
"""The built-in primary config."""
HYDRA_KEYS = tuple(setting.name for setting in fields(HydraConf) if setting.name != "defaults")
PLUGIN_GROUPS = ("hydra/launcher", "hydra/sweeper")

_MOST_COMPARED_FILES, _MOST_COMPARED_BYTES = 200, 1 << 16
# The `hydra.help.app_name` of our sweeps, which tells them from a Hydra application that calls us.
_OWN_APP = "expframe sweep"
# The entry of a file's header that carries its choices for Hydra's groups from the repository to the loader.
_CHOICES = "hydra_choices"
_resolvers_lock = threading.RLock()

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
    range: tuple[Any, Any, Any] | None = None
    """The start, stop and step of a range that is not shuffled."""
    glob: Callable[[list[str]], list[str]] | None = None
    """Gives the options of a group that `glob(...)` matches."""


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
    if isinstance(sweep, Glob):
        return ParsedArgument(parsed.key_or_group, is_sweep=True, glob=sweep.filter)
    span = None
    if isinstance(sweep, RangeSweep):
        if not sweep.step:
            raise UserError(f"{text}: the step of a range cannot be 0.")
        span = None if sweep.shuffle else (sweep.start, sweep.stop, sweep.step)
        if list(islice(sweep.range(), MAX_JOBS, MAX_JOBS + 1)):
            sweep.shuffle = False  # Hydra would list the whole range to shuffle it.
    choices = islice(parsed.sweep_iterator(Transformer.str), MAX_JOBS + 1)
    return ParsedArgument(parsed.key_or_group, is_sweep=True, choices=map(str, choices), range=span)


def _parse_override(text: str) -> Override:
    return OverridesParser.create().parse_overrides([text])[0]


# The grammar is slow, and each job of a sweep repeats most of the arguments.
_parse_override_once = lru_cache(maxsize=1024)(_parse_override)


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def apply_overrides(config: DictConfig, arguments: Sequence[str]) -> None:
    """Sets values by Hydra's own rules, under which a new key needs a `+`."""
    OmegaConf.set_struct(config, True)
    ConfigLoaderImpl._apply_overrides_to_config(OverridesParser.create().parse_overrides(list(arguments)), config)


@contextmanager
def using_resolvers(resolvers: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """OmegaConf's resolvers are global, so the host program gets its own back after the block."""
    with _resolvers_lock:
        registered = BaseContainer._resolvers
        before = {name: registered[name] for name in resolvers if name in registered}
        try:
            for name, resolver in resolvers.items():
                OmegaConf.register_new_resolver(name, resolver, replace=True)
            yield
        finally:
            for name in resolvers:
                registered.pop(name, None)
            registered.update(before)


def host_setting(key: str) -> Any:
    """What `${hydra:KEY}` is in the Hydra application that has called us. None outside of one."""
    if not HydraConfig.initialized():
        return None
    settings = cast(DictConfig, HydraConfig.get())
    return None if settings.help.app_name == _OWN_APP else OmegaConf.select(settings, key)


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


@dataclass(frozen=True)
class HydraBlock:
    """What one file says about Hydra itself. It is taken out of the file, so that no job depends on a plugin."""

    settings: Any = None
    """All that is under its `hydra` key."""
    choices: Mapping[str, Any] = field(default_factory=dict)
    """The option that its defaults list gives each of Hydra's groups, such as `hydra/launcher`."""


class Hydra:
    """Hydra's config loader and plugins, for one search path."""

    def __init__(self, built_in: Path, user: UserFolder | None, more_paths: Sequence[str] = ()) -> None:
        self._built_in, self._user, self._more_paths = built_in, user, more_paths
        self._search_path = create_config_search_path(str(built_in))
        if user:
            self._search_path.prepend(user.provider, user.full_path(), SearchPathQuery(provider="schema"))
        for path in more_paths:
            self._search_path.prepend("hydra.searchpath", path, SearchPathQuery(provider="schema"))
        self._loader = _RecordingLoader(self._search_path)
        self.loaded_files, self.blocks = self._loader.files, self._loader.blocks
        sources = self._loader.repository.sources
        sources[:] = [user if user and source.provider == user.provider else source for source in sources]

    def options(self, group: str) -> list[str]:
        return self._loader.repository.get_group_options(group)

    def groups(self) -> list[str]:
        return self._loader.list_groups("")

    def sources(self) -> list[tuple[str, str, bool]]:
        """The provider and the path of each place that is searched, and whether it exists."""
        return [(source.provider, source.full_path(), source.available()) for source in self._loader.get_sources()]

    def search_path_in(self, primary: str) -> Any:
        """The `hydra.searchpath` of a primary config."""
        found = self._loader.repository.load_config(primary)
        paths = OmegaConf.select(found.config, "hydra.searchpath") if found else None
        return OmegaConf.to_container(paths, resolve=True) if OmegaConf.is_config(paths) else paths

    def listed_groups(self, primary: str) -> dict[str, Any]:
        """The groups in a primary config's own defaults list, each with its option. `???` asks the command for one."""
        return self._loader.repository.listed_groups(primary)

    def load(self, primary: str | None, arguments: Sequence[str]) -> DictConfig:
        """Afterwards `blocks` holds those of this merge's files, in their order."""
        contents = self._user.contents() if self._user else None
        self.blocks.clear()
        if self._more_paths or (self._user and contents is None):
            return self._merge(primary, arguments)
        results, key = _merge_results(self._built_in, contents), (primary, *arguments)
        if key not in results:
            # Another loader, as this one's files include those of its earlier merges.
            hydra = Hydra(self._built_in, self._user)
            results[key] = pickle.dumps((hydra._merge(primary, arguments), hydra.loaded_files, hydra.blocks))
        config, files, blocks = pickle.loads(results[key])
        self.loaded_files.update(files)
        self.blocks.update(blocks)
        return cast(DictConfig, config)

    def _merge(self, primary: str | None, arguments: Sequence[str]) -> DictConfig:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*_self_")
            return self._loader.load_configuration(primary, list(arguments), RunMode.RUN, from_shell=False)

    def defaults(self, primary: str, arguments: Sequence[str]) -> tuple[list[list[str]], list[str]]:
        """The files in the order of merging, each with its package, `_self_` and parent; and their tree, as lines."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*_self_")
            found = self._loader.compute_defaults_list(primary, list(arguments), RunMode.RUN)
        rows = [
            [row.config_path or "", row.package or "", str(row.is_self), row.parent or ""] for row in found.defaults
        ]
        return rows, list(_tree_lines(found.defaults_tree))

    def launch(self, config: DictConfig, task: TaskFunction, jobs: Sequence[Sequence[str]], first: int) -> None:
        """Has `config.hydra.launcher` call `task` for each job. The task finds its job with `job_arguments`."""
        Plugins.instance().instantiate_launcher(**self._plugin_setup(config, task)).launch(jobs, initial_job_idx=first)

    def search(self, config: DictConfig, task: TaskFunction, space: Sequence[str]) -> None:
        """Has `config.hydra.sweeper` choose jobs from the swept arguments in `space`, and launch them likewise."""
        Plugins.instance().instantiate_sweeper(**self._plugin_setup(config, task)).sweep(list(space))

    def _plugin_setup(self, config: DictConfig, task: TaskFunction) -> dict[str, Any]:
        setup_globals()
        config.hydra.help.app_name = _OWN_APP
        context = HydraContext(_PassThroughLoader(self._search_path), Callbacks())
        return {"hydra_context": context, "task_function": task, "config": config}


@lru_cache
def _merge_results(built_in: Path, user_files: _Contents | None) -> dict[tuple[str | None, ...], bytes]:
    """Configs that were merged from these files, with what each file said. Pickled, so each caller gets its own copy.

    Merging takes a hundred times as long as unpickling, and a sweep composes every job several times. Unlike a user's
    files, the built-in ones do not change while a process runs.
    """
    return {}


def _tree_lines(tree: DefaultsTreeNode | InputDefault, indent: str = "") -> Iterator[str]:
    node, children = (tree.node, tree.children or []) if isinstance(tree, DefaultsTreeNode) else (tree, [])
    if isinstance(node, GroupDefault):
        name = f"{node.get_override_key()}: {node.get_name() or 'null'}"
    else:
        name = node.get_config_path()
    yield indent + name + (":" if children else "")
    for child in children:
        yield from _tree_lines(child, indent + "  ")


def installed_plugins() -> list[str]:
    return sorted(f"{plugin.__module__}.{plugin.__name__}" for plugin in Plugins.instance().discover())


def job_result(value: float) -> JobReturn:
    """What a launcher hands to a sweeper for a job whose task has returned this value."""
    return JobReturn(status=JobStatus.COMPLETED, _return_value=value)


def has_grid_sweeper(config: DictConfig) -> bool:
    return config.hydra.sweeper._target_.endswith(".BasicSweeper")


def has_closed_ranges(config: DictConfig) -> bool:
    """Whether the sweeper can propose the stop of a `range`, as Optuna does with any sampler but its grid."""
    sweeper = config.hydra.sweeper
    return sweeper._target_.endswith(".OptunaSweeper") and not sweeper.sampler._target_.endswith(".GridSampler")


def job_arguments(config: DictConfig) -> list[str]:
    """The swept arguments of the job that a task was called for."""
    return cast(list[str], OmegaConf.to_container(config.job_arguments))


def _is_hydras(config_path: str, loaded: ConfigResult) -> bool:
    """Whether a file holds Hydra's defaults or a plugin's, as opposed to a user's wishes for them."""
    return loaded.provider == "hydra" or config_path.startswith(PLUGIN_GROUPS)


class _Repository(ConfigRepository):
    """Edits defaults lists: it takes Hydra's groups out of each, and gives a user's primary config our groups."""

    primary: str | None = None

    def load_config(self, config_path: str) -> ConfigResult | None:
        loaded = super().load_config(config_path)
        if loaded is None or _is_hydras(config_path, loaded):
            return loaded
        kept, choices = [], {}
        for entry in loaded.defaults_list or []:
            if isinstance(entry, GroupDefault) and (group := _group_of(entry, config_path)).startswith("hydra/"):
                choices[group] = entry.value
            else:
                kept.append(entry)
        if config_path == self.primary != PRIMARY:
            for entry in kept:
                if isinstance(entry, GroupDefault) and entry.value == "???":
                    entry.value = None  # `compose` asks for it, as only some merges have all of a command's choices.
            listed = self.listed_groups(config_path)
            missing = {group: option for group, option in self.listed_groups(PRIMARY).items() if group not in listed}
            kept[:0] = [GroupDefault(group=f"/{group}", value=option) for group, option in missing.items()]
        loaded.defaults_list, loaded.header = kept, loaded.header | {_CHOICES: cast(Any, choices)}
        return loaded

    def listed_groups(self, config_path: str) -> dict[str, Any]:
        loaded, groups = super().load_config(config_path), dict[str, Any]()
        for entry in (loaded.defaults_list if loaded else None) or []:
            if not isinstance(entry, GroupDefault):
                included = posixpath.join(posixpath.dirname(config_path), entry.get_name() or "").lstrip("/")
                groups |= {} if entry.is_self() else self.listed_groups(included)
            elif not entry.is_override():
                groups[_group_of(entry, config_path)] = entry.value
        return groups


def _group_of(entry: GroupDefault, config_path: str) -> str:
    """A group is relative to the folder of the file that lists it. Hydra's own are recognised without their `/`."""
    group = entry.group or ""
    return group if group.startswith("hydra/") else posixpath.join(posixpath.dirname(config_path), group).lstrip("/")


class _RecordingLoader(ConfigLoaderImpl):
    """Keeps what each file said, since the merged config shows neither that nor what a null has replaced."""

    repository: _Repository

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self.repository = _Repository(search_path)
        self.files: dict[str, Any] = {}
        self.blocks: dict[str, HydraBlock] = {}

    def _parse_overrides_and_create_caching_repo(self, config_name: str | None, overrides: list[str]) -> Any:
        self.repository.primary = config_name
        return super()._parse_overrides_and_create_caching_repo(config_name, overrides)

    def _process_config_searchpath(self, *_: Any, **__: Any) -> None:
        """The search path is complete already. Hydra would make its sources anew, without the `UserFolder`."""

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        loaded, path = super()._load_single_config(default, repo), str(default.config_path)
        name = f"{path.removesuffix('.yaml')}.yaml"
        self.files[name] = content = OmegaConf.to_container(loaded.config)
        if isinstance(content, dict) and not _is_hydras(path, loaded):
            block = HydraBlock(content.get("hydra"), cast(Any, loaded.header.get(_CHOICES) or {}))
            if block != HydraBlock():
                self.blocks[name] = block
            if "hydra" in content:
                del cast(DictConfig, loaded.config)["hydra"]
        return loaded


class _PassThroughLoader(ConfigLoaderImpl):
    """Hands each job its swept arguments unapplied, because a job composes its config as a single command does."""

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = deepcopy(master_config)
        with open_dict(config):
            config.job_arguments = list(sweep_overrides)
        return config
