"""What a graph needs to know of pretrained sources while it is built."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from expframe.core.errors import UserError
from expframe.data.vocabulary import Vocabulary
from expframe.runs.folder import RunFolder

Write = Callable[[Path], Mapping[str, Any]]


class Origins(Protocol):
    """On a first run the sources answer. Ever after, the run folder does."""

    folder: Path
    """Holds a folder for each component that stores files."""

    def shape(self, component: str, variable: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        """The shape that a table's source gives it."""

    def stored(self, component: str, write: Write) -> Path:
        """A component's folder, which `write` fills if this is the first run."""


class StoredOrigins:
    def __init__(self, run: RunFolder) -> None:
        self.folder = run.components
        self._variables = run.manifest().variables

    def shape(self, component: str, variable: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        return self._variables.get(f"{component}/{variable}", {}).get("shape")

    def stored(self, component: str, write: Write) -> Path:
        if not (self.folder / component).is_dir():
            raise UserError(f"{self.folder / component} is missing, and model.{component} cannot be built without it.")
        return self.folder / component
