"""The tables of an analysis as text for a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.cells import cell_len, set_cell_size

from expframe.analysis.tables import Cell, Table, format_cell
from expframe.report.ranking import printable

_MOST_ROWS = 30
_MOST_EXAMPLES = 5
_LONGEST_NAME = 32
_WIDTH = 120


def format_tables(tables: Iterable[Table]) -> str:
    """Each after an empty line."""
    return "".join("\n" + "\n".join(_lines(table)) + "\n" for table in tables).removesuffix("\n")


def format_thresholds(thresholds: Mapping[str, float]) -> list[str]:
    return [
        f"  {head} predicts each label whose probability is at least {value:g}" for head, value in thresholds.items()
    ]


def aligned(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Iterator[str]:
    """Indented lines, with the first column on the left and the others on the right."""
    cells = [[_shown(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        padded = (" " * (width - cell_len(cell)) + cell for cell, width in zip(others, widths[1:], strict=True))
        yield "  ".join(["", set_cell_size(first, widths[0]), *padded]).rstrip()


def _lines(table: Table) -> Iterator[str]:
    yield printable(f"{table.title}: {table.note}" if table.note else table.title)
    if table.kind == "examples":
        yield from _examples(table)
    elif table.kind == "confusion":
        yield from _confusion(table)
    else:
        yield from aligned(table.header, [[_clipped(name), *rest] for name, *rest in table.rows[:_MOST_ROWS]])
        if (more := len(table.rows) - _MOST_ROWS) > 0:
            yield f"  and {more:,} more"


def _confusion(table: Table) -> list[str]:
    rows = [[_clipped(name), *(count or "." for count in counts)] for name, *counts in table.rows]
    lines = list(aligned(["", *table.header[1:]], rows))
    if cell_len(lines[0]) <= _WIDTH:
        return lines
    # The columns are the classes of the rows, so numbers can stand for their names.
    numbered = [[f"{place:2} {name}", *counts] for place, (name, *counts) in enumerate(rows, 1)]
    return list(aligned(["", *map(str, range(1, len(rows) + 1))], numbered))


def _examples(table: Table) -> Iterator[str]:
    """A line for each value, because texts are too long to stand side by side."""
    names = list(map(printable, table.header))
    width = max(map(cell_len, names))
    for place, row in enumerate(table.rows[:_MOST_EXAMPLES]):
        if place:
            yield ""
        yield from (
            f"  {set_cell_size(name, width)}  {_shown(cell)}".rstrip() for name, cell in zip(names, row, strict=True)
        )


def _shown(cell: Cell) -> str:
    return printable(format_cell(cell))


def _clipped(name: Cell) -> str:
    text = _shown(name)
    return text if cell_len(text) <= _LONGEST_NAME else f"{set_cell_size(text, _LONGEST_NAME - 1)}…"
