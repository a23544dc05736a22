"""The flags of the command line, which are Hydra's. Those that stand for a key become overrides."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from expframe.config.hydra_settings import SINGLE_RUN
from expframe.config.overrides import assignment
from expframe.core import UserError, suggest

INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")

_UNAVAILABLE = {
    ("--shell-completion", "-sc"): (
        "Hydra completes only the keys that YAML files spell out, and most of expframe's come from classes. "
        "--cfg job lists them all, and --hydra-help the config groups."
    ),
    ("--experimental-rerun",): (
        "a run keeps its config as YAML, and not as a pickle. run_dir=RUN continues it, and "
        "mode=reproduce run_dir=RUN trains it again."
    ),
}


@dataclass(frozen=True)
class Flags:
    """A parsed command line."""

    overrides: list[str]
    help: bool
    hydra_help: bool
    version: bool
    multirun: bool
    cfg: str | None
    resolve: bool
    package: str | None
    info: str | None


class _Parser(argparse.ArgumentParser):
    """Raises a `UserError` where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. Settings are written key=value; see --help.")


def parse_flags(arguments: Sequence[str]) -> Flags:
    for flag in (argument.partition("=")[0] for argument in arguments):
        if reason := next((reason for names, reason in _UNAVAILABLE.items() if flag in names), None):
            raise UserError(f"{flag} is not available: {reason}")
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    for names in ("-h", "--help"), ("--hydra-help",), ("--version",), ("-m", "--multirun"), ("-r", "--run"):
        parser.add_argument(*names, action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-p", "--package")
    parser.add_argument("-i", "--info", nargs="?", const="all")
    parser.add_argument("-cn", "--config-name")
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-cp", "--config-path")
    given = vars(parser.parse_intermixed_args(_with_info_topic(arguments)))
    run, name, folder, path = (given.pop(key) for key in ("run", "config_name", "config_dir", "config_path"))
    if folder and path and folder != path:
        raise UserError(
            "--config-path and --config-dir both name the folder of your files, as expframe's own are always read. "
            "Keep one, and name further folders with hydra.searchpath=[DIR]."
        )
    keys = {"config_dir": folder or path, "config_name": name}
    given["overrides"] += [assignment(key, value) for key, value in keys.items() if value] + (
        [SINGLE_RUN] if run else []
    )
    _check(flags := Flags(**given), run)
    return flags


def _with_info_topic(arguments: Sequence[str]) -> list[str]:
    """Keeps a bare `--info` from taking the override after it for its topic."""
    pairs = zip(arguments, [*arguments[1:], ""], strict=False)
    return ["--info=all" if this in ("-i", "--info") and "=" in following else this for this, following in pairs]


def _check(flags: Flags, run: bool) -> None:
    if flags.info not in (None, *INFO_TOPICS):
        raise UserError(f"--info has no topic {flags.info}. {suggest(str(flags.info), INFO_TOPICS)}")
    if run and flags.multirun:
        raise UserError("--run asks for one job, and -m for a sweep. Leave one out.")
    if flags.cfg and flags.info:
        raise UserError("--cfg and --info each show something else. Leave one out.")
    for flag, is_given in ("--resolve", flags.resolve), ("--package", flags.package):
        if is_given and not (flags.cfg or flags.help):
            raise UserError(
                f"{flag} goes with --cfg, as in: --cfg job {flag}" + (" model" if flag == "--package" else "")
            )
