"""What users' readers and metrics look like. Any class of this shape can be named by `_target_`."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from expframe.config.data import DataConfig, FieldConfig
from expframe.core.errors import UserError, listing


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


Note = Callable[[str], None]
Line = tuple[int, str]
"""A line's number, and its text."""


class Record(dict[str, Any]):
    """An example that knows where it was read."""

    __slots__ = ("files", "line")

    def __init__(self, values: Iterable[tuple[str, Any]], files: Mapping[str, str], line: int) -> None:
        super().__init__(values)
        self.files, self.line = files, line

    def where(self, field: str) -> str:
        return f"{self.files[field]}, line {self.line:,}"


@dataclass(frozen=True)
class Request:
    location: str
    split: str
    fields: Mapping[str, FieldConfig]
    data: DataConfig
    note: Note
    classes: Collection[str]

    @property
    def predicting(self) -> bool:
        return self.split == "input"

    @cached_property
    def columns(self) -> dict[str, str | int]:
        return {name: field.column or name for name, field in self.fields.items()}

    def record(self, values: Iterable[Any], line: int) -> Record:
        """The values are in the order of the fields."""
        return Record(zip(self.fields, values, strict=True), self._files, line)

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.location}, line {line:,}: {message}")

    def find(self, column: str, names: Sequence[str]) -> int | None:
        """The place of a name. Case and spacing count only where they tell two names apart."""
        places = [place for place, name in enumerate(names) if name == column]
        places = places or [place for place, name in enumerate(names) if plain(name) == plain(column)]
        if len(places) > 1:
            raise UserError(
                f"{self.location}: columns {listing(place + 1 for place in places)} are all called {column}. "
                "Rename all but one, or set the field's `column` to a number."
            )
        return places[0] if places else None

    @cached_property
    def _files(self) -> dict[str, str]:
        return dict.fromkeys(self.fields, self.location)


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
