"""The exceptions that reach users, and help in wording them."""

import errno
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeVar

_MOST_LISTED = 20

T = TypeVar("T")


class UserError(Exception):
    """A mistake in a command, a config or an input file. The message names the cause and the way out."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after it saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


@contextmanager
def full_disk_explained(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            raise
        raise UserError(
            f"{error.filename or f'{place}, or the cache,'} cannot be written: {error.strerror}. What was saved before "
            "is intact. Make room, and run the same command."
        ) from error


def listing(names: Iterable[object]) -> str:
    """Names joined by commas, cut short when there are many."""
    shown = [str(name) for name in names]
    more = f" and {len(shown) - _MOST_LISTED:,} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(shown[:_MOST_LISTED]) + more if shown else "none"


def suggest(name: str, candidates: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the candidate nearest to `name`, or else all of them."""
    known = list(candidates)
    by_lower = {candidate.lower(): candidate for candidate in known}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {prefix}{by_lower[close[0]]}?"
    return f"The choices are: {listing(known)}."


def choose(choices: Mapping[str, T], name: str, key: str) -> T:
    """The entry of a registry that the setting `key` names."""
    if name in choices:
        return choices[name]
    offer = suggest(name, choices)
    raise UserError(f"{key} must be {' or '.join(choices)}, not {name!r}." + (f" {offer}" if "?" in offer else ""))
