"""mode=predict: a line of output for each line of input."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

from expframe.config.schema import Config
from expframe.core.console import progress
from expframe.core.errors import UserError, listing
from expframe.data.examples import read_records
from expframe.data.fields import as_line
from expframe.data.lines import decode_lines
from expframe.files.inputs import check_exists, open_input
from expframe.files.outputs import open_output
from expframe.modes.job import Job
from expframe.modes.trained import TrainedModel

# Enough for sorting by length to pay, and few enough for input of any size to stream.
_BATCHES_AT_A_TIME = 32


def run(job: Job) -> None:
    config = job.written
    location = None if config.input == "-" else config.input
    with ExitStack() as stack:
        inputs = _inputs(config, location, stack)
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


def _inputs(config: Config, location: str | None, stack: ExitStack) -> Iterator[Any]:
    """Lines, where a model's one input is text or comes from a pipe; otherwise a file like its training data."""
    data = config.data
    if len(data.inputs) == 1 and (location is None or data.fields[data.inputs[0]].kind != "array"):
        source = stack.enter_context(open_input(location)) if location else sys.stdin.buffer
        return decode_lines(source, location or "standard input", data.encoding)
    if location is None:
        raise UserError(f"this model takes the fields {listing(data.inputs)}. Name a file that has them in input=FILE.")
    check_exists(location, models=False)
    return iter(read_records(data, "input", {"path": location}, data.inputs))
