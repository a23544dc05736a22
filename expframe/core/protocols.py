"""What users' readers and metrics look like. Any class of this shape can be named by `_target_`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Split:
    """What a reader is asked for."""

    name: str
    """`train`, `dev`, `test`, or `input` in prediction."""
    files: Mapping[str, str]
    """The entries of `data.<name>`: `path`, or a file for each field."""
    columns: Mapping[str, str | int]
    """The fields to yield, each with its `column` setting, or its own name without one."""
    kinds: Mapping[str, str]
    """The `kind` of each of those fields."""
    encoding: str


class Reader(Protocol):
    def read(self, split: Split) -> Iterable[Mapping[str, Any]]:
        """Yields one mapping of field to value for each example, in the same order every time."""


class Metric(Protocol):
    """Scores a whole split. Higher is better, unless the class sets `higher_is_better = False`."""

    def __call__(self, predictions: Sequence[Any], references: Sequence[Any]) -> float: ...
