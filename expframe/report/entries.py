"""A run, as a row of a comparison."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SEED = "seed"


@dataclass(frozen=True, eq=False)
class Entry:
    path: Path
    settings: dict[str, Any]
    """What tells it from the others, by dotted key."""
    status: str
    metrics: dict[str, float]
    """By split and name, as in `dev.bleu`."""
    monitor: str
    """The metric that it is ranked by. Empty if that is not known."""
    higher_is_better: bool


def setting_names(entries: Iterable[Entry]) -> list[str]:
    """The seed comes last, as it tells apart only the runs of one group."""
    return sorted(dict.fromkeys(key for entry in entries for key in entry.settings), key=lambda key: key == SEED)


def score_names(entries: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(name for entry in entries for name in entry.metrics if not name.startswith("train.")))


def shown(value: Any) -> str:
    """On one line, and without the control characters that a terminal would obey."""
    if isinstance(value, str) and value.isprintable():
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)
