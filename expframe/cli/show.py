"""What `--cfg`, `--info`, `--hydra-help` and `--version` print, in place of running a job."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib.metadata import PackageNotFoundError, version
from typing import Any, cast

from omegaconf import OmegaConf

from expframe.config.files import HYDRA, as_user_errors
from expframe.config.hydra_adapter import installed_plugins
from expframe.config.hydra_settings import HydraSettings
from expframe.config.overrides import is_sweep
from expframe.config.stored import to_yaml
from expframe.config.tree import Tree, map_texts
from expframe.core import UserError, suggest
from expframe.core.redaction import redact
from expframe.runs import resolve
from expframe.sweep.status import sweep_folder

_HYDRA_HELP = """\
expframe composes its config with Hydra, and takes Hydra's flags.

flags:
  -m, --multirun              run each combination of the listed values
  -r, --run                   run one job, even if a file says `hydra.mode: MULTIRUN`
  -c, --cfg job|hydra|all     show the config, and run nothing
      --resolve               with --cfg: resolve Hydra's interpolations too; the job's always are
  -p, --package KEY           with --cfg: show only this part
  -i, --info [TOPIC]          show all, config, defaults, defaults-tree, plugins or searchpath
  -cn, --config-name NAME     your primary config
  -cd, --config-dir DIR       your YAML files, if they are not in ./conf; -cp and --config-path say the same
      --version

Hydra's settings that have an effect, typed or in a file's `hydra:` block:
  hydra.mode                  RUN or MULTIRUN
  hydra.launcher.*            where and how a sweep's jobs run
  hydra.sweeper.*             which jobs it has; hydra.sweeper.params lists values for keys
  hydra.job.env_set, env_copy environment variables for the command and its jobs
  hydra.searchpath            more folders of YAML files

config groups:
{groups}"""


def versions() -> str:
    def of(package: str) -> str:
        try:
            return version(package)
        except PackageNotFoundError:
            return "(not installed)"

    return f"expframe {of('expframe')}, Hydra {of('hydra-core')}"


def hydra_help(settings: HydraSettings) -> str:
    files = settings.files
    groups = [*(group for group in files.hydra.groups() if group != HYDRA), "hydra/launcher", "hydra/sweeper"]
    lines = (f"  {group}: {', '.join(options)}" for group in groups if (options := files.options(group)))
    return _HYDRA_HELP.format(groups="\n".join(lines))


def config_text(settings: HydraSettings, part: str, package: str | None = None, resolved: bool = False) -> str:
    """`part` is job, hydra or all."""
    tree = {} if part == "job" else {HYDRA: _hydra_tree(settings, resolved)}
    if part != "hydra":
        if argument := next(filter(is_sweep, settings.arguments), None):
            raise UserError(f"{argument} names several values, and only one job's config can be shown. Give it one.")
        with redirect_stdout(sys.stderr):  # Standard output is then YAML alone.
            tree |= resolve(settings.arguments, settings.began).stored
    if package in (None, "_global_"):
        return to_yaml(tree)
    node: Any = tree
    for name in str(package).split("."):
        if not isinstance(node, dict) or name not in node:
            advice = suggest(name, map(str, node)) if isinstance(node, dict) else ""
            raise UserError(f"--package: there is no {package} in what --cfg {part} shows. {advice}".rstrip())
        node = node[name]
    text = to_yaml(node)
    return f"# @package {package}\n{text}" if isinstance(node, dict | list) else text.removesuffix("...\n")


def info_text(settings: HydraSettings, topic: str) -> str:
    hydra = settings.files.hydra

    def defaults() -> tuple[list[list[str]], list[str]]:
        with as_user_errors():
            return hydra.defaults(settings.files.primary, settings.load_arguments)

    def config() -> list[str]:
        try:
            return config_text(settings, "job").splitlines()
        except UserError as error:  # The other sections may be what shows the cause.
            return [f"It cannot be shown: {error}"]

    sections: dict[str, tuple[str, Callable[[], Sequence[str]]]] = {
        "plugins": ("Installed Hydra plugins", installed_plugins),
        "searchpath": ("Config search path", lambda: _table(["Provider", "Search path"], hydra.sources())),
        "defaults-tree": ("Defaults tree", lambda: defaults()[1]),
        "defaults": ("Defaults list", lambda: _table(["Config path", "Package", "_self_", "Parent"], defaults()[0])),
        "config": ("Config", config),
    }
    topics = {"all": list(sections), "config": list(sections)[1:]}.get(topic, [topic])
    texts = ["\n".join([title, "*" * len(title), *lines()]) for title, lines in map(sections.__getitem__, topics)]
    return redact("\n\n".join([versions(), *texts] if topic == "all" else texts))


def _hydra_tree(settings: HydraSettings, resolved: bool) -> Tree:
    """Only the settings that have an effect."""
    config = settings.config()
    if resolved:
        place = settings.place()
        settings.resolve_plugins(config, sweep_folder(place), place.name)
    hydra = cast(Tree, OmegaConf.to_container(config[HYDRA], enum_to_str=True))
    tree = {
        "mode": "MULTIRUN" if settings.is_sweep else "RUN",
        "launcher": hydra["launcher"],
        "sweeper": hydra["sweeper"] | {"params": settings.params or None},
        "job": {"config_name": settings.files.primary.removesuffix(".yaml"), "env_set": settings.variables},
        "runtime": {key: hydra["runtime"][key] for key in ("version", "config_sources", "choices")},
    }
    return map_texts(tree, redact)


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    """Cells beyond the header's columns are left out."""
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(len(header))]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
