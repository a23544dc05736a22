"""Reads the arguments, runs what they ask for, and turns its outcome into an exit status."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from omegaconf import OmegaConf

from expframe.cli.help import help_text
from expframe.config.overrides import assignment
from expframe.core.console import warn
from expframe.core.errors import UserError
from expframe.modes import execute
from expframe.runs.job import resolve
from expframe.sweep import sweep

_FAILED = 1
_USER_ERROR = 2
_SIGNALLED = 128


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. Settings are written key=value; see --help.")


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return _USER_ERROR
    except KeyboardInterrupt as interrupt:
        return _SIGNALLED + getattr(interrupt, "signal_number", signal.SIGINT)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain once more when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except OSError as error:
        if error.filename is None:
            raise
        print(f"error: {error.filename}: {error.strerror}.", file=sys.stderr)
        return _USER_ERROR


def _run(arguments: Sequence[str]) -> int:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("-cd", "--config-dir")
    options = parser.parse_intermixed_args(arguments)
    overrides = [*options.overrides, *([assignment("config_dir", options.config_dir)] if options.config_dir else [])]
    if options.help or not arguments:
        print(help_text(overrides))
    elif options.cfg:
        print(OmegaConf.to_yaml(resolve(overrides).stored), end="")
    elif options.multirun:
        return 0 if sweep(overrides) else _FAILED
    else:
        job = resolve(overrides)
        for key in (override.key for override in job.overrides if override.is_hydras):
            warn(f"{key} has no effect without -m.")
        execute(job)
    return 0
