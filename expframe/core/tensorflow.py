"""The one place that imports TensorFlow.

It does so on first use, because that takes seconds. A config can then be checked against the components' classes, or
shown, without the wait.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from expframe.core.tensorflow_import import importing_tensorflow

__all__ = ["Tensor", "tf", "v1"]

Tensor: TypeAlias = Any


class _OnFirstUse:
    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that look through a module's names must not set off the import.
            raise AttributeError(name)
        return getattr(self._load(), name)


@cache
def _tensorflow() -> Any:
    with importing_tensorflow():
        import tensorflow

    return tensorflow


tf: Any = _OnFirstUse(_tensorflow)
v1: Any = _OnFirstUse(lambda: _tensorflow().compat.v1)
