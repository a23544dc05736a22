import signal
import time
from contextlib import ExitStack
from typing import Any

from expframe.core.process import StopRequests, handling_signals
from expframe.core.tensorflow import v1
from expframe.hooks.base import Hook

_SECONDS_BETWEEN_LOOKS = 0.2


class Signals(Hook):
    """Turns SIGINT and SIGTERM into a stop after the current step. A second Ctrl-C stops at once."""

    def __init__(self, stops: StopRequests, cleanup: ExitStack) -> None:
        self._stops = stops
        self._cleanup = cleanup
        self._next_look = 0.0
        self._received: int | None = None

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._cleanup.enter_context(handling_signals(self._stops.signals, self._note))

    def after_run(self, run_context: Any, run_values: Any) -> None:
        training, flag = self._training, self._stops.flag
        if flag and training.signal is None and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            if flag.exists():
                training.signal = signal.SIGINT
        if training.signal is not None and not training.steps_under_way:
            run_context.request_stop()

    def _note(self, number: int) -> None:
        if self._received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._training.signal = self._received = number
