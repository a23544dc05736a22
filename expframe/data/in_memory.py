"""Makes records of the inputs that a program passes: a list of values or of dicts, or a data frame."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from expframe.config.data import DataConfig
from expframe.core import UserError, listing
from expframe.data.origins import Precedent
from expframe.data.readers.base import PREDICTION_SPLIT, InputFile, ReadRequest

_NAME = "the data frame"


def as_records(inputs: Iterable[Any], data: DataConfig, precedent: Precedent) -> list[Any]:
    """One record for each example. What would be gone through by its letters, keys or column names is refused."""
    if isinstance(inputs, str | bytes | Mapping) or not (isinstance(inputs, Iterable) or hasattr(inputs, "columns")):
        raise UserError(f"predict takes a list of inputs, as in predict([{inputs!r:.40}]).")
    records = _rows_of_frame(inputs, data, precedent) if hasattr(inputs, "columns") else list(inputs)
    for number, record in enumerate(records, 1):
        values = record if isinstance(record, Mapping) else dict.fromkeys(data.inputs, record)
        for name in data.inputs:
            if name in values and _is_missing(values[name]):
                raise UserError(
                    f"inputs, example {number:,}: field {name} is {values[name]}. Drop the example, or give it a value."
                )
    return records


def _rows_of_frame(frame: Any, data: DataConfig, precedent: Precedent) -> list[dict[str, Any]]:
    """Of pandas, Polars or Arrow. Its columns are found as those of a file with a header are."""
    labels = list(getattr(frame, "column_names", frame.columns))
    names, file = list(map(str, labels)), InputFile(ReadRequest(data, PREDICTION_SPLIT, data.inputs, precedent), _NAME)
    columns = {}
    for field in file.fields:
        found = [index for name in file.keys_of(field) if (index := file.find_column(name, names)) is not None]
        if not found and not len(names) == len(data.inputs) == 1:
            raise UserError(
                f"{_NAME} has no column for the field {field}. Rename the right one of these: {listing(names)}."
            )
        columns[field] = np.asarray(frame[labels[found[0] if found else 0]])
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))
