"""A model's components and wires, as inline SVG that reads from the top down."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rich.cells import cell_len, set_cell_size

from expframe.report.markup import Markup, tag
from expframe.report.parts import Part

_BOX, _LANE, _GAP, _RISE = 204, 8, 14, 22
_LINE, _PADDING = 15, 6
_LETTERS = 31


@dataclass
class _Slot:
    """A box, or a lane in which its wire passes a row, so that no wire runs behind a box."""

    name: str
    is_box: bool
    feeders: list[str]
    """In the row above."""
    middle: int = 0
    width: int = 0
    top: int = 0
    bottom: int = 0


def diagram(parts: Sequence[Part]) -> Markup:
    by_name = {part.name: part for part in parts}
    rows = _rows(parts)
    _spread(rows, by_name)
    shapes, top = list[Markup](), 2
    for row in rows:
        bottom = top + max(_height(by_name.get(it.name)) for it in row.values() if it.is_box)
        for slot in row.values():
            slot.top, slot.bottom = bottom - _height(by_name.get(slot.name)) if slot.is_box else top, bottom
            lane = tag("path", d=f"M{slot.middle} {top}V{bottom}", class_="wire")
            shapes.append(_box(slot, by_name.get(slot.name)) if slot.is_box else lane)
        top = bottom + _RISE
    wires = (
        _wires([above[name] for name in it.feeders], it) for above, below in pairwise(rows) for it in below.values()
    )
    left = min(it.middle - it.width // 2 for row in rows for it in row.values()) - 2
    width = max(it.middle + it.width // 2 for row in rows for it in row.values()) + 2 - left
    frame = f"{left} 0 {width} {top - _RISE + 2}"
    return tag("svg", wires, shapes, viewBox=frame, width=width, class_="diagram", aria_label="The model")


def legend() -> Markup:
    looks = {"pretrained": "pretrained", "new": "new", "frozen": "frozen", "plain": "no weights"}
    return tag("p", (tag("span", tag("i", class_=f"key {it}"), words) for it, words in looks.items()), class_="legend")


def _rows(parts: Sequence[Part]) -> list[dict[str, _Slot]]:
    """From the top down. Each box stands just above the first that it feeds."""
    feeders = {part.name: part.feeders for part in parts}
    levels = dict.fromkeys(feeders, 0)
    for part in reversed(parts):
        for feeder in part.feeders:
            levels[feeder] = max(levels.get(feeder, 0), levels[part.name] + 1)
    rows: list[dict[str, _Slot]] = []
    names = [name for name, level in levels.items() if not level]
    while names:
        boxes = {name for name in names if levels[name] == len(rows)}
        rows.append({it: _Slot(it, it in boxes, feeders.get(it, []) if it in boxes else [it]) for it in names})
        names = [name for slot in rows[-1].values() for name in slot.feeders]
    return rows[::-1]


def _spread(rows: Sequence[dict[str, _Slot]], parts: Container[str]) -> None:
    """Centres each row above what it feeds."""
    centre = 0
    for row in reversed(rows):
        for slot in row.values():
            field = min(_BOX, 6 * cell_len(slot.name) + 24)
            slot.width = _LANE if not slot.is_box else _BOX if slot.name in parts else field
        left = centre - (sum(it.width + _GAP for it in row.values()) - _GAP) // 2
        for slot in row.values():
            slot.middle = left + slot.width // 2
            left += slot.width + _GAP
        fed = [slot for slot in row.values() if slot.feeders]
        centre = sum(it.middle * it.width for it in fed) // max(1, sum(it.width for it in fed))


def _wires(starts: list[_Slot], end: _Slot) -> Iterator[Markup]:
    for count, start in enumerate(sorted(starts, key=lambda it: it.middle)):
        x, y = start.middle, start.bottom
        port = end.middle + min(40, _BOX // len(starts)) * (2 * count + 1 - len(starts)) // 2
        yield tag("path", d=f"M{x} {y}C{x} {y + 13} {port} {y + 3} {port} {y + _RISE - 5}V{end.top}", class_="wire")
        if end.is_box:
            yield tag("path", d=f"M{port} {end.top}l-3.5-6h7z", class_="arrow")


def _captions(part: Part) -> list[str]:
    size = f" · {part.parameters:,}" if part.parameters else ""
    role = part.frozen or ("" if part.origin in ("new", "") else "fine-tuned")
    state = ", ".join(filter(None, (part.origin, role)))
    return [part.kind + size, *filter(None, [state] if len(state) <= _LETTERS else [part.origin, role])]


def _height(part: Part | None) -> int:
    return 2 * _PADDING + _LINE * (1 + len(_captions(part))) if part else _PADDING + _LINE


def _box(slot: _Slot, part: Part | None) -> Markup:
    texts = [slot.name, *(_captions(part) if part else [])]
    look = "field" if part is None else {"": "plain", "new": "new"}.get(part.origin, "pretrained")
    middle, width, top = slot.middle, slot.width, slot.top
    baseline = top + (17 if part else 14)
    return tag(
        "g",
        tag("title", "\n".join(texts)),
        tag("rect", x=middle - width // 2, y=top, width=width, height=_height(part), rx=6 if part else 10),
        (tag("text", _fitted(text), x=middle, y=baseline + _LINE * line) for line, text in enumerate(texts)),
        class_=look + " frozen" * bool(part and part.frozen),
    )


def _fitted(text: str) -> str:
    return text if cell_len(text) <= _LETTERS else set_cell_size(text, _LETTERS - 2) + "…"
