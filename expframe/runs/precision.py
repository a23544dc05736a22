"""Resolves `train.precision` to the type that a run's products are computed in."""

from expframe.config.schema import Config
from expframe.config.tree import lookup
from expframe.core import warn_once
from expframe.core.devices import has_bfloat16
from expframe.runs.folder import RunFolder


def precision_of(config: Config, trained: RunFolder | None) -> str:
    """`trained` is the run that is continued or used, and None for a new one."""
    precision = settled_precision(config, trained) or ("bfloat16" if has_bfloat16() else "float32")
    if precision == "bfloat16" and not has_bfloat16():
        warn_once(
            "bfloat16 is slower here than float32: this device has no instructions for it, or oneDNN is off. "
            "A new run, and any use of a trained one, can set train.precision=float32."
        )
    return precision


def settled_precision(config: Config, trained: RunFolder | None) -> str | None:
    """None if the device is to decide. What `auto` chose on a run's first start holds wherever the run is moved."""
    if config.train.precision != "auto":
        return config.train.precision
    if trained and lookup(trained.config(), "train.precision") == "auto":
        return next((start.get("precision") for start in reversed(trained.manifest().starts)), None)
    return None
