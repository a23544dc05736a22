"""The YAML files: ours, and those in the user's own config folder."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import takewhile
from pathlib import Path

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from expframe.config.own_files import OwnFiles
from expframe.core.console import warn
from expframe.core.errors import UserError, suggest

EXPERIMENT = "experiment"
HYDRA = "hydra"

_PACKAGE = Path(__file__).parent.parent
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class ConfigFiles:
    """It keeps clear of Hydra's global state, which the host program may be using."""

    def __init__(self, own: str | None = None) -> None:
        """`own` is the user's folder. By default that is `conf`, if there is one."""
        self._own = Path(own or "conf").expanduser().resolve()
        if own and not self._own.is_dir():
            raise UserError(f"config_dir: there is no folder {own}.")
        self.search_path = create_config_search_path(str(BUILT_IN))
        if self._own.is_dir() and self._own != BUILT_IN.resolve():
            self.search_path.prepend("user", f"file://{self._own}", SearchPathQuery(provider="schema"))
            _report_unread(self._own)
        self._loader = ConfigLoaderImpl(self.search_path)
        sources = self._loader.repository.sources
        sources[:] = [OwnFiles(it.provider, it.path) if it.provider == "user" else it for it in sources]

    def options(self, group: str) -> list[str]:
        return self._loader.repository.get_group_options(group)

    def is_group(self, key: str) -> bool:
        return "." not in key and bool(self.options(key))

    def check_option(self, group: str, option: object) -> None:
        folder, _, name = f"{group}/{option}".rpartition("/")
        if name not in (known := self.options(folder)):
            raise UserError(f"there is no {group} called {option}. {suggest(name, known or self.options(group))}")

    def summary(self, group: str, option: str) -> str:
        """The first sentence of the comment that a file begins with."""
        paths = (folder / group / f"{option}.yaml" for folder in (BUILT_IN, self._own))
        text = next((path.read_text("utf-8-sig", "replace") for path in paths if path.is_file()), "")
        comment = takewhile(lambda line: line.startswith("#"), text.splitlines())
        return re.split(r"(?<=\.) ", " ".join(line.lstrip("# ") for line in comment if "@package" not in line))[0]

    def load(self, arguments: Sequence[str], primary: str | None = "config") -> DictConfig:
        """What Hydra merges the files into, with its own settings under `hydra`."""
        with explained(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*_self_")
            return self._loader.load_configuration(primary, list(arguments), RunMode.RUN, from_shell=False)


@cache
def _report_unread(own: Path) -> None:
    for file in sorted(own.rglob("*.y*ml")):
        if file.suffix == ".yml":
            warn(f"{file} is never read, as Hydra reads only .yaml files. Rename it.")
        elif (BUILT_IN / file.relative_to(own)).is_file():
            warn(
                f"{file} is never read, as expframe's own file of that name shadows it. Give it another name; "
                "it can list ours under `defaults`."
            )


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} is needed. Add {error.full_key}=... to the command.") from error
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    except (HydraException, yaml.YAMLError, OSError, ValueError) as error:
        reason = str(error).partition("Config search path:")[0].strip()
        raise UserError(f"the config files cannot be composed: {reason}") from error
