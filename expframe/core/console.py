"""What users read while a command works: messages on standard output, warnings and progress on standard error."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

_SECONDS_BETWEEN_LINES = 10.0


class ProgressCallback(Protocol):
    """The callback that `progress` yields. `done` is the amount so far, in the unit of its `total`."""

    def __call__(self, done: float, note: str = "") -> None: ...


def say(message: str) -> None:
    print(message, flush=True)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)


def format_bytes(size: int) -> str:
    """A number of bytes, in the unit that suits it."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} bytes"


def progress(title: str, total: float | None) -> AbstractContextManager[ProgressCallback]:
    """Shows a progress bar on a terminal. Elsewhere it prints a line every few seconds, so quick work is silent."""
    return _progress_bar(title, total) if sys.stderr.isatty() else _progress_lines(title, total)


@contextmanager
def _progress_bar(title: str, total: float | None) -> Iterator[ProgressCallback]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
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
    last = time.monotonic()

    def report(done: float, note: str = "") -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            amount = f"{done / total:.0%}" if total else f"{done:,.0f}"
            print(f"{title}: {amount}  {note}".rstrip(), file=sys.stderr, flush=True)

    yield report


def format_shape(shape: Sequence[int]) -> str:
    return " x ".join(f"{size:,}" for size in shape) or "a scalar"


def format_metrics(metrics: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in metrics.items())
