"""What a sample of a column's values shows of it: whether it holds texts, classes, numbers or ids."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from statistics import fmean

from expframe.config.data import FieldConfig
from expframe.config.hydra_adapter import quoted
from expframe.config.overrides import assignment
from expframe.core import listing, shell_word
from expframe.data.fields import Field
from expframe.data.fields.classes import LabelSetTokenizer
from expframe.data.readers.several_columns import as_indicator

_BARE_NAME = re.compile(r"(?!(true|false|null|nan|inf)$)[a-z_][\w.-]*", re.ASCII | re.IGNORECASE)
_LABEL_WORD = re.compile(r"[^\s,;|\[\]'\"][^,;|\[\]'\"]*")
_LABEL_SETS = LabelSetTokenizer(FieldConfig())


def _split_labels(value: str) -> list[str]:
    """Nothing for a value that a field of kind `labels` would refuse, such as 1,1. It may be of another column."""
    try:
        return _LABEL_SETS.split(value)
    except ValueError:
        return []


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
    def label_sets(self) -> list[list[str]]:
        """Each value as a field of kind `labels` would take it."""
        return list(map(_split_labels, self.filled))

    @cached_property
    def holds_labels(self) -> bool:
        """Whether its values, or their parts between separators, are short names that recur."""
        names = Profile("", list(chain.from_iterable(self.label_sets)))
        return names.distinct > 1 and names.recurs and names.words <= 3 and not self.has_fractions

    @property
    def holds_label_sets(self) -> bool:
        """Whether examples differ in how many labels they have, which a label with a comma in it would not explain."""
        several = [labels for labels in self.label_sets if len(labels) > 1]
        alone = {labels[0] for labels in self.label_sets if len(labels) == 1}
        has_no_repeats = all(len(set(labels)) == len(labels) for labels in map(_LABEL_WORD.findall, self.filled))
        return self.holds_labels and has_no_repeats and any(map(alone.intersection, several))

    @property
    def is_indicator(self) -> bool:
        """Whether it says of each example, by 0 or 1, whether it has one label."""
        return bool(self.filled) and all(as_indicator(value) is not None for value in self.filled)

    def has_labels_of(self, cell: str) -> bool:
        """Whether a cell has a label that it has too, or several ids where it has ids."""
        labels, known = _split_labels(cell), set(chain.from_iterable(self.label_sets))
        return bool(known.intersection(labels)) or (len(labels) > 1 and all(map(str.isdecimal, labels)))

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
        if field.is_label_set:
            return not column.holds_label_sets, not column.holds_labels, column.is_id, column.size
        return column.is_id, field.holds_classes == column.is_numeric

    for name, field in sorted(fields.items(), key=lambda item: not (item[1].is_scalar or item[1].is_label_set)):
        if free:
            chosen[name] = min(free, key=lambda column: misfit(field, column))
            free.remove(chosen[name])
    return chosen


def indicator_columns(columns: Sequence[Profile]) -> list[Profile]:
    """The 0/1 columns of a multi-label corpus, if there are several and no column lists the labels."""
    indicators = [column for column in columns if column.is_indicator]
    return indicators if len(indicators) > 1 and not any(column.holds_label_sets for column in columns) else []


def column_settings(columns: Mapping[str, Profile | Sequence[Profile]]) -> str:
    """The overrides that choose these columns, as a shell takes them."""
    settings = []
    for name, chosen in columns.items():
        key = f"data.fields.{name}.column"
        if not isinstance(chosen, Profile):
            items = (str(column.key) if _is_bare(column) else quoted(str(column.key)) for column in chosen)
            settings.append(shell_word(f"{key}=[{','.join(items)}]"))
        else:
            settings.append(f"{key}={chosen.key}" if _is_bare(chosen) else shell_word(assignment(key, str(chosen.key))))
    return " ".join(settings)


def _is_bare(column: Profile) -> bool:
    return isinstance(column.key, int) or bool(_BARE_NAME.fullmatch(column.key))


def advise_columns(fields: Mapping[str, Field], columns: Sequence[Profile]) -> str:
    """Shows the columns, and the settings that would choose the likeliest. Those that a field names stay its own."""
    by_name = {normalise_name(str(column.key)): column for column in columns}
    wanted = {name: normalise_name(str(field.config.column or name)) for name, field in fields.items()}
    lacking = {name: field for name, field in fields.items() if wanted[name] not in by_name}
    free = [column for key, column in by_name.items() if key not in wanted.values()]
    shown = listing(f"{column.key} ({next(iter(column.filled), '')!r:.40})" for column in columns)
    if part := next((field for name, field in lacking.items() if name != field.name), None):
        return f"The columns are {shown}. Correct the list in {part.key}.column."
    if len(free) < len(lacking):
        return f"The columns are {shown}, which are too few for the fields {listing(fields)}."
    chosen: dict[str, Profile | Sequence[Profile]] = dict(likely_columns(lacking, free))
    if indicators := indicator_columns(free):
        chosen |= {name: indicators for name, field in lacking.items() if field.is_label_set}
    advice = f"The columns are {shown}. To read the likeliest, add {column_settings(chosen)}"
    names = [name for name in lacking if fields[name].is_text]
    answers = [column for name, column in chosen.items() if name not in names]
    # The items of a JSON list count as words, although they may be ids or labels.
    prose = [column for column in free if column.words > 2 and column.share(lambda value: value[0] == "[") < 1]
    texts = [column for column in prose if column not in answers]
    if len(texts) > len(names) > 0:
        advice += f"\nTo make one text of several columns, list them, as in {column_settings({names[0]: texts})}"
    return advice
