"""What users read while a command works: messages on standard output, warnings and progress on standard error."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Protocol, TextIO, cast

from expframe.core.redaction import redact

_SECONDS_BETWEEN_LINES = 10.0
_SECONDS_BETWEEN_UPDATES = 1.0
_BAR_WIDTH = 20
_CLOSED_PIPE_ERRORS = (errno.EPIPE, errno.EINVAL) if os.name == "nt" else (errno.EPIPE,)


class ProgressCallback(Protocol):
    """The callback that `progress` yields. `done` is the amount so far, in the unit of its `total`."""

    def __call__(self, done: float, note: str = "") -> None: ...


def say(message: str) -> None:
    print(redact(message), flush=True)


def tell(message: str) -> None:
    """For commands whose standard output is their result, which a program may be reading."""
    print(redact(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    tell(f"warning: {message}")


warn_once = cache(warn)
"""For what is met again and again, as by each job of a sweep."""


def discard(stream: TextIO) -> None:
    """Sends a stream that cannot be written to nowhere. Python would otherwise fail again when it flushes on exit."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def surviving_lost_console(on_closed_pipe: Callable[[], None]) -> Iterator[None]:
    """Within the block nobody's print fails because its pipe has closed, or its terminal has hung up."""
    stdout, stderr = (stream and cast(TextIO, _Console(stream, on_closed_pipe)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


@dataclass(frozen=True, eq=False)
class _Console:
    """Stands in for a standard stream, and discards what is written once nothing reads it."""

    _stream: TextIO
    _on_closed_pipe: Callable[[], None]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._noting_loss():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._noting_loss():
            self._stream.flush()

    @contextmanager
    def _noting_loss(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (*_CLOSED_PIPE_ERRORS, errno.EIO):
                raise
            discard(self._stream)
            # A terminal that hangs up sends SIGHUP itself, unless the job was meant to outlive it.
            if error.errno in _CLOSED_PIPE_ERRORS:
                self._on_closed_pipe()


def format_bytes(size: int) -> str:
    """A number of bytes, in the unit that suits it."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} bytes"


def progress(title: str, total: float | None) -> AbstractContextManager[ProgressCallback]:
    """Shows a progress bar on a terminal or in a notebook. Elsewhere it prints a line every few seconds."""
    title = redact(title)
    if _is_notebook():
        return _progress_in_notebook(title, total)
    return _progress_bar(title, total) if sys.stderr.isatty() else _progress_lines(title, total)


@cache
def _is_notebook() -> bool:
    from rich.console import Console

    return Console().is_jupyter


@contextmanager
def _progress_in_notebook(title: str, total: float | None) -> Iterator[ProgressCallback]:
    """One line that is rewritten, and emptied at the end. Unlike rich's bar, it needs no widgets."""
    line, is_shown = import_module("IPython.display").DisplayHandle(), False

    def show(done: float, text: str) -> None:
        nonlocal is_shown
        filled = int(_BAR_WIDTH * done / total) if total else 0
        bar = f"{'█' * filled:░<{_BAR_WIDTH}} " if total else ""
        (line.update if is_shown else line.display)({"text/plain": f"{title}: {bar}{text}"}, raw=True)
        is_shown = True

    try:
        yield _every(_SECONDS_BETWEEN_UPDATES, total, show)
    finally:
        if is_shown:
            line.update({"text/plain": ""}, raw=True)


@contextmanager
def _progress_bar(title: str, total: float | None) -> Iterator[ProgressCallback]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=_BAR_WIDTH),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda done, note="": bar.update(task, completed=done, note=note)


@contextmanager
def _progress_lines(title: str, total: float | None) -> Iterator[ProgressCallback]:
    yield _every(_SECONDS_BETWEEN_LINES, total, lambda done, text: tell(f"{title}: {text}"))


def _every(seconds: float, total: float | None, show: Callable[[float, str], None]) -> ProgressCallback:
    """Passes on the amount, and the same in words, at most this often. Quick work is therefore silent."""
    last = time.monotonic()

    def report(done: float, note: str = "") -> None:
        nonlocal last
        if time.monotonic() - last >= seconds:
            last = time.monotonic()
            amount = f"{done / total:.0%}" if total else f"{done:,.0f}"
            show(done, f"{amount}  {note}".rstrip())

    return report


def format_shape(shape: Sequence[int]) -> str:
    return " x ".join(f"{size:,}" for size in shape) or "a scalar"


def format_metrics(metrics: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in metrics.items())
