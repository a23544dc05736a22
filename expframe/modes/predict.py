"""mode=predict: answers to a file or a pipe, in the order of its examples."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any, BinaryIO, cast

from expframe.config.schema import DecodeConfig
from expframe.core.console import progress
from expframe.core.errors import UserError, listing
from expframe.data.examples import read_records
from expframe.data.fields import as_line
from expframe.data.lines import decode_lines
from expframe.data.pipes import Paced
from expframe.data.readers import FileReader
from expframe.files.inputs import check_exists
from expframe.files.outputs import open_output
from expframe.graph.inference import Ranked
from expframe.modes.job import Job
from expframe.modes.trained import TrainedModel

# Enough for sorting by length to pay, and few enough for input of any size to stream.
_BATCHES_AT_A_TIME = 32


def run(job: Job) -> None:
    config = job.written
    location = None if config.input == "-" else config.input
    waiting: list[Any] = []
    done = 0

    def answer() -> None:
        nonlocal done
        if not waiting:
            return
        origin = f"{location or 'standard input'}{f' after its first {done:,} examples' if done else ''}"
        for ranked in trained.rank(waiting, origin):
            done += 1
            output.write(_lines(done, ranked, config.decode).encode())
        output.flush()
        waiting.clear()
        if report:
            report(done, "examples")

    with ExitStack() as stack:
        inputs = _inputs(job, location, idle=answer)
        output = stack.enter_context(open_output(config.output))
        trained = stack.enter_context(TrainedModel(config, job.folder))
        report = stack.enter_context(progress("Predicting", None)) if config.output else None
        for record in inputs:
            waiting.append(record)
            if len(waiting) == _BATCHES_AT_A_TIME * config.decode.batch_size:
                answer()
        answer()


def _lines(number: int, ranked: Ranked, decode: DecodeConfig) -> str:
    """Columns between tabs: the input's number if it may have several lines, the score if asked for, the answer."""
    start = f"{number}\t" if decode.n_best > 1 else ""
    rows = ((score, answer) if decode.scores else (answer,) for answer, score in ranked)
    return "".join(start + "\t".join(map(as_line, row)) + "\n" for row in rows)


def _inputs(job: Job, location: str | None, idle: Callable[[], None]) -> Iterator[Any]:
    """A file like the training data, with or without its answers; or bare lines, where a model has one input."""
    data = job.written.data
    single = len(data.inputs) == 1
    if location is None and sys.stdin.isatty():
        if not single:
            raise UserError(f"this model takes the fields {listing(data.inputs)}. Name a file of them in input=FILE.")
        # Telling a file's form takes many lines, and someone who types wants an answer to each.
        return decode_lines(cast(BinaryIO, Paced(sys.stdin.buffer, idle)), "standard input", data.encoding)
    labels = [name for name, field in data.fields.items() if field.kind == "label" and field.answer]
    classes = {it for name in labels for it in job.folder.vocabulary(data.fields[name].vocab.same_as or name).tokens}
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
