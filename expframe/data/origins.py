"""How a corpus was read: what was decided about each file, and where each example stood in it."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np


@dataclass(frozen=True)
class Layout:
    """What was decided about one file. Runs store it, so the names of its fields are keys in run.json."""

    file: str
    """Its short name."""
    form: str
    """Its format, in a user's words."""
    fields: list[str]
    """Those that it holds."""
    columns: dict[str, int] = field(default_factory=dict)
    """The number of each field's column, if its columns have an order."""
    names: dict[str, str] = field(default_factory=dict)
    """What the file itself calls those columns."""
    may_have_header: bool = False
    """Whether its first row was taken as an example only for want of a sign that it is a header."""

    def __str__(self) -> str:
        numbers = {name: f"column {number}" for name, number in self.columns.items()}
        places = numbers | {name: f'"{column}"' for name, column in self.names.items()}
        # A field of several columns has an entry for each, such as text[1].
        by_field = {
            name: [place for key, place in places.items() if key.partition("[")[0] == name] for name in self.fields
        }
        shown = ", ".join(f"{name} = {' + '.join(its_places)}" for name, its_places in by_field.items() if its_places)
        return f"{self.form}; {shown}" if shown else self.form


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the rows of a split's columns came from."""

    name: str = ""
    """What messages call the whole, such as data.train."""
    layouts: tuple[Layout, ...] = ()
    lines: np.ndarray | None = None
    """The line on which each row began, if its files have lines."""
    ignored: int = 0
    """How many examples the fields' `ignore` dropped."""
    unit: str = "line"
    """What `lines` count, which in a sheet or a frame are rows."""
    parts: Sequence[tuple[int, Mapping[str, str]]] = ()
    """If the rows came from a series of files: the first row of each, and its location by field."""

    def layout_of(self, field: str) -> Layout | None:
        return next((layout for layout in self.layouts if field in layout.fields), None)

    def place(self, row: int) -> str:
        return f"example {row + 1:,}" if self.lines is None else f"{self.unit} {self.lines[row]:,}"

    def where(self, row: int, field: str) -> str:
        file = layout.file if (layout := self.layout_of(field)) else self.name
        if self.parts:
            file = self.parts[bisect_right(self.parts, row, key=itemgetter(0)) - 1][1].get(field, file)
        return f"{file}, {self.place(row)}" if file else self.place(row)


@dataclass(frozen=True)
class Precedent:
    """What the training data has settled, so that dev, test and prediction files are read as it was."""

    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Those of each field of kind `label`."""
    layout: Layout | None = None
    """Of the training file, if one file held all fields."""
    literal: bool = False
    """Reads as the first release did, which took such things as a row of totals for examples. Its runs need that."""
