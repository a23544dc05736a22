"""Prediction from a file, a pipe or a terminal, to tab-separated lines or to CoNLL, in the order of the inputs."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO, cast

from expframe.config.data import DataConfig
from expframe.config.decode import DecodeConfig
from expframe.config.schema import Config
from expframe.core import UserError, listing, progress, tell
from expframe.data.fields import declare_fields, format_value
from expframe.data.readers.base import PREDICTION_SPLIT, ReadRequest, Record
from expframe.data.readers.lines import PlainLinesReader
from expframe.data.reading import read_files, read_records, read_stream
from expframe.files.inputs import check_exists
from expframe.files.outputs import open_output
from expframe.files.pipes import PacedStream
from expframe.files.text import decode_lines
from expframe.inference.conll import conll_formatter
from expframe.inference.predictor import Ranked
from expframe.inference.trained import TrainedModel
from expframe.runs import RunFolder
from expframe.runs.corpus import precedent_of

# Enough for sorting by length to pay, and few enough for input of any size to stream.
BATCHES_PER_CHUNK = 32
# A pretrained model can write these, and an answer must stay on its line.
_ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r"})

Respond = Callable[[list[Any], str, int], Iterable[str]]
"""From a chunk of examples, what messages call them, and how many came before, to the text to write for each."""


def stream_predictions(config: Config, folder: RunFolder) -> None:
    def prepare(trained: TrainedModel) -> Respond:
        as_conll = conll_formatter(config, trained.model, trained.predictor.heads.choose())

        def respond(chunk: list[Any], origin: str, before: int) -> Iterator[str]:
            lists = trained.rank(chunk, origin, before)
            for number, (given, ranked) in enumerate(zip(chunk, lists, strict=True), before + 1):
                yield as_conll(given, ranked[0][0]) if as_conll else _format_answers(number, ranked, config.decode)

        return respond

    location = None if config.input == "-" else config.input_location
    stream(config, folder, partial(read_inputs, config.data, folder, location), prepare, "Predicting")


def stream(
    config: Config,
    folder: RunFolder,
    read: Callable[[Callable[[], None]], Iterator[Any]],
    prepare: Callable[[TrainedModel], Respond],
    activity: str,
) -> None:
    """Responds to the input a chunk at a time, and at once whenever a pipe pauses, as its writer may be waiting.

    `read` is given the function to call at such a pause. `prepare` may refuse the model before any input is awaited.
    """
    location = listing(config.input.values()) if isinstance(config.input, dict) else config.input_location
    pending: list[Any] = []
    answered = 0

    def answer_pending() -> None:
        nonlocal answered
        if not pending:
            return
        for text in respond(
            pending, describe_chunk(None if location == "-" else location, pending, answered), answered
        ):
            output.write(text.encode())
        output.flush()
        answered += len(pending)
        pending.clear()
        if report:
            report(answered, "examples")

    with ExitStack() as stack:
        inputs = read(answer_pending)
        output = stack.enter_context(open_output(config.output))
        respond = prepare(stack.enter_context(TrainedModel(config, folder)))
        report = stack.enter_context(progress(activity, None)) if config.output else None
        for record in inputs:
            pending.append(record)
            if len(pending) == BATCHES_PER_CHUNK * config.decode.batch_size:
                answer_pending()
        answer_pending()


def describe_chunk(location: str | None, chunk: list[Any], before: int) -> str:
    """What messages call the examples of an input that follow `before` others."""
    # Lines are numbered from the start of the file, and examples from the start of this chunk.
    has_lines = isinstance(chunk[0], Record) and chunk[0].line > 0
    offset = f" after its first {before:,} examples" if before and not has_lines else ""
    return f"{location or 'standard input'}{offset}"


def _format_answers(number: int, ranked: Ranked, decode: DecodeConfig) -> str:
    """A line for each answer: the input's number if it may have several, the score if asked for, and the answer."""
    start = f"{number}\t" if decode.n_best > 1 else ""
    rows = ((score, answer) if decode.scores else (answer,) for answer, score in ranked)
    return "".join(start + "\t".join(format_value(cell).translate(_ESCAPES) for cell in row) + "\n" for row in rows)


def read_inputs(
    data: DataConfig,
    run: RunFolder,
    location: str | None,
    idle: Callable[[], None] | None = None,
    answers: bool = False,
) -> Iterator[Any]:
    """A file like the training data, with or without its answers; or bare lines, where a model has one input.

    `idle` is called before each read that would wait, so that the examples so far can be answered. With `answers`,
    the file must have those, and they are read too.
    """
    fields, names = declare_fields(data), list(data.fields) if answers else data.inputs
    has_one_input = len(names) == 1
    if location is None and sys.stdin.isatty():
        if not has_one_input:
            raise UserError(f"this model takes the fields {listing(names)}. Name a file of them in input=FILE.")
        # Telling a file's format takes many lines, and someone who types wants an answer to each.
        typed = cast(BinaryIO, PacedStream(sys.stdin.buffer, idle)) if idle else sys.stdin.buffer
        return decode_lines(typed, "standard input", data.encoding)
    # Where rows have labels or a number, a file is recognised as a test set is. Elsewhere blank cells are an example,
    # which only prediction's reading keeps.
    has_labels = answers and any(field.is_scalar or field.is_label_set for field in fields.values())
    split = "test" if has_labels else PREDICTION_SPLIT
    request = ReadRequest(data, split, names, precedent_of(run, data), on_idle=idle)
    if location is None:
        return _showing_layout(read_stream(request, sys.stdin.buffer, "standard input"), request)
    check_exists(location, models=False)
    # A user's reader is not asked for what bare lines can give.
    if data.reader and (not has_one_input or fields[names[0]].holds_many_numbers):
        records = read_records(data, PREDICTION_SPLIT, {"path": location}, names)
    else:
        records = _showing_layout(read_files(request, {"path": location}), request)
    # The first record is read now, so that an unreadable file is refused before the model is loaded.
    return chain(list(islice(records, 1)), records)


def _showing_layout(records: Iterator[Any], request: ReadRequest) -> Iterator[Any]:
    """Says how the input is read once that is known, unless each of its lines is simply an example."""
    for first in islice(records, 1):
        for layout in request.layouts.values():
            if layout.form != PlainLinesReader.description:
                tell(f"{layout.file} is read as {layout}")
        yield first
    yield from records
