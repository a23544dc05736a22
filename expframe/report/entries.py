"""A run, as a row of a comparison."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class Entry:
    path: Path
    settings: dict[str, Any]
    """What tells it from the others, by dotted key."""
    status: str
    metrics: dict[str, float]
    """By split and name, as in `dev.bleu`."""
    monitor: str
    """The metric that it is ranked by."""
    higher_is_better: bool
