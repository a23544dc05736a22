"""metrics.jsonl: every figure that a run recorded, one object a line."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from expframe.files.outputs import sync, write_text


class History:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._lines()]

    def append(self, step: int, split: str, figures: Mapping[str, float]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "split": split, **figures}) + "\n")

    def mark(self) -> int:
        """Puts the records so far on disk, and returns the point that `rewind` comes back to."""
        self._path.touch()
        sync(self._path)
        return len(self._lines())

    def rewind(self, mark: int) -> None:
        """Drops what followed a checkpoint: the steps from there on will record it again."""
        write_text(self._path, "".join(f"{line}\n" for line in self._lines()[:mark]))

    def _lines(self) -> list[str]:
        # Whatever follows the last line end was cut by a kill, or is being written now.
        return self._path.read_text(encoding="utf-8").split("\n")[:-1] if self._path.exists() else []
