"""Reads the examples that `mode=predict` is given, from a file, a pipe or a terminal."""

import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, cast

from expframe.config.data import DataConfig
from expframe.core.errors import UserError, listing
from expframe.data.fields import declare_fields
from expframe.data.readers.base import PREDICTION_SPLIT, ReadRequest
from expframe.data.reading import read_files, read_records, read_stream
from expframe.files.inputs import check_exists
from expframe.files.pipes import PacedStream
from expframe.files.text import decode_lines
from expframe.runs.folder import RunFolder


def read_inputs(data: DataConfig, run: RunFolder, location: str | None, idle: Callable[[], None]) -> Iterator[Any]:
    """A file like the training data, with or without its answers; or bare lines, where a model has one input.

    `idle` is called before each read that would wait, so that the examples so far can be answered.
    """
    fields, has_one_input = declare_fields(data), len(data.inputs) == 1
    if location is None and sys.stdin.isatty():
        if not has_one_input:
            raise UserError(f"this model takes the fields {listing(data.inputs)}. Name a file of them in input=FILE.")
        # Telling a file's format takes many lines, and someone who types wants an answer to each.
        return decode_lines(cast(BinaryIO, PacedStream(sys.stdin.buffer, idle)), "standard input", data.encoding)
    labels = [name for name, field in fields.items() if field.config.answer and field.holds_classes and field.is_scalar]
    classes = {label for name in labels for label in run.load_token_field(name).vocabulary.tokens}
    request = ReadRequest(data, PREDICTION_SPLIT, data.inputs, classes=classes, on_idle=idle)
    if location is None:
        return read_stream(request, sys.stdin.buffer, "standard input")
    check_exists(location, models=False)
    # A user's reader is not asked for what bare lines can give.
    if data.reader and (not has_one_input or fields[data.inputs[0]].holds_many_numbers):
        records = read_records(data, PREDICTION_SPLIT, {"path": location}, data.inputs)
    else:
        records = read_files(request, {"path": location})
    # The first record is read now, so that an unreadable file is refused before the model is loaded.
    return chain(list(islice(records, 1)), records)
