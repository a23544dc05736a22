"""mode=predict: a line of output for each line of input."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

from expframe.core.console import progress
from expframe.core.errors import UserError, listing
from expframe.data.examples import read_records
from expframe.data.fields import as_line
from expframe.data.lines import decode_lines
from expframe.data.readers import FileReader
from expframe.files.inputs import check_exists
from expframe.files.outputs import open_output
from expframe.modes.job import Job
from expframe.modes.trained import TrainedModel

# Enough for sorting by length to pay, and few enough for input of any size to stream.
_BATCHES_AT_A_TIME = 32


def run(job: Job) -> None:
    config = job.written
    location = None if config.input == "-" else config.input
    with ExitStack() as stack:
        inputs = _inputs(job, location)
        output = stack.enter_context(open_output(config.output))
        trained = stack.enter_context(TrainedModel(config, job.folder))
        report = stack.enter_context(progress("Predicting", None)) if config.output else None
        typed = location is None and sys.stdin.isatty()
        done, size = 0, 1 if typed else _BATCHES_AT_A_TIME * config.decode.batch_size
        while chunk := list(islice(inputs, size)):
            origin = f"{location or 'standard input'}{f' after its first {done:,} examples' if done else ''}"
            output.write("".join(f"{as_line(answer)}\n" for answer in trained.predict(chunk, origin)).encode())
            output.flush()
            done += len(chunk)
            if report:
                report(done, "examples")


def _inputs(job: Job, location: str | None) -> Iterator[Any]:
    """A file like the training data, with or without its answers; or bare lines, where a model has one input."""
    data = job.written.data
    single = len(data.inputs) == 1
    if location is None and sys.stdin.isatty():
        if not single:
            raise UserError(f"this model takes the fields {listing(data.inputs)}. Name a file of them in input=FILE.")
        # Telling a file's form takes many lines, and someone who types wants an answer to each.
        return decode_lines(sys.stdin.buffer, "standard input", data.encoding)
    labels = [name for name, field in data.fields.items() if field.kind == "label" and field.answer]
    classes = {it for name in labels for it in job.folder.vocabulary(data.fields[name].vocab.same_as or name).tokens}
    reader = FileReader(data, "input", data.inputs, classes=classes)
    if location is None:
        return reader.read_stream(sys.stdin.buffer, "standard input")
    check_exists(location, models=False)
    if data.reader and (not single or data.fields[data.inputs[0]].kind == "array"):
        records = iter(read_records(data, "input", {"path": location}, data.inputs))
    else:
        records = reader.read({"path": location})
    # A file that cannot be read is refused before the model is loaded.
    return chain(list(islice(records, 1)), records)
