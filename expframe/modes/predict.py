"""mode=predict: answers to a file or a pipe, in the order of its examples."""

from contextlib import ExitStack
from typing import Any

from expframe.config.schema import DecodeConfig
from expframe.core.console import progress
from expframe.data.fields import format_value
from expframe.files.outputs import open_output
from expframe.inference.inputs import read_inputs
from expframe.inference.predictor import Ranked
from expframe.inference.trained import TrainedModel
from expframe.runs.job import Job

# Enough for sorting by length to pay, and few enough for input of any size to stream.
_BATCHES_AT_A_TIME = 32


def run(job: Job) -> None:
    config = job.raw_config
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
        inputs = read_inputs(config.data, job.folder, location, idle=answer)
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
    return "".join(start + "\t".join(map(format_value, row)) + "\n" for row in rows)
