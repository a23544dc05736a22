"""Makes one value of several columns: a text of its parts, or a set of labels of a 0/1 column for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from expframe.core import UserError
from expframe.data.fields import Field
from expframe.data.fields.base import short_repr


def as_indicator(cell: Any) -> bool | None:
    """What a cell of 1 or 0, or of true or false, says. None for any other."""
    text = str(cell).strip().lower()
    try:
        return {0.0: False, 1.0: True}.get(float(text))
    except ValueError:
        return {"false": False, "true": True}.get(text)


def parts_of(field: Field) -> dict[str, Field]:
    """The field once for each of its columns, as `text[1]` and `text[2]`, so that readers find each as any other."""
    if isinstance(columns := field.config.column, str | int | None):
        return {field.name: field}
    if not field.is_text and not field.is_label_set:
        advice = f" If each holds 0 or 1 for a label, add {field.key}.kind=labels." if field.holds_classes else ""
        raise UserError(f"{field.key}.column: a field of kind {field.config.kind} has one column.{advice}")
    return {
        f"{field.name}[{number}]": replace(field, config=replace(field.config, column=column))
        for number, column in enumerate(columns, 1)
    }


def combine(field: Field, names: Sequence[str], cells: Sequence[Any]) -> Any:
    """The field's value, given the names and the cells of its columns. Raises ValueError for a cell that cannot be."""
    return " ".join(map(_as_text, names, cells)) if field.is_text else _labels(names, cells)


def _as_text(name: str, cell: Any) -> str:
    items = cell if isinstance(cell, list) else [] if cell is None else [cell]
    if not all(isinstance(item, str | int | float) for item in items):
        raise ValueError(f"column {name} must be text, not {short_repr(cell)}.")
    return " ".join(map(str, items))


def _labels(names: Sequence[str], cells: Sequence[Any]) -> list[str]:
    labels = []
    for name, cell in zip(names, cells, strict=True):
        if (is_set := as_indicator(cell)) is None:
            raise ValueError(f"column {name} must be 0, 1, true or false, not {short_repr(cell)}.")
        if is_set:
            labels.append(name)
    return labels
