import signal
import threading
from contextlib import ExitStack
from typing import Any

from expframe.core.tensorflow import v1
from expframe.hooks.base import Hook


class Signals(Hook):
    """Turns SIGINT and SIGTERM into a stop after the current step. A second Ctrl-C stops at once."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, self._note)
                self._cleanup.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._training.signal is not None:
            run_context.request_stop()

    def _note(self, number: int, frame: Any) -> None:
        if self._training.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._training.signal = number
