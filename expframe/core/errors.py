"""The exceptions that reach users, and help in wording them."""

import errno
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeVar

from expframe.core.redaction import redact

_MOST_LISTED = 20

T = TypeVar("T")

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class UserError(Exception):
    """A mistake in a command, a config or an input file. The message says what is wrong and how to fix it."""

    exit_status = 2

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact(arg) if isinstance(arg, str) else arg for arg in args))

    def _render_traceback_(self) -> list[str]:
        """What IPython and Jupyter show. The message names the cause, and our stack would only bury it."""
        return [f"UserError: {self}"]


class Interrupted(KeyboardInterrupt):
    """A signal stopped the command. If it was training, it saved a checkpoint first."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number

    def _render_traceback_(self) -> list[str]:
        """What IPython and Jupyter show in place of a traceback."""
        return ["Interrupted. The run is saved, and the same call continues it."]


@contextmanager
def naming_key(key: str, caught: type[Exception] = UserError, raised: type[Exception] = UserError) -> Iterator[None]:
    """Puts the config key that is at fault before the message of an error from the block."""
    try:
        yield
    except caught as error:
        raise raised(f"{key}: {error}" if key else str(error)) from error


@contextmanager
def explaining_unreadable(location: object = None) -> Iterator[None]:
    """Turns a failure to read an input into a `UserError`, which names `location`, or else the file that failed."""
    try:
        yield
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        raise UserError(f"{location or error.filename or 'the input'} cannot be read: {reason}.") from error


@contextmanager
def explaining_full_disk(place: object) -> Iterator[None]:
    """Turns a write to a full or read-only disk into a `UserError`, which names `place` if the OS names no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        raise UserError(
            f"{error.filename or place} cannot be written: {error.strerror}. What was saved before is intact. "
            "Make room, and run the same command."
        ) from error


def listing(names: Iterable[object], most: int = _MOST_LISTED) -> str:
    """Names joined by commas, cut short when there are many."""
    shown = [str(name) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more if shown else "none"


def suggest(name: str, candidates: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the candidate closest to `name`, or else lists them all."""
    known = list(candidates)
    return _did_you_mean(name, known, prefix) or f"The choices are: {listing(known)}."


def wrong_value(key: str, expected: str, value: object, choices: Iterable[str]) -> UserError:
    """The error for a setting whose value is not what `expected` describes. It offers a choice that is close."""
    return UserError(f"{key} must be {expected}, not {value!r}. {_did_you_mean(str(value), choices)}".rstrip())


def choose(choices: Mapping[str, T], name: str, key: str) -> T:
    """Looks `name` up in a registry. `key` is the setting that gave the name, for the error message."""
    if name not in choices:
        raise wrong_value(key, " or ".join(choices), name, choices)
    return choices[name]


def _did_you_mean(name: str, candidates: Iterable[str], prefix: str = "") -> str:
    by_lower = {candidate.lower(): candidate for candidate in candidates}
    close = get_close_matches(name.lower(), by_lower, n=1)
    return f"Did you mean {prefix}{by_lower[close[0]]}?" if close else ""


def shell_word(override: str) -> str:
    """An override as it is typed in a shell. Double quotes are easier to read around Hydra's single ones."""
    if os.name == "nt":
        return _windows_word(override)
    suits_double_quotes = re.search(r"['\[]", override) and not re.search(r'["$`\\!]', override)
    return f'"{override}"' if suits_double_quotes else shlex.quote(override)


def _windows_word(override: str) -> str:
    """cmd knows only double quotes, which PowerShell and Git Bash take too."""
    if re.fullmatch(r"[\w+=:./-]+", override, re.ASCII):
        return override
    # Windows programs read backslashes as escapes only where they come before a quote.
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", override).replace('"', r"\"")
    return f'"{escaped}"'
