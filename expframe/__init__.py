"""Train models that start from something pretrained, and never lose what they learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from expframe.core.errors import UserError

if TYPE_CHECKING:
    from expframe import vectors
    from expframe.api import Run, load, train

__all__ = ["Run", "UserError", "load", "train", "vectors"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import expframe` stays instant.
    if name == "vectors":
        return import_module("expframe.vectors")
    if name in __all__:
        return getattr(import_module("expframe.api"), name)
    raise AttributeError(f"module 'expframe' has no attribute {name!r}")
