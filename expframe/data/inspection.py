"""Describes a corpus file as training would read it, with the config's fields or with those that suit the file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from expframe.config.data import DataConfig, FieldConfig
from expframe.core import UserError
from expframe.data.checks import check_corpus
from expframe.data.columns import Examples
from expframe.data.corpus import Corpus
from expframe.data.fields import Field, build_fields, declare_fields, format_value
from expframe.data.findings import Finding, as_warnings, report
from expframe.data.readers import binary_reader, choose_reader, doubt_unsupported
from expframe.data.readers.base import BinaryReader, FormatReader, InputFile, ReadRequest
from expframe.data.readers.class_folders import ClassFoldersReader, class_roots
from expframe.data.readers.conll import ConllReader, ConlluReader
from expframe.data.readers.frames import ArrowReader, ParquetReader
from expframe.data.readers.labelled import LabelledReader
from expframe.data.readers.profiles import (
    Profile,
    column_settings,
    indicator_columns,
    is_number,
    likely_columns,
    normalise_name,
)
from expframe.data.reading import read_split
from expframe.data.summary import Fact, describe_corpus, describe_files, format_facts
from expframe.files.containers import SeveralMembers
from expframe.files.inputs import files_in, locate, open_input
from expframe.files.locations import parse_location
from expframe.files.shards import find_shards
from expframe.files.text import MAX_LINE_CHARS, detect_encoding

_EXAMPLES_SHOWN = 5
# The fields to choose from without a config. They are named as in the shipped experiments.
_TEXT = {"text": FieldConfig()}
_CLASSIFICATION = _TEXT | {"label": FieldConfig("label", answer=True)}
_MULTI_LABEL = _TEXT | {"label": FieldConfig("labels", answer=True)}
_MULTI_LABEL_EXPERIMENTS = "+experiment=multilabel_w2v or +experiment=multilabel_hf"
_REGRESSION = _TEXT | {"score": FieldConfig("number", answer=True)}
_SIMILARITY = _TEXT | {"other": FieldConfig()} | _REGRESSION
_TAGGING = {"text": FieldConfig(tokenizer="whitespace"), "tags": FieldConfig("tags", answer=True)}
_TRANSLATION = {"source": FieldConfig(), "target": FieldConfig(answer=True)}


def is_corpus(location: str, data: DataConfig) -> bool:
    """Whether a file holds examples, and not word vectors, which are binary, or lines of mostly numbers."""
    if parse_location(location).model:
        return False
    if find_shards(location) != [location]:
        return True
    if (path := locate(location)).is_dir():
        return bool(class_roots(files_in(path)))
    if not path.is_file():  # To look into a pipe would use it up.
        return bool(data.fields)
    if any(field.holds_many_numbers for field in declare_fields(data).values()):
        return True
    try:
        with open_input(location) as file:
            start = file.read(1 << 16)
    except SeveralMembers:
        return True  # It may be a workbook, or a folder for each class. If not, the message is the same for both.
    if any(re.match(reader.signature, start, re.DOTALL) for reader in (ParquetReader, ArrowReader)):
        return True
    text = start.decode(detect_encoding(start, data.encoding), "replace")
    lines = [line.split() for line in text.split("\n")[:20] if line.strip()]
    return not re.search("[\0-\x08]", text) and 2 * sum(map(_is_vector, lines)) < len(lines)


def describe(location: str, data: DataConfig) -> str:
    """How the file is read, its classes and its first examples. What training would refuse is only warned of."""
    data, settings = replace(data, train={"path": location}, dev={}, test={}, root=None), ""
    if not data.fields:
        data, settings = _with_likely_fields(replace(data, max_length=MAX_LINE_CHARS), find_shards(location)[0])
    examples = read_split(data, "train")
    corpus = Corpus.of(data, examples) if len(examples) > 1 else Corpus(data, examples, examples)
    fields = build_fields(
        data, lambda field: field.fit_vocabulary(corpus.counts(field.name)), lambda field: field.fit(corpus.train)
    )
    if len(examples) > 1:
        report(as_warnings(check_corpus(corpus, fields)), data.allow)
        facts = list(describe_corpus(corpus, fields))
    else:
        facts = list(describe_files(examples))
    lines = [
        location,
        format_facts(facts),
        "The first examples:",
        format_facts(list(_first_examples(examples, fields))),
    ]
    return "\n".join(lines + ([f"To train on these columns, add {settings}"] if settings else []))


def _is_vector(words: list[str]) -> bool:
    numbers = [word for word in words if is_number(word)]
    return is_number(words[-1]) and 2 * len(numbers) >= len(words) > 1 and (len(numbers) > 1 or "." in words[-1])


def _with_likely_fields(data: DataConfig, location: str) -> tuple[DataConfig, str]:
    """The config with the fields that suit the file, and the overrides that choose their columns, if any are needed."""
    probe = ReadRequest(replace(data, fields=_CLASSIFICATION), "train", list(_CLASSIFICATION))
    with InputFile(ReadRequest(replace(data, fields=_TAGGING), "train", list(_TAGGING)), location) as file:
        if not binary_reader(file):
            doubt_unsupported(file)
            readers = (reader() for reader in (ConlluReader, ConllReader) if file.format in ("auto", *reader.formats))
            if any(reader.recognise(file) for reader in readers):
                return replace(data, fields=_TAGGING), "+experiment=tag_w2v or +experiment=tag_hf"
    doubts: list[Finding] = []
    with InputFile(replace(probe, findings=doubts), location) as file:
        try:
            reader = choose_reader(file)
        except UserError:
            reader = None
        columns = reader.columns(file) if reader else []
        if any(len(re.findall(r"(?<!\S)__label__", text)) > 1 for text in _lines_of(reader, file)):
            return replace(data, fields=_MULTI_LABEL), _MULTI_LABEL_EXPERIMENTS
        has_classes = isinstance(reader, LabelledReader) and reader.labels(file).recurs
    if not columns:
        is_labelled = has_classes and not any(doubt.refuses for doubt in doubts)
        is_labelled |= isinstance(reader, ClassFoldersReader)
        return replace(data, fields=_CLASSIFICATION if is_labelled else _TEXT), ""
    data = replace(data, fields=_suited_fields(columns))
    fields, by_name = declare_fields(data), {normalise_name(str(column.key)) for column in columns}
    experiment = _MULTI_LABEL_EXPERIMENTS if data.fields == _MULTI_LABEL else ""
    if by_name >= set(fields):
        return data, experiment
    chosen: dict[str, Profile | list[Profile]] = dict(likely_columns(fields, columns))
    if experiment and (indicators := indicator_columns(columns)):
        chosen["label"] = indicators
    keys = {
        name: column.key if isinstance(column, Profile) else [part.key for part in column]
        for name, column in chosen.items()
    }
    fields_with_columns = {name: replace(config, column=keys[name]) for name, config in data.fields.items()}
    is_named = any(isinstance(column.key, str) for column in columns)
    settings = f"{column_settings(chosen)} {experiment}".rstrip()
    return replace(data, fields=fields_with_columns, header=is_named or data.header), settings


def _lines_of(reader: FormatReader | None, file: InputFile) -> list[str]:
    return [] if isinstance(reader, BinaryReader) else file.sample_texts


def _suited_fields(columns: list[Profile]) -> dict[str, FieldConfig]:
    names = {normalise_name(str(column.key)) for column in columns}
    labels = [column for column in columns if normalise_name(str(column.key)) == "label"]
    if any(column.holds_label_sets for column in labels or columns) or (not labels and indicator_columns(columns)):
        return _MULTI_LABEL
    for fields in (_CLASSIFICATION, _TRANSLATION, _SIMILARITY, _REGRESSION):
        if names >= set(fields):
            return fields
    useful = [column for column in columns if column.filled and not column.is_id]
    if len(useful) < 2:
        return _TEXT
    sentences = sum(column.is_text and column.words > 3 for column in useful)
    if sentences == 2 and any(column.has_fractions for column in useful):
        return _SIMILARITY
    if any(
        column.words <= 3 and column.distinct > 1 and column.recurs and not column.has_fractions for column in useful
    ):
        return _CLASSIFICATION
    if sum(column.is_text and column.words > 1 for column in useful) > 1:
        return _TRANSLATION
    return _REGRESSION if any(column.has_fractions for column in useful) else _CLASSIFICATION


def _first_examples(examples: Examples, fields: Mapping[str, Field]) -> Iterator[Fact]:
    first = examples.select(np.arange(min(len(examples), _EXAMPLES_SHOWN)))
    values = {name: field.references(first) for name, field in fields.items()}
    width = max(map(len, fields))
    for index in range(len(first)):
        shown = (f"{name:{width}}  {format_value(column[index]):.100}" for name, column in values.items())
        yield first.origin.place(index), "\n".join(shown)
