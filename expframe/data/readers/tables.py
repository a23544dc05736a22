"""Reads the chosen columns of a CSV or TSV file."""

import re
from collections.abc import Iterable, Iterator, Sequence

from expframe.core.errors import UserError, listing, suggest
from expframe.data.readers.base import Line, Record, Request, plain
from expframe.data.readers.delimited import SEPARATORS, Dialect, Row
from expframe.data.readers.labelled import is_number, label_and_text

_MOST_TITLE_ROWS = 20
_NAME = re.compile(r"([^\W\d][\w-]{0,29})?")


def named_header(rows: Sequence[Row], request: Request) -> Row | None:
    """The row that holds the name of every column that is not chosen by number."""
    names = {plain(column) for column in request.columns.values() if isinstance(column, str)}
    if request.data.header is False:
        return None
    wanted = names or set(map(plain, request.fields))
    return next((row for row in rows[:_MOST_TITLE_ROWS] if wanted <= set(map(plain, row.cells))), None)


def table(lines: Iterable[Line], sample: Sequence[Line], dialect: Dialect, request: Request) -> Iterator[Record]:
    rows = [row for row in dialect.rows(sample) if not row.cells or "".join(row.cells).strip()]
    if not rows:
        return
    header = named_header(rows, request)
    if header:
        places = [_place(field, header, request) for field in request.fields]
    else:
        places = _unnamed_places(rows, dialect, request)
        header = _unnamed_header(rows, places, dialect, request)
    width = max(max(places) + 1, _filled(header.cells)) if header else dialect.width
    widest = max(width, len(header.cells)) if header else width
    if header and header is not rows[0]:
        request.note(f"{request.location}: the column names are in line {header.line}, and what is above is skipped.")
    for number, cells in Dialect(dialect.separator, widest, dialect.quoted).rows(lines):
        if header and (number <= header.line or (cells == header.cells and width > 1 and not request.predicting)):
            continue  # Files that were joined with `cat` repeat their names.
        if cells and not request.predicting and not any(map(str.strip, cells)):
            continue
        if len(cells) < width or (len(cells) > widest and _filled(cells) > widest):
            raise request.error(number, _misshapen(cells, widest, dialect))
        yield request.record([cells[place] for place in places], number)


def _filled(cells: list[str]) -> int:
    """How many cells there are without the empty ones that spreadsheets add at the end."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _misshapen(cells: list[str], width: int, dialect: Dialect) -> str:
    if not cells:
        return (
            'a quoted cell is not closed where it ends. Put quotes around the whole cell, and write "" for one in it.'
        )
    advice = (
        "Put quotes around a cell that holds one"
        if len(cells) > width
        else "Complete the line, or delete it if it is a title or a comment"
    )
    return (
        f"{len(cells)} {'column' if len(cells) == 1 else 'columns'} where the file has {width}, "
        f"separated by {SEPARATORS[dialect.separator]}. {advice}."
    )


def _place(field: str, first: Row, request: Request) -> int:
    column, key = request.columns[field], f"data.fields.{field}.column"
    if isinstance(column, int):
        if column > len(first.cells):
            raise request.error(first.line, f"{key} is {column}, and the columns end at {len(first.cells)}.")
        return column - 1
    if request.data.header is False:
        raise UserError(f"with data.header=false, {request.location} has no column names. Set {key} to a number.")
    if (place := request.find(column, first.cells)) is None:
        numbers = " ".join(f"data.fields.{name}.column={n}" for n, name in enumerate(request.fields, 1))
        raise request.error(
            first.line,
            f"no column is called {column}. {suggest(column, [f'{cell:.40}' for cell in first.cells])} "
            f"Set {key} to a name, or choose columns by number, as in {numbers}.",
        )
    return place


def _unnamed_places(rows: Sequence[Row], dialect: Dialect, request: Request) -> list[int]:
    """The columns that are chosen by number; or, where none is chosen, those that the fields' kinds leave."""
    full = [row for row in rows if len(row.cells) == dialect.width] or [rows[0]]
    first = next((row for row in full if _filled(row.cells) > 1), full[0])
    fields = request.data.fields
    order: list[str] = []
    if not any(it.column for it in fields.values()) and not set(map(plain, fields)) & set(map(plain, first.cells)):
        width = max(_filled(row.cells) for row in full)
        candidates = next((it for it in (fields, request.fields) if len(it) == width), {})
        if len({field.kind for field in candidates.values()}) == 1:
            order = list(candidates)
        elif width == 2 and (pair := label_and_text(request.data)):
            left, right = (sum(len(row.cells[place]) for row in full) for place in (0, 1))
            order = list(pair) if left < right else list(pair[::-1])
    if not order:
        return [_place(field, first, request) for field in request.fields]
    request.note(
        f"{request.location} does not name the fields, so its columns are taken as {listing(order)}. "
        f"To choose, set each field's column, as in data.fields.{order[0]}.column=1."
    )
    return [order.index(field) for field in request.fields]


def _unnamed_header(rows: Sequence[Row], places: list[int], dialect: Dialect, request: Request) -> Row | None:
    """The row of column names, where they are not those of the fields."""
    full = [row for row in rows if len(row.cells) > max(places) and _filled(row.cells) >= min(2, dialect.width)]
    if request.data.header is False or not full:
        return None
    first, *others = full
    if request.data.header is not True and first is not rows[0] and len(rows[0].cells) == dialect.width:
        request.note(f"{request.location}, line {rows[0].line} is taken as an example. If it is a title, delete it.")
    if request.data.header is True:
        return first
    where, settle = f"{request.location}, line {first.line}", "Set data.header=true or data.header=false."
    columns = [[row.cells[place] for row in others] for place in places]
    are_names = all(_NAME.fullmatch(cell.strip()) for cell in first.cells)
    if others and not any(map(is_number, first.cells)) and any(all(map(is_number, it)) for it in columns):
        request.note(f"{where} is taken as column names, since numbers follow it. {settle}")
        return first
    for field, place, column in zip(request.fields.values(), places, columns, strict=True):
        is_lone = first.cells[place] not in column and len(set(column)) < len(column)
        if are_names and field.kind == "label" and is_lone:
            raise UserError(f"{where} may be column names or an example: {listing(first.cells)}. {settle}")
    if are_names:
        request.note(f"{where} is taken as an example, but may be column names: {listing(first.cells)}. {settle}")
    return None
