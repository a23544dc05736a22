"""A model's components and wires, as inline SVG that reads from the top down."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rich.cells import cell_len, set_cell_size

from expframe.report.markup import Markup, tag
from expframe.report.stored import StoredComponent

_BOX_WIDTH, _LANE_WIDTH, _GAP, _ROW_GAP = 204, 8, 14, 22
_LINE_HEIGHT, _PADDING = 15, 6
_MOST_LETTERS = 31


@dataclass
class _Slot:
    """A place in a row: a box, or a lane that carries a wire past the row, so that no wire runs behind a box."""

    name: str
    is_box: bool
    inputs: list[str]
    """The slots in the row above that feed it."""
    middle: int = 0
    width: int = 0
    top: int = 0
    bottom: int = 0


def diagram(components: Sequence[StoredComponent]) -> Markup:
    by_name = {component.name: component for component in components}
    rows = _rows(components)
    _place_horizontally(rows, by_name)
    shapes, top = list[Markup](), 2
    for row in rows:
        bottom = top + max(_height(by_name.get(slot.name)) for slot in row.values() if slot.is_box)
        for slot in row.values():
            slot.top, slot.bottom = bottom - _height(by_name.get(slot.name)) if slot.is_box else top, bottom
            lane = tag("path", d=f"M{slot.middle} {top}V{bottom}", class_="wire")
            shapes.append(_box(slot, by_name.get(slot.name)) if slot.is_box else lane)
        top = bottom + _ROW_GAP
    wires = (
        _wires([above[name] for name in end.inputs], end) for above, below in pairwise(rows) for end in below.values()
    )
    left = min(slot.middle - slot.width // 2 for row in rows for slot in row.values()) - 2
    width = max(slot.middle + slot.width // 2 for row in rows for slot in row.values()) + 2 - left
    frame = f"{left} 0 {width} {top - _ROW_GAP + 2}"
    return tag("svg", wires, shapes, viewBox=frame, width=width, class_="diagram", aria_label="The model")


def legend() -> Markup:
    labels = {"pretrained": "pretrained", "new": "new", "frozen": "frozen", "plain": "no weights"}
    return tag("p", (tag("span", tag("i", class_=f"key {key}"), labels[key]) for key in labels), class_="legend")


def _rows(components: Sequence[StoredComponent]) -> list[dict[str, _Slot]]:
    """From the top down. Each box is placed one row above the highest box that it feeds."""
    inputs = {component.name: component.inputs for component in components}
    levels = dict.fromkeys(inputs, 0)
    for component in reversed(components):
        for source in component.inputs:
            levels[source] = max(levels.get(source, 0), levels[component.name] + 1)
    rows: list[dict[str, _Slot]] = []
    names = [name for name, level in levels.items() if not level]
    while names:
        boxes = {name for name in names if levels[name] == len(rows)}
        slots = (_Slot(name, name in boxes, inputs.get(name, []) if name in boxes else [name]) for name in names)
        rows.append({slot.name: slot for slot in slots})
        names = [name for slot in rows[-1].values() for name in slot.inputs]
    return rows[::-1]


def _place_horizontally(rows: Sequence[dict[str, _Slot]], components: Container[str]) -> None:
    """Centres each row above what it feeds."""
    centre = 0
    for row in reversed(rows):
        for slot in row.values():
            field = min(_BOX_WIDTH, 6 * cell_len(slot.name) + 24)
            slot.width = _LANE_WIDTH if not slot.is_box else _BOX_WIDTH if slot.name in components else field
        left = centre - (sum(slot.width + _GAP for slot in row.values()) - _GAP) // 2
        for slot in row.values():
            slot.middle = left + slot.width // 2
            left += slot.width + _GAP
        fed = [slot for slot in row.values() if slot.inputs]
        centre = sum(slot.middle * slot.width for slot in fed) // max(1, sum(slot.width for slot in fed))


def _wires(starts: list[_Slot], end: _Slot) -> Iterator[Markup]:
    for count, start in enumerate(sorted(starts, key=lambda slot: slot.middle)):
        x, y = start.middle, start.bottom
        port = end.middle + min(40, _BOX_WIDTH // len(starts)) * (2 * count + 1 - len(starts)) // 2
        yield tag("path", d=f"M{x} {y}C{x} {y + 13} {port} {y + 3} {port} {y + _ROW_GAP - 5}V{end.top}", class_="wire")
        if end.is_box:
            yield tag("path", d=f"M{port} {end.top}l-3.5-6h7z", class_="arrow")


def _captions(component: StoredComponent) -> list[str]:
    if component.same_as:
        return [component.class_name, f"same as {component.same_as}"]
    size = f" · {component.parameters:,}" if component.parameters else ""
    role = component.frozen or ("" if component.origin in ("new", "") else "fine-tuned")
    if component.has_lora:
        role = f"LoRA {component.frozen}".strip()
    state = ", ".join(filter(None, (component.origin, role)))
    lines = [state] if len(state) <= _MOST_LETTERS else [component.origin, role]
    return [component.class_name + size, *filter(None, lines)]


def _height(component: StoredComponent | None) -> int:
    return 2 * _PADDING + _LINE_HEIGHT * (1 + len(_captions(component))) if component else _PADDING + _LINE_HEIGHT


def _box(slot: _Slot, component: StoredComponent | None) -> Markup:
    texts = [slot.name, *(_captions(component) if component else [])]
    css_class = "field" if component is None else {"": "plain", "new": "new"}.get(component.origin, "pretrained")
    middle, width, top = slot.middle, slot.width, slot.top
    baseline = top + (17 if component else 14)
    return tag(
        "g",
        tag("title", "\n".join(texts)),
        tag("rect", x=middle - width // 2, y=top, width=width, height=_height(component), rx=6 if component else 10),
        (tag("text", _truncated(text), x=middle, y=baseline + _LINE_HEIGHT * line) for line, text in enumerate(texts)),
        class_=f"{css_class} frozen" if component and component.frozen else css_class,
    )


def _truncated(text: str) -> str:
    return text if cell_len(text) <= _MOST_LETTERS else set_cell_size(text, _MOST_LETTERS - 2) + "…"
