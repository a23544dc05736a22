"""Finds the runs in a folder."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from expframe.runs.folder import CONFIG, MANIFEST, TRACEBACK

# A run, one that has lost its manifest, and a job that failed before it had one.
_SIGNS = ({MANIFEST}, {CONFIG, "metrics.jsonl", "checkpoints"}, {TRACEBACK, ".lock"})


def run_folders(root: Path, note: Callable[[str], None]) -> Iterator[Path]:
    """Each run at or below `root`, once. Links are followed last, so that a run goes by its own name."""
    waiting, seen = deque([root]), set[str]()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as listing:
                found = sorted(listing, key=lambda it: it.name, reverse=True)
        except FileNotFoundError:  # A trainer's temporary folder.
            continue
        except OSError as error:
            note(f"{os.path.relpath(folder, root)} cannot be searched: {error.strerror}.")
            continue
        names = {it.name for it in found}
        if any(sign <= names for sign in _SIGNS):
            yield folder
        for it in filter(os.path.isdir, found):
            (waiting.append if it.is_symlink() else waiting.appendleft)(Path(it))
