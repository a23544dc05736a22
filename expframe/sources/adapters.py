"""Reads a matrix out of a checkpoint together with what LoRA has learned for it."""

from collections.abc import Callable, Container

import numpy as np

from expframe.config.model import ADAPTER_SUFFIXES


def has_adapter(name: str, stored: Container[str]) -> bool:
    """Whether the names in a checkpoint include those of an adapter of this variable."""
    return all(name + suffix in stored for suffix in ADAPTER_SUFFIXES)


def read_merged(read: Callable[[str], np.ndarray], name: str) -> np.ndarray:
    """W + scale * A @ B, for a variable that has an adapter. `read` gives a stored tensor by its name."""
    base, (a, b, scale) = read(name), (read(name + suffix) for suffix in ADAPTER_SUFFIXES)
    merged = (a @ (scale * b)).reshape(base.shape)
    merged += base
    return merged
