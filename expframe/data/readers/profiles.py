"""What a sample of a column's values shows of it: whether it holds texts, classes, numbers or ids."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean

from expframe.config.overrides import assignment
from expframe.core import listing
from expframe.data.fields import Field
from expframe.data.findings import shell_word

_BARE_NAME = re.compile(r"(?!(true|false|null|nan|inf)$)[a-z_][\w.-]*", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Profile:
    """One column of a file's sample."""

    key: str | int
    """What a field's `column` would be set to: its name, or else its number."""
    values: Sequence[str]

    @cached_property
    def filled(self) -> list[str]:
        return [value.strip() for value in self.values if value.strip()]

    @cached_property
    def distinct(self) -> int:
        return len(set(self.filled))

    @property
    def recurs(self) -> bool:
        return 2 * self.distinct <= len(self.filled)

    @cached_property
    def is_numeric(self) -> bool:
        return bool(self.filled) and all(map(is_number, self.filled))

    @property
    def has_fractions(self) -> bool:
        return self.is_numeric and not all(float(value).is_integer() for value in self.filled)

    @cached_property
    def is_id(self) -> bool:
        """Whether it numbers the rows: by rising whole numbers, or by codes that have digits and never recur."""
        if len(self.filled) < 2 or self.distinct < len(self.filled):
            return False
        if all(map(str.isdecimal, self.filled)):
            rises = all(float(before) < float(after) for before, after in pairwise(self.filled))
            return (rises and len(self.filled) > 2) or min(map(len, self.filled)) > 4
        has_digits = sum(bool(re.search(r"\d", value)) for value in self.filled)
        return not self.is_numeric and self.words == 1 and 2 * has_digits > len(self.filled)

    @property
    def is_text(self) -> bool:
        return bool(self.filled) and not self.is_numeric and not self.is_id

    @cached_property
    def words(self) -> float:
        return fmean([len(value.split()) for value in self.filled] or [0])

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.values))

    def share(self, holds: Callable[[str], object]) -> float:
        return fmean([bool(holds(value)) for value in self.filled] or [0])


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def normalise_name(name: str) -> str:
    """A column's name without the differences in case and spacing that people do not mean."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def likely_columns(fields: Mapping[str, Field], columns: Sequence[Profile]) -> dict[str, Profile]:
    """The column that suits each field best. This is for advice, and nothing is read on its word alone."""
    chosen: dict[str, Profile] = {}
    free = list(columns)
    texts = sum(field.is_text for field in fields.values())

    def misfit(field: Field, column: Profile) -> tuple[float, ...]:
        if field.is_text:  # Of several texts, the first columns are the likeliest. Credits and notes follow them.
            return not column.is_text, column.recurs and column.words < 2, -column.words if texts == 1 else 0
        if field.is_label:
            return column.is_id, column.distinct < 2, column.distinct, column.size, -free.index(column)
        return column.is_id, field.holds_classes == column.is_numeric

    for name, field in sorted(fields.items(), key=lambda item: not item[1].is_scalar):
        if free:
            chosen[name] = min(free, key=lambda column: misfit(field, column))
            free.remove(chosen[name])
    return chosen


def column_settings(columns: Mapping[str, Profile]) -> str:
    """The overrides that choose these columns, as a shell takes them."""
    settings = []
    for name, column in columns.items():
        key, value = f"data.fields.{name}.column", str(column.key)
        is_bare = isinstance(column.key, int) or _BARE_NAME.fullmatch(value)
        settings.append(f"{key}={value}" if is_bare else shell_word(assignment(key, value)))
    return " ".join(settings)


def advise_columns(fields: Mapping[str, Field], columns: Sequence[Profile]) -> str:
    """Shows the columns, and the settings that would choose the likeliest. Those that a field names stay its own."""
    by_name = {normalise_name(str(column.key)): column for column in columns}
    wanted = {name: normalise_name(str(field.config.column or name)) for name, field in fields.items()}
    lacking = {name: field for name, field in fields.items() if wanted[name] not in by_name}
    free = [column for key, column in by_name.items() if key not in wanted.values()]
    shown = listing(f"{column.key} ({next(iter(column.filled), '')!r:.40})" for column in columns)
    if len(free) < len(lacking):
        return f"The columns are {shown}, which are too few for the fields {listing(fields)}."
    advice = f"The columns are {shown}. To read the likeliest, add {column_settings(likely_columns(lacking, free))}"
    if sum(column.words > 2 for column in free) > sum(field.is_text for field in lacking.values()) > 0:
        advice += "\nA field takes one column. To make one text of two, join them in the file."
    return advice
