"""The tables of an analysis as a part of the HTML page."""

import math

from expframe.analysis.tables import Analysis, Cell, Table, format_cell
from expframe.report.markup import Markup, tag

_SHADES = 5
# Longer names of columns stand upright.
_SHORT_NAME = 6


def analysis_section(analysis: Analysis | None) -> Markup | None:
    if analysis is None or not analysis.tables:
        return None
    share = f"{analysis.examples:,} of the " if analysis.examples < analysis.total else ""
    scope = f"Step {analysis.step:,} on {share}{analysis.total:,} {analysis.split} examples"
    scope += "".join(f"; the threshold of {head} is {value:g}" for head, value in analysis.thresholds.items())
    title = tag("div", tag("h3", "Error analysis"), tag("p", scope, class_="quiet"), class_="title")
    return tag("div", title, tag("div", map(_figure, analysis.tables), class_="findings"), class_="analysis")


def _figure(table: Table) -> Markup:
    caption = tag("figcaption", table.title, tag("small", table.note) if table.note else None)
    content = _confusion(table) if table.kind == "confusion" else _plain(table)
    return tag("figure", caption, tag("div", content, class_="scrolls") if table.rows else None, class_=table.kind)


def _plain(table: Table) -> Markup:
    columns = range(len(table.header))
    styles = ["number" if any(isinstance(row[at], int | float) for row in table.rows) else None for at in columns]
    head = (tag("th", table.header[at], scope="col", class_=styles[at]) for at in columns)

    def cell(value: Cell, at: int) -> Markup:
        # On a narrow screen, each value of an example has a line of its own, after its column's name.
        name = table.header[at] if table.kind == "examples" else None
        return tag("td", tag("bdi", format_cell(value)), class_=styles[at], data_name=name)

    rows = (tag("tr", map(cell, row, columns)) for row in table.rows)
    return tag("table", tag("thead", tag("tr", head)), tag("tbody", rows))


def _confusion(table: Table) -> Markup:
    names = table.header[1:]
    head = (tag("th", tag("span", name, title=name), scope="col") for name in names)
    rows = []
    for place, (answer, *cells) in enumerate(table.rows):
        name, counts = format_cell(answer), [cell if isinstance(cell, int) else 0 for cell in cells]
        # The root lets a few mistakes show beside many right answers.
        shades = [math.ceil(_SHADES * math.sqrt(count / sum(counts))) if count else 0 for count in counts]
        shaded = (
            tag(
                "td",
                f"{count:,}" if count else None,
                class_=f"{'right' if at == place else 'wrong'} shade{shade}",
                title=f"answer {name}, predicted {predicted}" if count else None,
            )
            for at, (predicted, count, shade) in enumerate(zip(names, counts, shades, strict=True))
        )
        rows.append(tag("tr", tag("th", tag("span", name, title=name), scope="row"), shaded))
    upright = "upright" if any(len(name) > _SHORT_NAME for name in names) else None
    return tag("table", tag("thead", tag("tr", tag("td"), head), class_=upright), tag("tbody", rows))
