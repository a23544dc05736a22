"""The YAML files that a config is composed from: the built-in ones, and those in the user's config folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from expframe.config.hydra_adapter import PRIMARY, Hydra, UserFolder
from expframe.config.schema import Config
from expframe.config.structure import settings_of
from expframe.core import UserError, listing, suggest, warn, warn_once

EXPERIMENT = "experiment"
HYDRA = "hydra"
SEARCH_PATH = "hydra.searchpath"

# The pip extra that installs each option of Hydra's plugins.
_EXTRAS = {
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit_slurm": "slurm",
    "hydra/launcher/submitit_local": "slurm",
    "hydra/sweeper/optuna": "optuna",
}

_PACKAGE = Path(__file__).parent.parent
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class ConfigFiles:
    """The config groups on offer, and their options. `optimizer=sgd` chooses the file optimizer/sgd.yaml."""

    def __init__(self, config_dir: str | None = None, config_name: str | None = None, search_path: Any = None) -> None:
        """`config_dir` is the user's folder. By default that is `conf`, if there is one.

        `config_name` is the user's primary config, and `search_path` takes the place of its `hydra.searchpath`.
        """
        self._user_folder = folder = Path(config_dir or "conf").expanduser().resolve()
        if config_dir and not folder.is_dir():
            raise UserError(f"config_dir: there is no folder {config_dir}.")
        user = None
        if folder.is_dir() and folder != BUILT_IN.resolve():
            _warn_of_unread_files(folder)
            user = UserFolder(folder, (*_sections(), HYDRA), _correct_user_file)
        self.hydra = Hydra(BUILT_IN, user)
        name = (config_name or PRIMARY).removesuffix(".yaml")
        # With its suffix, a file such as train.yaml is not taken for the section of that name.
        self.primary = PRIMARY if name == PRIMARY else f"{name}.yaml"
        if search_path is None and self.primary != PRIMARY:
            with as_user_errors():
                search_path = self.hydra.search_path_in(self.primary)
        if search_path:
            self._extend_search_path(user, search_path)
        self.options = self.hydra.options
        group, _, option = name.rpartition("/")
        if self.primary != PRIMARY and option not in (known := self.options(group)):
            others = [other for other in known if other not in (PRIMARY, "_dummy_empty_config_")]
            advice = suggest(option, others) if others else "Name its folder with --config-dir."
            if option in self.options(EXPERIMENT):
                advice = f"For the experiment of that name, write +{EXPERIMENT}={option}."
            raise UserError(f"config_name: there is no {name}.yaml in {config_dir or 'conf'}. {advice}")

    def _extend_search_path(self, user: UserFolder | None, paths: Any) -> None:
        if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
            warn_once(f"{SEARCH_PATH} has no effect, as it is not a list such as [file://DIR,pkg://PACKAGE].")
            return
        with as_user_errors():
            self.hydra = Hydra(BUILT_IN, user, paths)
            if absent := [path for _, path, exists in self.hydra.sources() if not exists]:
                warn_once(f"{SEARCH_PATH}: there is no {listing(absent)}.")

    def listed_groups(self) -> dict[str, Any]:
        """The groups that a user's primary config lists, each with its option. `???` asks the command for one."""
        with as_user_errors():
            return {} if self.primary == PRIMARY else self.hydra.listed_groups(self.primary)

    def is_group(self, key: str) -> bool:
        return "." not in key and bool(self.options(key))

    def check_option(self, group: str, option: object) -> None:
        folder, _, name = f"{group}/{option}".rpartition("/")
        if name not in (known := self.options(folder)):
            _require_plugin(f"{group}/{option}")
            raise UserError(f"there is no {group} called {option}. {suggest(name, known or self.options(group))}")

    def summary(self, group: str, option: str) -> str:
        """The first sentence of the comment that a file begins with."""
        paths = (folder / group / f"{option}.yaml" for folder in (BUILT_IN, self._user_folder))
        text = next((path.read_text("utf-8-sig", "replace") for path in paths if path.is_file()), "")
        comment = takewhile(lambda line: line.startswith("#"), text.splitlines())
        return re.split(r"(?<=\.) ", " ".join(line.lstrip("# ") for line in comment if "@package" not in line))[0]

    def load(self, arguments: Sequence[str], primary: str | None = PRIMARY) -> DictConfig:
        """Merges `primary` and the chosen options' files. The key `hydra` holds Hydra's and its plugins' defaults."""
        with as_user_errors():
            try:
                return self.hydra.load(primary, arguments)
            except MissingConfigException as error:
                _require_plugin(str(error.missing_cfg_file))
                raise


def _sections() -> Iterator[str]:
    """The top-level keys that hold a mapping. Only for those is a folder of the same name not a config group."""
    return (
        name for name, setting in settings_of(Config).items() if is_dataclass(setting.default) or setting.default == {}
    )


def _require_plugin(missing: str) -> None:
    if extra := _EXTRAS.get(missing):
        kind = missing.split("/")[1]
        raise UserError(f"this {kind} needs a plugin. Install it with: pip install 'expframe[{extra}]'")


def _correct_user_file(config: DictConfig) -> None:
    """Makes a file mean what its author intended, in two cases where merging would silently do otherwise."""
    content = OmegaConf.to_container(config)
    assert isinstance(content, dict)
    for name, setting in settings_of(Config).items():
        # A section whose last key has been removed reads as null, which would wipe all that it inherits.
        if is_dataclass(setting.default) and content.get(name, {}) is None:
            del config[name]
    # `steps` takes precedence, so an inherited value would overrule this file's `epochs`.
    if isinstance(train := content.get("train"), dict) and "epochs" in train and "steps" not in train:
        config.train.steps = None


@cache
def _warn_of_unread_files(folder: Path) -> None:
    for file in sorted(folder.rglob("*.y*ml")):
        if file.suffix == ".yml":
            warn(f"{file} is never read, as Hydra reads only .yaml files. Rename it.")
        elif (BUILT_IN / file.relative_to(folder)).is_file():
            warn(
                f"{file} is never read, as expframe's own file of that name shadows it. Give it another name; "
                + (
                    "--config-name then chooses it."
                    if file == folder / f"{PRIMARY}.yaml"
                    else "it can list ours under `defaults`."
                )
            )


@contextmanager
def as_user_errors() -> Iterator[None]:
    """Rewords the errors of Hydra, OmegaConf and the YAML parser."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} is needed. Add {error.full_key}=... to the command.") from error
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise UserError(
            "the config refers to itself, or is nested too deeply. Check its `defaults` lists and its interpolations."
        ) from error
    except (HydraException, yaml.YAMLError, OSError, ValueError) as error:
        reason = str(error).partition("Config search path:")[0].strip()
        raise UserError(f"the config files cannot be composed: {reason}") from error
