"""The examples that prediction is given."""

import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, cast

from expframe.config.data import DataConfig
from expframe.core.errors import UserError, listing
from expframe.data.readers import FileReader
from expframe.data.reading import read_records
from expframe.files.inputs import check_exists
from expframe.files.pipes import Paced
from expframe.files.text import decode_lines
from expframe.runs.fields import load_vocabulary
from expframe.runs.folder import RunFolder


def read_inputs(data: DataConfig, folder: RunFolder, location: str | None, idle: Callable[[], None]) -> Iterator[Any]:
    """A file like the training data, with or without its answers; or bare lines, where a model has one input."""
    single = len(data.inputs) == 1
    if location is None and sys.stdin.isatty():
        if not single:
            raise UserError(f"this model takes the fields {listing(data.inputs)}. Name a file of them in input=FILE.")
        # Telling a file's form takes many lines, and someone who types wants an answer to each.
        return decode_lines(cast(BinaryIO, Paced(sys.stdin.buffer, idle)), "standard input", data.encoding)
    labels = [name for name, field in data.fields.items() if field.kind == "label" and field.answer]
    classes = {it for name in labels for it in load_vocabulary(folder, data.fields[name].vocab.same_as or name).tokens}
    reader = FileReader(data, "input", data.inputs, classes=classes, idle=idle)
    if location is None:
        return reader.read_stream(sys.stdin.buffer, "standard input")
    check_exists(location, models=False)
    if data.reader and (not single or data.fields[data.inputs[0]].kind == "array"):
        records = iter(read_records(data, "input", {"path": location}, data.inputs))
    else:
        records = reader.read({"path": location})
    # A file that cannot be read is refused before the model is loaded.
    return chain(list(islice(records, 1)), records)
