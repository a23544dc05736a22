"""The page's two sortable tables: of settings over their seeds, and of single runs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from expframe.report.comparison import Comparison
from expframe.report.entries import SEED, Entry, shown
from expframe.report.markup import Content, Markup, tag
from expframe.report.ranking import Group

_COLOURS = 8
_STRIP = 120


def marks(place: int, number: int | None = None) -> dict[str, object]:
    """The attributes of all that stands for a group, or for one run of it. Only the best groups get a colour."""
    return {"class_": f"c{place}" if place < _COLOURS else "rest", "data_group": place, "data_run": number}


def numbered(comparison: Comparison) -> Iterator[tuple[int, int, Entry]]:
    """Each run, after its group's place and its own."""
    placed = ((place, entry) for place, group in enumerate(comparison.groups) for entry in group.entries)
    return ((place, number, entry) for number, (place, entry) in enumerate(placed))


def badge(status: str) -> Markup:
    return tag("span", status, class_="status", data_status=status)


def groups_table(comparison: Comparison) -> Markup:
    keys, scores = [key for key in comparison.keys if key != SEED], comparison.scores
    rows, ranks = [], dict[str, int]()
    for place, group in enumerate(comparison.groups):
        if not group.monitor:
            continue
        counted = len(group.values(group.monitor))
        ranks[group.monitor] = rank = ranks.get(group.monitor, 0) + 1
        left_out = tag("small", f" of {len(group.entries)}") if counted < len(group.entries) else None
        cells = [
            _cell([tag("i", class_="swatch"), str(rank) if counted else ""], place),
            *_settings(group.entries[0], keys),
            _number([str(counted), left_out], counted),
            tag("td", _strip(group, comparison.groups)),
            *(_mean(group, name, best=rank == 1 and name == group.monitor) for name in scores),
        ]
        rows.append(tag("tr", cells, **marks(place)))
    heads = [*map(_head, ["rank", *keys]), _head("seeds", "number"), tag("th"), *_score_heads(comparison)]
    return _table("settings", heads, rows)


def runs_table(comparison: Comparison) -> Markup:
    rows = []
    for place, number, entry in numbered(comparison):
        run = comparison.runs[entry]
        link = tag("a", run.name, href=f"#run-{number}", title=run.name, class_="clipped")
        cells = [
            _cell([tag("i", class_="swatch"), link], run.name),
            *_settings(entry, comparison.keys),
            _cell(badge(run.status), run.status),
            _number(None if run.step is None else f"{run.step:,}", run.step),
            *(_number(_digits(entry.metrics.get(name)), entry.metrics.get(name)) for name in comparison.scores),
        ]
        rows.append(tag("tr", cells, **marks(place, number)))
    heads = [*map(_head, ["run", *comparison.keys, "status"]), _head("step", "number"), *_score_heads(comparison)]
    return _table("runs", heads, rows)


def _table(name: str, heads: Content, rows: Content) -> Markup:
    table = tag("table", tag("thead", tag("tr", heads)), tag("tbody", rows), id=name, class_="sortable")
    return tag("div", table, class_="panel scrolls")


def _head(key: str, look: str | None = None, first: str | None = None) -> Markup:
    """A dotted key's last name stands below the rest, which keeps its column narrow."""
    start, dot, last = key.rpartition(".")
    button = tag("button", tag("small", start + dot) if dot else None, last, type="button")
    return tag("th", button, scope="col", class_=look, data_first=first)


def _score_heads(comparison: Comparison) -> Iterator[Markup]:
    """The first click puts the best on top, as far as the runs tell which way is better."""
    higher = {entry.monitor.partition(".")[2]: entry.higher_is_better for entry in reversed(comparison.runs)}
    for name in comparison.scores:
        metric = name.partition(".")[2]
        yield _head(name, "number", "descending" if higher.get(metric, metric != "loss") else "ascending")


def _settings(entry: Entry, keys: Iterable[str]) -> Iterator[Markup]:
    for key in keys:
        if key not in entry.settings:
            yield tag("td")
            continue
        value = entry.settings[key]
        text = shown(value)
        yield _cell(tag("code", text, title=text, class_="clipped"), value if type(value) in (int, float) else text)


def _cell(content: Content, order: Any, look: str | None = None) -> Markup:
    """`order` is what it sorts by. A cell without one stays at the bottom."""
    if order is None or (isinstance(order, float) and not math.isfinite(order)):
        return tag("td", content, class_=look)
    return tag("td", content, class_=look, **{"data_text" if isinstance(order, str) else "data_number": str(order)})


def _number(content: Content, order: float | None) -> Markup:
    return _cell(content, order, "number")


def _mean(group: Group, metric: str, best: bool) -> Markup:
    mean, spread = group.mean(metric), group.spread(metric)
    digits = _digits(mean)
    # The spread gets the mean's decimal places, so that a column lines up.
    form = ".2g" if "e" in digits else f".{len(digits.partition('.')[2])}f"
    more = None if spread is None else tag("small", f" ± {spread:{form}}")
    return _number([tag("strong" if best else "span", digits), more], mean)


def _digits(value: float | None) -> str:
    return "" if value is None else f"{value:#.4g}".rstrip(".")


def _strip(group: Group, groups: Sequence[Group]) -> Markup | None:
    """A dot for each seed and a bar for their mean, on a scale that the rows share, so that overlap shows."""
    if (mean := group.mean(group.monitor)) is None:
        return None
    values = [value for it in groups if it.monitor == group.monitor for value in it.values(it.monitor)]
    low, high = min(values), max(values)
    if low == high:
        return None

    def place(value: float) -> float:
        return 6 + (_STRIP - 12) * (value - low) / (high - low)

    return tag(
        "svg",
        tag("title", f"{group.monitor} of each seed, from {low:.4g} to {high:.4g}"),
        tag("line", x1=0, x2=_STRIP, y1=8, y2=8, class_="grid"),
        (tag("circle", cx=place(value), cy=8, r=3.5) for value in group.values(group.monitor)),
        tag("line", x1=place(mean), x2=place(mean), y1=1, y2=15, class_="mean"),
        width=_STRIP,
        height=16,
        class_="strip",
    )
