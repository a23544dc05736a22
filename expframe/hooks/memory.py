"""Keeps the memory of a long training from creeping up."""

import time
from typing import Any

from expframe.core import v1
from expframe.core.memory import release_free_memory

# The next step has to fetch its pages again, which takes some hundredths of a second.
_SECONDS_BETWEEN_RELEASES = 3.0


class MemoryHook(v1.train.SessionRunHook):
    """Gives freed memory back to the system every few seconds."""

    def __init__(self) -> None:
        self._last_release = time.monotonic()

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if time.monotonic() - self._last_release >= _SECONDS_BETWEEN_RELEASES:
            release_free_memory()
            self._last_release = time.monotonic()
