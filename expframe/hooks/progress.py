import time
from contextlib import ExitStack
from typing import Any

from expframe.core.console import progress
from expframe.core.tensorflow import v1
from expframe.hooks.base import Hook

_SMOOTHING = 0.95


class Progress(Hook):
    """Shows the step, the recent loss and the speed."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._display = cleanup.enter_context(ExitStack())
        self._loss = self._seconds = self._weight = 0.0

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._report = self._display.enter_context(progress("Training", self._training.last_step))
        self._report(self.step)
        self._time = time.monotonic()

    def after_run(self, run_context: Any, run_values: Any) -> None:
        before, self._time = self._time, time.monotonic()
        self._loss = _SMOOTHING * self._loss + self.loss
        self._seconds = _SMOOTHING * self._seconds + self._time - before
        self._weight = _SMOOTHING * self._weight + 1
        loss, speed = self._loss / self._weight, self._weight / max(self._seconds, 1e-9)
        self._report(
            self.step, f"step {self.step:,}/{self._training.last_step:,}  loss {loss:.3f}  {speed:.1f} steps/s"
        )

    def end(self, session: v1.Session) -> None:
        self._display.close()
