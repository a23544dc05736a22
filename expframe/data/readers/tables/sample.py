"""Decides from the first rows of a table which is its header, and which column each field has."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from expframe.core import listing
from expframe.data.fields import Field
from expframe.data.readers.base import InputFile, index_of
from expframe.data.readers.profiles import Profile, advise_columns, column_settings, is_number, normalise_name
from expframe.data.readers.tables import headers
from expframe.data.readers.tables.dialects import ONE_COLUMN, SEPARATORS, Dialect, Row, count_filled
from expframe.data.readers.tables.rows import Table

_DIGITS_BEFORE_TEXT = re.compile(r"\d+\s")
_DIGITS_AFTER_TEXT = re.compile(r"\s[-+]?\d+\Z")


class TableSample:
    """The first rows of a table, from which its header and the wanted fields' columns are decided."""

    def __init__(self, file: InputFile, dialect: Dialect, rows: Iterable[Row]) -> None:
        self.file, self.dialect = file, dialect
        self.rows = [row for row in rows if not row.is_blank]
        full = [row for row in self.rows if len(row.cells) >= dialect.width] or self.rows[:1]
        start = next((at for at, row in enumerate(full) if count_filled(row.cells) >= min(2, dialect.width)), 0)
        self.full = full[start:]
        """The rows that have all columns, from the first that is no title."""

    def decide(self, form: str) -> Table:
        """`form` names the format."""
        file, may_have_header = self.file, False
        if found := headers.with_wanted_names(self.rows, file):
            names, columns = found
            header: Row | None = names
            indices = [self._index(field, column, names) for field, column in columns.items()]
            self._check_rows_above(names)
        else:
            indices = self._indices_without_names()
            first = self.full[0]
            top = self.rows[0]
            if first is not top and len(top.cells) == self.dialect.width and file.data.header == "auto":
                # In prediction, one answer too many would shift all the others.
                (file.doubt if file.predicting and all(map(headers.is_name, top.cells)) else file.warn)(
                    f"{file.where(top.line)} is taken as an example. If it is a title or a header, delete "
                    "it. If not, set data.header=false."
                )
            is_header = headers.is_header(first, self._profiles(self.full[1:]), indices, file)
            header, may_have_header = first if is_header else None, is_header is None
            self._check_texts(indices)
        if header and header is not self.rows[0]:
            file.warn(
                f"{file.location}: the column names are in {file.unit} {header.line}, and what is above is skipped."
            )
        file.describe(
            f"{form} {'with' if header else 'without'} a header",
            [index + 1 if index >= 0 else index for index in indices],
            [header.cells[index] for index in indices] if header else [],
            may_have_header=may_have_header,
        )
        return Table(file, self.dialect, header, indices, self.full)

    def named_indices(self) -> list[int]:
        """The index of each wanted field's column, where the first row is known to be the names."""
        if found := headers.with_wanted_names(self.rows[:1], self.file):
            return [self._index(field, column, found[0]) for field, column in found[1].items()]
        indices = self._indices_without_names()
        self._check_texts(indices)
        return indices

    def named_columns(self) -> list[Profile]:
        """The columns, by the names in the first full row if that seems a header. This is for advice."""
        if not self.full:
            return []
        first, below = self.full[0].cells, self._profiles(self.full[1:])
        declared = set(map(normalise_name, self.file.declared))
        seems_header = any(normalise_name(cell) in declared or headers.is_usual_name(cell) for cell in first) or any(
            column.is_numeric and not is_number(cell) for cell, column in zip(first, below, strict=False)
        )
        if self.file.data.header is False or not (seems_header or self.file.data.header is True):
            return self._profiles(self.full)
        names = list(map(normalise_name, first))
        return [
            replace(column, key=cell.strip()) if name and names.count(name) == 1 and "${" not in cell else column
            for cell, name, column in zip(first, names, below, strict=False)
        ]

    def _profiles(self, rows: Sequence[Row]) -> list[Profile]:
        width = len(self.full[0].cells)
        return [Profile(at + 1, [row.cells[at] for row in rows if at < len(row.cells)]) for at in range(width)]

    def _index(self, field: str, column: str | int, first: Row) -> int:
        """Negative for a column that is counted from the end of each row."""
        file, key = self.file, f"{self.file.fields[field].key}.column"
        if isinstance(column, int):
            if (index := index_of(column, len(first.cells))) is None:
                raise file.error(first.line, f"{key} is {column}, and the columns end at {len(first.cells)}.")
            return column if column < 0 else index
        if file.data.header is False or (index := file.find_column(column, first.cells)) is None:
            cause = "with data.header=false, " if file.data.header is False else ""
            advice = advise_columns(file.fields, self.named_columns())
            raise file.error(first.line, f"{cause}no column is called {column}. {advice}")
        return index

    def _indices_without_names(self) -> list[int]:
        """The columns that are chosen by number. Where none is chosen, they are inferred from the fields' kinds."""
        file, first = self.file, self.full[0]
        if self.dialect is ONE_COLUMN and len(file.fields) == 1:
            return [0]
        any_named = set(map(normalise_name, file.declared)) & set(map(normalise_name, first.cells))
        order: list[str] = []
        if not any_named and not any(field.config.column for field in file.declared.values()):
            width = max(count_filled(row.cells) for row in self.full if len(row.cells) == len(first.cells))
            fields = next((fields for fields in (file.declared, file.fields) if len(fields) == width), {})
            if width > 2 and (indices := self._text_and_label_sets()):
                return indices
            if len(set(map(type, fields.values()))) == 1:
                order = list(fields)
            elif width == 2 and (pair := file.label_and_text):
                order = list(pair if self._label_is_first(*pair) else pair[::-1])
                self._check_unused_labels(self._profiles(self.full[1:] or self.full)[order.index(pair[0])])
            else:
                order = self._texts_around_a_number(fields)
        if not order:
            return [self._index(field, column, first) for field, column in file.columns.items()]
        file.warn(
            f"{file.location} does not name the fields, so its columns are taken as {listing(order)}. "
            f"To choose, set each field's column, as in data.fields.{order[0]}.column=1."
        )
        return [order.index(field) for field in file.fields]

    def _text_and_label_sets(self) -> list[int]:
        """Of a multi-label corpus with further columns, such as ids. Empty unless just one column suits each field."""
        file, trained = self.file, self.file.precedent.layout
        if not file.label_and_text or not file.declared[file.label_and_text[0]].is_label_set:
            return []
        label, text = file.label_and_text
        columns = self._profiles(self.full[1:] or self.full)  # The first row may be a header.
        texts = [column for column in columns if column.words > 2 and not column.holds_labels]
        labels = [column for column in columns if column.holds_labels]
        if len(texts) == len(labels) == 1:
            chosen = {text: texts[0], label: labels[0]}
        elif trained and not trained.names and 0 < max(trained.columns.values(), default=0) <= len(columns):
            # The labels of a few rows need not recur.
            chosen = {name: columns[number - 1] for name, number in trained.columns.items()}
        else:
            return []
        file.warn(
            f"{file.location} does not name the fields, so {text} is taken to be column {chosen[text].key} and {label} "
            f"column {chosen[label].key}. To choose, set each field's column, as in {column_settings(chosen)}"
        )
        return [int(chosen[name].key) - 1 for name in file.fields]

    def _texts_around_a_number(self, fields: Mapping[str, Field]) -> list[str]:
        """Texts and one number, as of scored pairs, in the columns' order. Empty unless just one column has numbers."""
        texts = [name for name, field in fields.items() if field.is_text]
        numbers = [name for name, field in fields.items() if field.is_scalar and not field.is_label]
        columns = self._profiles(self.full[1:] or self.full)[: len(fields)]  # The first row may be a header.
        others = [at for at, column in enumerate(columns) if not column.is_text]
        if not len(fields) - len(texts) == len(numbers) == len(others) == 1:
            return []
        place = others[0]
        holds_scores = columns[place].is_numeric and not columns[place].is_id
        return [*texts[:place], *numbers, *texts[place:]] if holds_scores else []

    def _label_is_first(self, label: str, text: str) -> bool:
        """Which of two columns is the label. Labels recur, and have fewer words and characters than texts."""
        file, columns = self.file, self._profiles(self.full)[:2]
        is_shorter = columns[0].size < columns[1].size
        if file.precedent.literal:
            return is_shorter
        left, right = self._profiles(self.full[1:])[:2] if self.full[2:] else columns  # The first may be a header.
        if (left.share(file.is_class) > 0.5) != (right.share(file.is_class) > 0.5):
            return left.share(file.is_class) > 0.5
        if not file.declared[label].holds_classes and left.is_numeric != right.is_numeric:
            self._check_decimal_commas(left, right, refuse=True)
            return left.is_numeric
        self._check_decimal_commas(left, right, refuse=False)
        if file.declared[label].is_label_set and left.holds_labels != right.holds_labels:
            return left.holds_labels
        # That values recur is the surest sign of a label, and counts twice.
        recurrence = 0
        if min(left.distinct, right.distinct) > 1 and not file.predicting and (left.recurs or right.recurs):
            recurrence = _compare(2 * left.distinct <= right.distinct, 2 * right.distinct <= left.distinct)
        votes = 2 * recurrence + _compare(left.size < right.size, right.size < left.size)
        votes += _compare(left.words < right.words, right.words < left.words) + _compare(right.is_text, left.is_text)
        is_first = votes > 0 if votes else is_shorter
        if votes * recurrence < 0 or (recurrence and not votes):
            ways = [column_settings({label: one, text: other}) for one, other in (columns, columns[::-1])]
            advice = " or else ".join(ways)
            file.doubt(f"{file.location} does not name its columns, and either could be {label}. Add {advice}")
        return is_first

    def _check_unused_labels(self, labels: Profile) -> None:
        """Prediction leaves out the column of labels, and so must be sure that it is no part of the texts."""
        file, separator = self.file, self.dialect.separator
        is_prose = labels.words > 1 or any(value.startswith(" ") for value in labels.values)
        if file.predicting and separator != "\t" and labels.is_text and is_prose and not labels.share(file.is_class):
            file.doubt(
                f"{file.location}: its {SEPARATORS[separator]} may separate columns, or be part of texts such as "
                f"{separator.join(self.full[-1].cells)!r:.60}. Add a first line that names the columns, or the one "
                f"column, with {listing(file.fields)} among them."
            )

    def _check_decimal_commas(self, left: Profile, right: Profile, refuse: bool) -> None:
        """In `3,5 some text`, the number may be 3 or 3.5. In `some text 3,5`, it may be 5 or 3.5."""
        file = self.file
        is_undeclared_csv = self.dialect.separator == "," and file.data.format == "auto"
        at_start = left.is_numeric and right.share(_DIGITS_BEFORE_TEXT.match) > 0.9
        at_end = refuse and right.share(str.isdecimal) == 1 and left.share(_DIGITS_AFTER_TEXT.search) > 0.9
        if is_undeclared_csv and (at_start or at_end):
            # Texts that end in a number are common in a toy corpus, and prediction reads as its run was trained.
            (file.doubt if refuse and at_start and not file.predicting else file.warn)(
                f"{file.location}: the comma in {','.join(self.full[-1].cells)!r:.60} may be a decimal comma, or may "
                "separate columns. Write numbers with a decimal point, or set data.format=csv if it separates."
            )

    def _check_texts(self, indices: list[int]) -> None:
        """Doubts a text field whose column, chosen by number, holds ids or classes while an unused one holds words."""
        file, columns = self.file, self._profiles(self.full[1:])
        used = [columns[index] for index in indices]
        unused = [column for column in columns if column not in used and column.is_text and column.words > 1]
        for (name, field), column in zip(file.fields.items(), used, strict=True):
            if field.is_text and name in file.wanted and unused and (column.is_id or column.share(file.is_class) > 0.9):
                (file.doubt if file.predicting else file.warn)(
                    f"{file.location}: field {name} would be column {column.key}, which holds values such as "
                    f"{column.filled[0]!r:.40}. For the texts, add {column_settings({name: unused[0]})}"
                )

    def _check_rows_above(self, header: Row) -> None:
        """Doubts a header below rows that look like examples, which would be lost."""
        file, width = self.file, count_filled(header.cells)
        above = [row for row in self.rows if row.line < header.line and count_filled(row.cells) >= width]
        # A single name can be an example's text by chance, which several names can hardly be.
        most_titles = 2 if len(file.fields) > 1 else 0
        if len(above) > most_titles and len(header.cells) > 1 and file.data.header == "auto":
            file.doubt(
                f"{file.where(header.line)} looks like column names, and the rows above it like examples. "
                "Move the names to the top. Or set data.header=true to skip those rows, or data.header=false to "
                "read every row."
            )


def _compare(left: bool, right: bool) -> int:
    """1 for a sign on the left alone, -1 for one on the right alone, and else 0."""
    return int(left) - int(right)
