"""Hydra's config loader, over the built-in YAML files and a user's."""

import pickle
import posixpath
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository, IConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.conf import HydraConf
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import DefaultsTreeNode, GroupDefault, InputDefault, ResultDefault
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from expframe.config.limits import check_yaml_file

_Contents = tuple[tuple[Path, bytes | None], ...]

PRIMARY = "config"
"""The built-in primary config."""
HYDRA_KEYS = tuple(setting.name for setting in fields(HydraConf) if setting.name != "defaults")
PLUGIN_GROUPS = ("hydra/launcher", "hydra/sweeper")

_MOST_COMPARED_FILES, _MOST_COMPARED_BYTES = 200, 1 << 16
# The entry of a file's header that carries its choices for Hydra's groups from the repository to the loader.
_CHOICES = "hydra_choices"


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
    """Hydra's config loader, for one search path."""

    def __init__(self, built_in: Path, user: UserFolder | None, more_paths: Sequence[str] = ()) -> None:
        self._built_in, self._user, self._more_paths = built_in, user, more_paths
        self.search_path = create_config_search_path(str(built_in))
        if user:
            self.search_path.prepend(user.provider, user.full_path(), SearchPathQuery(provider="schema"))
        for path in more_paths:
            self.search_path.prepend("hydra.searchpath", path, SearchPathQuery(provider="schema"))
        self._loader = _RecordingLoader(self.search_path)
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
