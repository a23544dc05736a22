"""A model's components and wires, as inline SVG that reads from the top down."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from rich.cells import cell_len, set_cell_size

from expframe.report.markup import Markup, tag
from expframe.report.parts import Part

_BOX, _LANE, _GAP, _RISE = 204, 8, 14, 22
_LINE, _PADDING = 15, 6
_LETTERS = 31


def diagram(parts: Sequence[Part]) -> Markup:
    by_name = {part.name: part for part in parts}
    rows, home = _rows(parts)
    widths = [[_BOX if home[name] == at else _LANE for name in row] for at, row in enumerate(rows)]
    width = max(sum(row) + _GAP * len(row) for row in widths)
    shapes: list[Markup] = []
    # For each row, by name: the middle, top and bottom of a box, or of the lane in which its wire passes.
    places: list[dict[str, tuple[int, int, int]]] = []
    top = 2
    for at, row in enumerate(rows):
        heights = {name: _height(by_name.get(name)) for name in row if home[name] == at}
        depth, left = max(heights.values()), (width - sum(widths[at]) - _GAP * (len(row) - 1)) // 2
        places.append({})
        for name, span in zip(row, widths[at], strict=True):
            middle, start = left + span // 2, top + depth - heights.get(name, depth)
            places[at][name] = middle, start, top + depth
            if name in heights:
                shapes.append(_box(name, by_name.get(name), middle, start))
            else:
                shapes.append(tag("path", d=f"M{middle} {top}v{depth}", class_="wire"))
            left += span + _GAP
        top += depth + _RISE
    for at, (above, below) in enumerate(pairwise(places), start=1):
        for name, end in below.items():
            feeders = [name] if home[name] != at else by_name[name].feeders if name in by_name else []
            shapes[:0] = _wires(sorted(above[feeder] for feeder in feeders), end, arrows=home[name] == at)
    return tag(
        "svg", shapes, viewBox=f"0 0 {width} {top - _RISE + 2}", width=width, class_="diagram", aria_label="The model"
    )


def legend() -> Markup:
    looks = {"pretrained": "pretrained", "new": "new", "frozen": "frozen", "plain": "no weights"}
    return tag("p", (tag("span", tag("i", class_=f"key {it}"), words) for it, words in looks.items()), class_="legend")


def _rows(parts: Sequence[Part]) -> tuple[list[list[str]], Mapping[str, int]]:
    """Puts each box just above the first that it feeds, and returns each row's names and each name's own row.

    A name also stands in the rows that its wire passes, so that no wire runs behind a box.
    """
    feeders = {part.name: part.feeders for part in parts}
    height = dict.fromkeys(feeders, 0)
    for part in reversed(parts):
        for feeder in part.feeders:
            height[feeder] = max(height.get(feeder, 0), height[part.name] + 1)
    rows = [[name for name in height if not height[name]]]
    for level in range(max(height.values())):
        needed = (feeders.get(name, []) if height[name] == level else [name] for name in rows[-1])
        rows.append(list(dict.fromkeys(name for names in needed for name in names)))
    return rows[::-1], {name: len(rows) - 1 - level for name, level in height.items()}


def _wires(starts: list[tuple[int, int, int]], end: tuple[int, int, int], arrows: bool) -> Iterator[Markup]:
    for count, (x, _, y) in enumerate(starts):
        to_x, to_y = end[0] + min(40, _BOX // len(starts)) * (2 * count + 1 - len(starts)) // 2, end[1]
        bend = y + _RISE // 2 - 2
        yield tag("path", d=f"M{x} {y}C{x} {bend + 4} {to_x} {bend - 6} {to_x} {y + _RISE - 5}V{to_y}", class_="wire")
        if arrows:
            yield tag("path", d=f"M{to_x} {to_y}l-3.5-6h7z", class_="arrow")


def _captions(part: Part) -> list[str]:
    size = f" · {part.parameters:,}" if part.parameters else ""
    role = part.frozen or {"new": "", "": ""}.get(part.origin, "fine-tuned")
    state = ", ".join(filter(None, (part.origin, role)))
    return [part.kind + size, *filter(None, [state] if len(state) <= _LETTERS else [part.origin, role])]


def _height(part: Part | None) -> int:
    return 2 * _PADDING + _LINE * (1 + len(_captions(part))) if part else _PADDING + _LINE


def _box(name: str, part: Part | None, middle: int, top: int) -> Markup:
    texts = [name, *(_captions(part) if part else [])]
    look = "field" if part is None else {"": "plain", "new": "new"}.get(part.origin, "pretrained")
    width, baseline = (_BOX, top + _PADDING + 11) if part else (min(_BOX, 7 * cell_len(name) + 24), top + 14)
    return tag(
        "g",
        tag("title", "\n".join(texts)),
        tag("rect", x=middle - width // 2, y=top, width=width, height=_height(part), rx=6 if part else 10),
        (tag("text", _fitted(text), x=middle, y=baseline + _LINE * line) for line, text in enumerate(texts)),
        class_=look + " frozen" * bool(part and part.frozen),
    )


def _fitted(text: str) -> str:
    return text if cell_len(text) <= _LETTERS else set_cell_size(text, _LETTERS - 2) + "…"
