"""Makes records of the inputs that a program passes to `predict`: a list of values or of dicts, or a data frame."""

from collections.abc import Iterable, Mapping
from typing import Any

from expframe.config.data import DataConfig
from expframe.core import UserError, listing
from expframe.data.given_columns import GivenColumns, columns_of, is_frame, is_missing
from expframe.data.given_values import convert_column
from expframe.data.origins import Precedent
from expframe.data.readers.base import PREDICTION_SPLIT, InputFile, ReadRequest

_FRAME = "the data frame"
_ADVICE = "Drop the example, or give it a value."


def as_records(inputs: Iterable[Any], data: DataConfig, precedent: Precedent) -> list[Any]:
    """One record for each example. What would be gone through by its letters, keys or column names is refused."""
    request = ReadRequest(data, PREDICTION_SPLIT, data.inputs, precedent)
    if is_frame(inputs):
        return _rows_of_table(columns_of(inputs, _FRAME), InputFile(request, _FRAME))
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
        raise UserError(f"predict takes a list of inputs, as in predict([{inputs!r:.40}]).")
    records = list(inputs)
    if records and isinstance(records[0], Mapping) and not records[0].keys() >= set(data.inputs):
        # They may have the keys of the training data's columns, in place of the fields' names.
        file = InputFile(request, "inputs")
        if None not in _find_columns(columns_of(records[:1], file.location).names, file).values():
            return _rows_of_table(columns_of(records, file.location), file)
    for number, record in enumerate(records, 1):
        values = record if isinstance(record, Mapping) else dict.fromkeys(data.inputs, record)
        for name in data.inputs:
            if name in values and is_missing(values[name]):
                raise UserError(f"inputs, example {number:,}: field {name} is {values[name]}. {_ADVICE}")
    return records


def _find_columns(names: list[str], file: InputFile) -> dict[str, int | None]:
    """By the name that the config or the training data gave each. Nothing is guessed."""
    found = {field: [file.find_column(name, names) for name in file.keys_of(field)] for field in file.fields}
    return {field: next((place for place in places if place is not None), None) for field, places in found.items()}


def _rows_of_table(given: GivenColumns, file: InputFile) -> list[dict[str, Any]]:
    places = _find_columns(given.names, file)
    if len(given.names) == len(file.wanted) == 1 and set(places.values()) == {None}:
        file.expect_whole_values()
        places = dict.fromkeys(file.fields, 0)
    columns = []
    for name, field in file.fields.items():
        if (place := places[name]) is None:
            raise UserError(
                f"{given.origin} has no column for the field {field.name}. "
                f"Rename the right one of these to {file.keys_of(name)[0]}: {listing(given.names)}."
            )
        cells = given.cells(place)
        for row in (row for row, cell in enumerate(cells) if is_missing(cell)):
            raise UserError(
                f"{given.origin}, example {row + 1:,}: field {field.name} is {cells[row]} "
                f'(column "{given.names[place]}", index {given.index[row]!r}). {_ADVICE}'
            )
        columns.append(convert_column(given, place, field, cells, range(len(cells))))
    return [dict(file.record(values, 0)) for values in zip(*columns, strict=True)]
