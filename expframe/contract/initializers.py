"""Initial weights for variables that have no pretrained source. They are made in NumPy and never enter the graph."""

import math
from collections.abc import Callable

import numpy as np

Initializer = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
"""(seeded generator, shape) -> values. Draw from that generator only, so that a run can be repeated."""


def zeros(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return np.zeros(shape, np.float32)


def ones(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return np.ones(shape, np.float32)


def glorot(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Glorot (Xavier) uniform, which keeps the variance through a kernel of shape [..., inputs, outputs]."""
    limit = math.sqrt(6 / max(1, math.prod(shape[:-2]) * sum(shape[-2:])))
    return random.uniform(-limit, limit, shape)


def normal(deviation: float) -> Initializer:
    return lambda random, shape: deviation * random.standard_normal(shape, np.float32)
