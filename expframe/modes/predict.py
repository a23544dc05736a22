"""mode=predict: a line of output for each line of input."""

import sys
from contextlib import ExitStack
from itertools import islice

from expframe.core.console import progress
from expframe.core.errors import UserError, listing
from expframe.data.lines import decode_lines
from expframe.files.inputs import open_input
from expframe.files.outputs import open_output
from expframe.modes.job import Job
from expframe.modes.trained import TrainedModel

# Enough for sorting by length to pay, and few enough for input of any size to stream.
_BATCHES_AT_A_TIME = 32


def run(job: Job) -> None:
    config = job.config
    if len(config.data.inputs) != 1:
        raise UserError(f"mode=predict reads one field a line, and this model takes: {listing(config.data.inputs)}.")
    with ExitStack() as stack:
        location = None if config.input == "-" else config.input
        source = stack.enter_context(open_input(location)) if location else sys.stdin.buffer
        origin = location or "standard input"
        lines = decode_lines(source, origin, config.data.encoding)
        output = stack.enter_context(open_output(config.output))
        trained = stack.enter_context(TrainedModel(config, job.folder))
        report = stack.enter_context(progress("Predicting", None)) if config.output else None
        done, size = 0, 1 if source.isatty() else _BATCHES_AT_A_TIME * config.decode.batch_size
        while chunk := list(islice(lines, size)):
            output.write("".join(f"{answer}\n" for answer in trained.predict(chunk, origin)).encode())
            output.flush()
            done += len(chunk)
            if report:
                report(done, "lines")
