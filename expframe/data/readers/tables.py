"""Reads CSV and TSV files: finds their separator, their header and the columns of the wanted fields."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from expframe.core import UserError, listing, suggest
from expframe.data.readers.base import ENOUGH_LINES, FormatReader, InputFile, Record, normalise_name
from expframe.data.readers.dialects import SEPARATORS, Dialect, Row
from expframe.data.readers.lines import is_number, label_and_text
from expframe.files.locations import display_name

_MOST_TITLE_ROWS = 20
_COLUMN_NAME = re.compile(r"([^\W\d][\w-]{0,29})?")


class TableReader(FormatReader):
    """Rows of cells between separators, with or without a header, and perhaps with a title above that."""

    description = "a table of separated columns"
    formats = ("csv", "tsv")
    _dialect = Dialect(",")

    def recognise(self, file: InputFile) -> bool:
        if not file.sample_texts or (dialect := _detect_dialect(file)) is None:
            return False
        self._dialect = dialect
        return True

    def records(self, file: InputFile) -> Iterator[Record]:
        dialect = self._dialect
        rows = [row for row in dialect.rows(file.sample) if not row.cells or "".join(row.cells).strip()]
        if not rows:
            return
        if header := _header_with_wanted_names(rows, file):
            indices = [_column_index(field, header, file) for field in file.fields]
        else:
            indices = _indices_without_names(rows, dialect, file)
            header = _header_with_other_names(rows, indices, dialect, file)
        fewest = max(max(indices) + 1, _count_filled(header.cells)) if header else dialect.width
        most = max(fewest, len(header.cells)) if header else fewest
        if header and header is not rows[0]:
            file.warn(f"{file.location}: the column names are in line {header.line}, and what is above is skipped.")
        for number, cells in replace(dialect, width=most).rows(file.lines()):
            if header and (number <= header.line or (cells == header.cells and fewest > 1 and not file.predicting)):
                continue  # Files that were joined with `cat` repeat their header.
            if cells and not file.predicting and not any(map(str.strip, cells)):
                continue
            if len(cells) < fewest or (len(cells) > most and _count_filled(cells) > most):
                raise file.error(number, _explain_bad_row(cells, most, dialect))
            yield file.record([cells[index] for index in indices], number)


def _detect_dialect(file: InputFile) -> Dialect | None:
    """A header with the wanted names decides. Without one, the separator that gives the most regular rows does."""
    separators = ["\t"] if file.format == "tsv" else SEPARATORS
    dialects = [Dialect.of(file.sample, mark, quoted=mark in ",;" or file.format == "csv") for mark in separators]
    rows = {dialect: list(dialect.rows(file.sample)) for dialect in dialects}
    headers = {dialect: row for dialect in dialects if (row := _header_with_wanted_names(rows[dialect], file))}
    regularity = {
        dialect: sum(len(row.cells) == dialect.width for row in its_rows) / len(its_rows)
        for dialect, its_rows in rows.items()
    }
    tables = [dialect for dialect in dialects if dialect.width > 1 and regularity[dialect] >= 0.5]
    first, *others = file.fields.values()
    trained_on_one_file = "path" in file.data.train
    for dialect, header in headers.items():
        # A single name can turn up in prose, so then the rest must look like a table too.
        if len(header.cells) > 1 and (others or dialect in tables):
            return dialect
    if headers and others:
        return next(iter(headers))
    if trained_on_one_file and any(header is rows[dialect][0] for dialect, header in headers.items()):
        # One column: nothing separates, and quotes are those of a CSV file.
        file.warn(f"{file.location}: the first line is taken as the name of the column.")
        return Dialect("\t", 1)
    if file.format != "auto":
        return max(tables, key=regularity.__getitem__, default=dialects[0])
    if not others and not trained_on_one_file and not first.config.column:
        return None
    if not others and first.holds_many_numbers and not _has_table_extension(file):
        return None
    tables = [dialect for dialect in tables if _separates_columns(dialect.separator, regularity[dialect], file)]
    best = max(tables, key=lambda dialect: (dialect.separator == "\t", regularity[dialect]), default=None)
    if best and not others and best.separator != "\t":
        file.warn(f"{file.location} is read as columns that are separated by {SEPARATORS[best.separator]}.")
    return best


def _separates_columns(mark: str, regularity: float, file: InputFile) -> bool:
    """Whether a mark separates columns, or is just punctuation in lines of bare or labelled text."""
    if mark == "\t" or _has_table_extension(file) or not (len(file.fields) == 1 or label_and_text(file)):
        return True
    # In prose a space follows the mark.
    without_space = re.compile(rf"{re.escape(mark)}\S")
    if regularity < 0.9 or not all(without_space.search(text) for _, text in file.sample if mark in text):
        return False
    return not file.predicting or len(file.sample) >= ENOUGH_LINES or file.data.format == "csv"


def _has_table_extension(file: InputFile) -> bool:
    return bool(re.search(r"\.[ct]sv(\.\w+)?\Z", display_name(file.location), re.IGNORECASE))


def _header_with_wanted_names(rows: Sequence[Row], file: InputFile) -> Row | None:
    """The row that holds the name of every column that is not chosen by number."""
    if file.data.header is False:
        return None
    names = [column for column in file.columns.values() if isinstance(column, str)]
    wanted = set(map(normalise_name, names or file.fields))
    return next((row for row in rows[:_MOST_TITLE_ROWS] if wanted <= set(map(normalise_name, row.cells))), None)


def _header_with_other_names(rows: Sequence[Row], indices: list[int], dialect: Dialect, file: InputFile) -> Row | None:
    """The header of a file whose columns go by number, if its first full row is one."""
    full = [row for row in rows if len(row.cells) > max(indices) and _count_filled(row.cells) >= min(2, dialect.width)]
    if file.data.header is False or not full:
        return None
    first, *others = full
    if file.data.header is True:
        return first
    if first is not rows[0] and len(rows[0].cells) == dialect.width:
        file.warn(f"{file.location}, line {rows[0].line} is taken as an example. If it is a title, delete it.")
    where, advice = f"{file.location}, line {first.line}", "Set data.header=true or data.header=false."
    columns = [[row.cells[index] for row in others] for index in indices]
    if others and not any(map(is_number, first.cells)) and any(all(map(is_number, column)) for column in columns):
        file.warn(f"{where} is taken as column names, since numbers follow it. {advice}")
        return first
    if not all(_COLUMN_NAME.fullmatch(cell.strip()) for cell in first.cells):
        return None
    for field, index, column in zip(file.fields.values(), indices, columns, strict=True):
        would_add_a_class = first.cells[index] not in column and len(set(column)) < len(column)
        if field.is_scalar and field.holds_classes and would_add_a_class:
            raise UserError(f"{where} may be column names or an example: {listing(first.cells)}. {advice}")
    file.warn(f"{where} is taken as an example, but may be column names: {listing(first.cells)}. {advice}")
    return None


def _column_index(field: str, first: Row, file: InputFile) -> int:
    column, key = file.columns[field], f"data.fields.{field}.column"
    if isinstance(column, int):
        if column > len(first.cells):
            raise file.error(first.line, f"{key} is {column}, and the columns end at {len(first.cells)}.")
        return column - 1
    if file.data.header is False:
        raise UserError(f"with data.header=false, {file.location} has no column names. Set {key} to a number.")
    if (index := file.find_column(column, first.cells)) is None:
        numbers = " ".join(f"data.fields.{name}.column={number}" for number, name in enumerate(file.fields, 1))
        raise file.error(
            first.line,
            f"no column is called {column}. {suggest(column, [f'{cell:.40}' for cell in first.cells])} "
            f"Set {key} to a name, or choose columns by number, as in {numbers}.",
        )
    return index


def _indices_without_names(rows: Sequence[Row], dialect: Dialect, file: InputFile) -> list[int]:
    """The columns that are chosen by number. Where none is chosen, they are inferred from the fields' kinds."""
    full = [row for row in rows if len(row.cells) == dialect.width] or [rows[0]]
    first = next((row for row in full if _count_filled(row.cells) > 1), full[0])
    any_named = set(map(normalise_name, file.declared)) & set(map(normalise_name, first.cells))
    order: list[str] = []
    if not any_named and not any(field.config.column for field in file.declared.values()):
        width = max(_count_filled(row.cells) for row in full)
        fields = next((fields for fields in (file.declared, file.fields) if len(fields) == width), {})
        if len(set(map(type, fields.values()))) == 1:
            order = list(fields)
        elif width == 2 and (pair := label_and_text(file)):
            left, right = (sum(len(row.cells[index]) for row in full) for index in (0, 1))
            order = list(pair) if left < right else list(pair[::-1])
    if not order:
        return [_column_index(field, first, file) for field in file.fields]
    file.warn(
        f"{file.location} does not name the fields, so its columns are taken as {listing(order)}. "
        f"To choose, set each field's column, as in data.fields.{order[0]}.column=1."
    )
    return [order.index(field) for field in file.fields]


def _count_filled(cells: list[str]) -> int:
    """How many cells there are without the empty ones that spreadsheets add at the end."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _explain_bad_row(cells: list[str], width: int, dialect: Dialect) -> str:
    if not cells:
        advice = 'Put quotes around the whole cell, and write "" for one in it'
        return f"a quoted cell is not closed where it ends. {advice}."
    advice = "Complete the line, or delete it if it is a title or a comment"
    if len(cells) > width:
        advice = "Put quotes around a cell that holds one"
    count = "1 column" if len(cells) == 1 else f"{len(cells)} columns"
    return f"{count} where the file has {width}, separated by {SEPARATORS[dialect.separator]}. {advice}."
