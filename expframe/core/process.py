"""This process: the signals that ask it to stop, the cores that it may use, and how it starts another Python."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

# Windows has neither signal.
_HANG_UP = (signal.SIGHUP,) if hasattr(signal, "SIGHUP") else ()
CLOSED_PIPE: int = getattr(signal, "SIGPIPE", 13)


@dataclass(frozen=True)
class StopRequests:
    """The events on which training saves a checkpoint and stops."""

    signals: tuple[int, ...] = (signal.SIGINT, signal.SIGTERM, *_HANG_UP)
    stop_file: Path | None = None
    """A file whose appearance counts as SIGINT. It reaches jobs on other machines, which a signal does not."""


@contextmanager
def handling_signals(signals: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """Installs a signal handler for the block. Outside the main thread it does nothing, as Python forbids it."""
    with ExitStack() as stack:
        for number in signals if threading.current_thread() is threading.main_thread() else ():
            if number in _HANG_UP and signal.getsignal(number) is signal.SIG_IGN:
                continue  # Under nohup.
            previous = signal.signal(number, lambda number, frame: handler(number))
            stack.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)
        yield


@contextmanager
def postponing_interrupts() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends, for work that an interactive session could not take up again."""
    received: list[int] = []
    with handling_signals([signal.SIGINT], received.append):
        yield
    if received:
        signal.raise_signal(signal.SIGINT)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def python_command(*arguments: str) -> list[str]:
    """Runs this interpreter, which writes bytecode only if this process does."""
    return [sys.executable, *(["-B"] if sys.dont_write_bytecode else []), *arguments]
