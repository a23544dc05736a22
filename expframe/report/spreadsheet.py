"""Writes rows for a spreadsheet, so that text stays text and numbers stay numbers."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from expframe.analysis.predictions import Predictions
from expframe.data.fields import format_value
from expframe.files.outputs import open_output

SEPARATORS = {".csv": ",", ".tsv": "\t"}

# What a spreadsheet may take for the start of a formula, with the full-width signs of East Asian versions.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


def delimited(rows: Iterable[Sequence[Any]], separator: str = ",") -> str:
    text = io.StringIO()
    # Quotes keep a text in one cell for a spreadsheet that also splits at semicolons or tabs.
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def write_predictions(predictions: Predictions, location: str) -> None:
    """A header and a row for each example, to a file with one of the suffixes in `SEPARATORS`."""
    records = predictions.records()
    rows = [list(records[0]), *([_cell(value) for value in record.values()] for record in records)]
    with open_output(location, "predictions") as file:
        # Without a byte order mark, Excel reads the file in the system's legacy encoding.
        file.write(delimited(rows, SEPARATORS[Path(location).suffix.lower()]).encode("utf-8-sig"))


def _cell(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, float):
        # What the model computed is a float32, whose shortest form has half as many digits.
        return float(format_value(value)) if float(np.float32(value)) == value else value
    return value if value is None or type(value) is int else format_value(value)


def _escape_formula(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\0", "\ufffd")
    return f"'{text}" if _FORMULA.match(text) else text
