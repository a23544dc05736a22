"""What every source of first values has in common."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from expframe.data.vocabulary import Vocabulary

# Random first values are drawn block by block, so changing this changes them.
_VALUES_IN_A_BLOCK = 1 << 22

Blocks = Iterator[np.ndarray]
"""A variable's value as consecutive runs of rows, each small enough to hold in memory beside it."""


@dataclass(frozen=True)
class VariableSpec:
    component: str
    local_name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    vocabulary: Vocabulary | None = None
    """What its rows stand for, if they stand for tokens."""
    is_table: bool = False
    trainable: bool = True

    @property
    def name(self) -> str:
        return f"{self.component}/{self.local_name}"

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def row_ranges(self) -> Iterator[range]:
        """The rows of each block."""
        rows = max(1, _VALUES_IN_A_BLOCK // max(1, math.prod(self.shape[1:])))
        return (range(start, min(start + rows, self.shape[0])) for start in range(0, self.shape[0], rows))

    def random(self, seed: int) -> np.random.Generator:
        """A stream that depends on the seed and this variable's name, and on nothing else in the model."""
        return np.random.default_rng([seed, int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:8], "big")])


@dataclass(frozen=True)
class WeightAssignment:
    """A source's checked offer to one component."""

    values: Mapping[str, Callable[[], Blocks]]
    """By variable name."""
    record: dict[str, Any]
    """For run.json. Its `summary` is shown to the user."""
    lacking: Mapping[str, str] = field(default_factory=dict)
    """The error for each variable that it should have filled, to be raised unless another source does."""


class WeightSource(Protocol):
    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        """The shape of what it has for the table of this name."""

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        """Checks itself against a component's variables."""
