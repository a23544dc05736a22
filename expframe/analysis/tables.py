"""The form that an analysis takes: small tables of plain values, which a run can store and any output can show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from expframe.data.fields import format_value

Cell = int | float | str | None

EXAMPLES = 10
"""How many examples a table lists."""
NONE = "(none)"
_LONGEST_TEXT = 300


@dataclass(frozen=True)
class Table:
    """Counts are ints and scores floats. Whatever comes from the data is text, even a class that is a number."""

    title: str
    kind: Literal["scores", "confusion", "examples"]
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""

    def __post_init__(self) -> None:
        if not self.header or any(len(row) != len(self.header) for row in self.rows):
            raise ValueError("each row needs a cell for each column.")


@dataclass(frozen=True)
class Analysis:
    """Where the weights of one step go wrong on one split. The names of the fields are the keys of the stored file."""

    split: str
    step: int
    examples: int
    """How many were analysed."""
    total: int
    """How many the split has."""
    tables: list[Table]
    thresholds: dict[str, float] = field(default_factory=dict)
    """By multi-label head: the probability from which it predicts a label."""


def example_table(title: str, note: str, columns: Mapping[str, Sequence[Cell]]) -> Table:
    return Table(title, "examples", list(columns), [list(row) for row in zip(*columns.values(), strict=True)], note)


def as_line(value: Any) -> str:
    """An input, an answer or a prediction as a short line."""
    if isinstance(value, frozenset):
        value = format_value(value).replace(",", ", ") or NONE
    text = f"{value:.6g}" if isinstance(value, float) else " ".join(format_value(value).split())
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 1]}…"


def number(value: float) -> Cell:
    """JSON has no numbers that are not finite."""
    return float(value) if math.isfinite(value) else str(value)


def format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:#.4g}".rstrip(".") if abs(cell) >= 1 or 0 < abs(cell) < 0.001 else f"{cell:.3f}"
    return f"{cell:,}" if isinstance(cell, int) else cell or ""
