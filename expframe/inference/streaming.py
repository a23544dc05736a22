"""Prediction from a file or a pipe of any length, to lines of tab-separated text in the order of the inputs."""

from contextlib import ExitStack
from typing import Any

from expframe.config.schema import Config, DecodeConfig
from expframe.core.console import progress
from expframe.data.fields import format_value
from expframe.files.outputs import open_output
from expframe.inference.inputs import read_inputs
from expframe.inference.predictor import Ranked
from expframe.inference.trained import TrainedModel
from expframe.runs.folder import RunFolder

# Enough for sorting by length to pay, and few enough for input of any size to stream.
_BATCHES_PER_CHUNK = 32


def stream_predictions(config: Config, folder: RunFolder) -> None:
    """Answers `config.input` a chunk at a time, and at once whenever a pipe pauses, as its writer may be waiting."""
    location = None if config.input == "-" else config.input
    pending: list[Any] = []
    answered = 0

    def answer_pending() -> None:
        nonlocal answered
        if not pending:
            return
        offset = f" after its first {answered:,} examples" if answered else ""
        for ranked in trained.rank(pending, f"{location or 'standard input'}{offset}"):
            answered += 1
            output.write(_format_answers(answered, ranked, config.decode).encode())
        output.flush()
        pending.clear()
        if report:
            report(answered, "examples")

    with ExitStack() as stack:
        inputs = read_inputs(config.data, folder, location, idle=answer_pending)
        output = stack.enter_context(open_output(config.output))
        trained = stack.enter_context(TrainedModel(config, folder))
        report = stack.enter_context(progress("Predicting", None)) if config.output else None
        for record in inputs:
            pending.append(record)
            if len(pending) == _BATCHES_PER_CHUNK * config.decode.batch_size:
                answer_pending()
        answer_pending()


def _format_answers(number: int, ranked: Ranked, decode: DecodeConfig) -> str:
    """A line for each answer: the input's number if it may have several, the score if asked for, and the answer."""
    start = f"{number}\t" if decode.n_best > 1 else ""
    rows = ((score, answer) if decode.scores else (answer,) for answer, score in ranked)
    return "".join(start + "\t".join(map(format_value, row)) + "\n" for row in rows)
