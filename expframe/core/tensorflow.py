"""Imports and sets up TensorFlow for all packages.

It does so on first use, because that takes seconds. A config can then be checked against the components' classes, or
shown, without the wait.
"""

import gc
import logging
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeAlias, cast

from expframe.core.context import setting
from expframe.core.process import postponing_interrupts

Tensor: TypeAlias = Any

ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
# Without it, the first session of a process decides how many threads share an op in all later ones.
_THREADS_BY_SESSION = "TF_OVERRIDE_GLOBAL_THREADPOOL"
_MAY_FREEZE = ContextVar("may_freeze", default=False)


class _LazyModule:
    """Stands in for a module, and imports it when an attribute is first read."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Introspection must not trigger the import.
            raise AttributeError(name)
        return getattr(self._load(), name)


@cache
def _tensorflow() -> Any:
    with importing_tensorflow(), _postponing_keras():
        import tensorflow

    return tensorflow


tf: Any = _LazyModule(_tensorflow)
v1: Any = _LazyModule(lambda: _tensorflow().compat.v1)


# Native code prints these before any log level applies.
_BANNER = re.compile(rb"WARNING: All log messages before absl|[IWE]0000 00:00:")


def onednn_setting() -> str | None:
    """The value of the variable that TensorFlow was imported with, or will be."""
    # TensorFlow leaves oneDNN off on some processors where it makes matrix products twice as fast.
    is_ours_to_choose = "tensorflow" not in sys.modules and platform.machine().lower() in ("x86_64", "amd64")
    return os.environ.get(ONEDNN, "1" if is_ours_to_choose else None)


def sessions_have_own_threads() -> bool:
    """False if another program imported TensorFlow first, as its threads may then exist already."""
    return os.environ.get(_THREADS_BY_SESSION, "" if "tensorflow" in sys.modules else "1").lower() in ("1", "true")


def _withdraw_unused_default(default: str) -> None:
    """Until TensorFlow is loaded, a variable that is set must be the user's choice: a mode may have another default."""
    if "tensorflow" not in sys.modules and os.environ.get(ONEDNN) == default:
        del os.environ[ONEDNN]


def freezing_on_import(may_freeze: bool) -> AbstractContextManager[None]:
    """Hides what exists once TensorFlow is imported from the garbage collector, which saves nearly a second.

    Only for a process of our own: the cycles that another program had made by then would never be freed.
    """
    return setting(_MAY_FREEZE, may_freeze)


@contextmanager
def importing_tensorflow() -> Iterator[None]:
    """Wraps any import that may load TensorFlow: sets its environment first, and filters its start-up banner."""
    if "tensorflow" in sys.modules:
        yield
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault(_THREADS_BY_SESSION, "1")
    # TensorFlow cannot be imported a second time, so half an import would spoil a notebook's kernel.
    with postponing_interrupts(), tempfile.TemporaryFile() as captured, ExitStack() as restore:
        if ONEDNN not in os.environ and (default := onednn_setting()):
            os.environ[ONEDNN] = default
            restore.callback(_withdraw_unused_default, default)
        # The import creates a million objects and no garbage, yet the collector would take a seventh of its time.
        if gc.isenabled():
            gc.disable()
            restore.callback(gc.enable)
        original = os.dup(2)
        os.dup2(captured.fileno(), 2)
        try:
            yield
        finally:
            if _MAY_FREEZE.get() and "tensorflow" in sys.modules:
                gc.freeze()
            os.dup2(original, 2)
            os.close(original)
            captured.seek(0)
            os.write(2, b"".join(line for line in captured if not _BANNER.match(line)))


@contextmanager
def _postponing_keras() -> Iterator[None]:
    """Leaves Keras to be imported when it is first used. With SciPy and pandas, it is a third of TensorFlow's import.

    TensorFlow imports this module if it can, for the optimizers that Keras 2 registered for loading SavedModels.
    """
    name, modules = "keras.src.optimizers", cast(dict[str, Any], sys.modules)
    modules.setdefault(name, None)  # Importing it then fails at once.
    try:
        yield
    finally:
        if modules[name] is None:
            del modules[name]


@contextmanager
def hiding_tensorflow_info() -> Iterator[None]:
    """In an interactive session, such as a notebook, TensorFlow would report each stage of opening a session."""

    def is_shown(record: logging.LogRecord) -> bool:
        return record.levelno != logging.INFO

    tf.get_logger().addFilter(is_shown)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(is_shown)


def with_assertion(values: Tensor, condition: Tensor, message: str) -> Tensor:
    """The values, behind a check that all of `condition` holds. A failure is reported as bad data."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[tf.constant(message)])]):
        return tf.identity(values)


def assert_ids_in_table(ids: Tensor, rows: int, table: str = "a table") -> Tensor:
    """An op that fails unless each id is a row of the table. On a GPU a gather gives zeros for others, and no error."""
    ids = tf.cast(ids, tf.int64)
    lowest, highest = tf.reduce_min(ids), tf.reduce_max(ids)
    template = f"id {{}} is not in {table} of {rows:,} rows, whose ids are 0 to {rows - 1}"
    message = tf.strings.format(template, tf.where(lowest < 0, lowest, highest))
    return tf.raw_ops.Assert(condition=(lowest >= 0) & (highest < rows), data=[message])
