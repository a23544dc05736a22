"""The log-probability of given answers, for examples from Python, from a file or a pipe, or from aligned files."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, count, islice, zip_longest
from typing import Any

import numpy as np

from expframe.config.data import DataConfig
from expframe.config.schema import Config
from expframe.core import UserError, listing, naming_key, warn
from expframe.data.columns import Examples
from expframe.data.fields import TokenField, format_value, token_fields
from expframe.data.readers import choose_reader
from expframe.data.readers.base import PREDICTION_SPLIT, InputFile, ReadRequest, Record
from expframe.data.readers.series import split_into_shards
from expframe.data.reading import collect, read_records
from expframe.files.inputs import check_exists
from expframe.inference.streaming import Respond, read_inputs, stream
from expframe.inference.trained import TrainedModel
from expframe.runs import RunFolder

_BREAKS = re.compile(r"[\t\n\r]")
# The syllables of Linear B and what follows them: letters that have no case, and that hardly any corpus holds.
_FIRST_RARE_LETTER = 0x10000


class Scorer:
    """Scores examples that have every field of a model. A head that has no probabilities is refused at once."""

    def __init__(self, trained: TrainedModel) -> None:
        trained.predictor.scores_of_answers(trained.session)
        self._trained, self._data = trained, trained.model.config.data
        self._has_warned = False
        texts = (
            field for field in token_fields(trained.model.fields).values() if field.is_text and field.config.answer
        )
        self._unknown = {field.name: found for field in texts if (found := self._unknown_word(field))}

    def score(self, records: Sequence[Any], origin: str) -> list[float]:
        """Each record is a mapping by field, or a lone field's value. Errors call them `origin`."""
        return self._score(self._collect(records, origin))

    def lines(self, records: Sequence[Any], origin: str, before: int) -> Iterator[str]:
        """For each record, its score and then its fields, between tabs."""
        examples = self._collect(records, origin)
        scores = self._score(examples)
        for index, (score, record) in enumerate(zip(scores, map(self._by_field, records), strict=True)):
            cells = (self._cell(name, record[name], examples, index) for name in self._data.fields)
            yield "\t".join([format_value(score), *cells]) + "\n"

    def _score(self, examples: Examples) -> list[float]:
        predictor = self._trained.predictor
        scores = predictor.score(self._trained.session, examples)
        if -math.inf in scores and predictor.predicts and not self._has_warned:
            field = self._trained.model.answer_field(predictor.heads.choose())
            if field.holds_classes:
                where, self._has_warned = examples.where(scores.index(-math.inf), field.name), True
                warn(f"{where}: field {field.name} has a class that training never had. All such examples score -inf.")
        return scores

    def _cell(self, name: str, value: Any, examples: Examples, index: int) -> str:
        """A value as it was given, if that was as text, and else as a prediction is written."""
        if not isinstance(value, str):
            (value,) = self._trained.model.fields[name].references(examples.select(np.array([index])))
        if name in self._unknown:
            value = value.replace(*reversed(self._unknown[name]))
        return _BREAKS.sub(" ", format_value(value))

    def _by_field(self, record: Any) -> Any:
        is_bare = len(self._data.fields) == 1 and not isinstance(record, Mapping)
        return dict.fromkeys(self._data.fields, record) if is_bare else record

    def _collect(self, records: Sequence[Any], origin: str) -> Examples:
        readable = (self._with_unknown_words(self._by_field(record)) for record in records)
        return collect(readable, self._data, list(self._data.fields), origin)

    def _unknown_word(self, field: TokenField) -> tuple[str, str] | None:
        """How an answer spells the unknown token, and a word that is read as that token.

        A tokenizer may split `<unk>` into three, where the decoder wrote one. There is nothing to mend if the tokenizer
        knows its own special tokens, or if the vocabulary can spell those characters, which are then ordinary text.
        """
        vocabulary = field.vocabulary
        if field.tokenizer.is_pretrained or (spelling := vocabulary.specials.get("unk")) is None:
            return None
        example = collect([{field.name: spelling}], self._data, [field.name], spelling)
        if vocabulary.unknown not in field.ids(example).flat(example.rows):
            return None
        letters = filter(str.isalpha, map(chr, count(_FIRST_RARE_LETTER)))
        return spelling, next(letter for letter in letters if letter not in vocabulary.tokens)

    def _with_unknown_words(self, record: Any) -> Any:
        if not isinstance(record, Mapping):  # `collect` refuses it.
            return record
        changed = {name: _replace(record[name], *pair) for name, pair in self._unknown.items() if name in record}
        if isinstance(record, Record):
            return Record((record | changed).items(), record.files, record.line, record.unit)
        return {**record, **changed}


def _replace(value: Any, old: str, new: str) -> Any:
    if isinstance(value, list):
        return [_replace(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def stream_scores(config: Config, folder: RunFolder) -> None:
    def read(idle: Callable[[], None]) -> Iterator[Any]:
        if isinstance(config.input, dict):
            return _read_aligned(config.data, config.input)
        location = None if config.input == "-" else config.input_location
        return read_inputs(config.data, folder, location, idle, answers=True)

    def prepare(trained: TrainedModel) -> Respond:
        return Scorer(trained).lines

    stream(config, folder, read, prepare, "Scoring")


def _read_aligned(data: DataConfig, files: Mapping[str, str]) -> Iterator[Any]:
    """The examples of a file for each field. Unlike in training, a line that is blank in every file is one too."""
    if data.reader:
        return read_records(data, PREDICTION_SPLIT, files, list(data.fields))
    if files.keys() != data.fields.keys():
        wanted = " ".join(f"input.{name}=FILE" for name in data.fields)
        raise UserError(f"input names files for {listing(files) or 'no field'}. Give {wanted}, or input=FILE for all.")
    for name, location in files.items():
        with naming_key(f"input.{name}"):
            check_exists(location, models=False)
    request = ReadRequest(data, PREDICTION_SPLIT, list(data.fields))
    records = chain.from_iterable(_zip_files(request, shard) for shard in split_into_shards(files, PREDICTION_SPLIT))
    # The first record is read now, so that an unreadable file is refused before the model is loaded.
    return chain(list(islice(records, 1)), records)


def _zip_files(request: ReadRequest, files: Mapping[str, str]) -> Iterator[Record]:
    with ExitStack() as stack:
        columns = [_values(stack.enter_context(InputFile(request, files[name], only=name)), name) for name in files]
        for number, values in enumerate(zip_longest(*columns), 1):
            if ended := [file for file, value in zip(files.values(), values, strict=True) if value is None]:
                raise UserError(
                    f"input: {ended[0]} ends after {number - 1:,} examples, and another file goes on. "
                    "They must match line for line."
                )
            yield Record(zip(files, values, strict=True), files, number)


def _values(file: InputFile, name: str) -> Iterator[Any]:
    """The rows of an array, or the lines of a text."""
    if reader := choose_reader(file):
        return (record[name] for record in reader.records(file))
    return (text for _, text in file.lines())
