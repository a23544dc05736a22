"""Every reader, on the same examples in its own format. One more is added here only by its line in the registry."""

import gzip
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.config.structure import Plugin
from expframe.data.origins import Precedent
from expframe.data.readers import READERS, choose_reader
from expframe.data.readers.arrays import NpyReader, NpzReader
from expframe.data.readers.base import FormatReader, InputFile, ReadRequest
from expframe.data.readers.class_folders import ClassFoldersReader
from expframe.data.readers.conll import ConllReader, ConlluReader
from expframe.data.readers.frames import ArrowReader, ParquetReader
from expframe.data.readers.json_files import JsonLinesReader, JsonReader
from expframe.data.readers.labelled import LabelledReader
from expframe.data.readers.lines import PlainLinesReader
from expframe.data.readers.tables import TableReader
from expframe.data.readers.workbooks import WorkbookReader
from expframe.data.reading import collect, read_files, read_split
from expframe.runs.job import resolve
from tests.support import write_lines

FIELDS = {"text": FieldConfig(), "label": FieldConfig("label", answer=True)}
TAGGED = {"text": FIELDS["text"], "tags": FieldConfig("tags", answer=True)}
TEXTS, LABELS = ["bad day", "Un café, merci.", "good day"], ["neg", "pos", "pos"]
ROWS = list(zip(TEXTS, LABELS, strict=True))
RECORDS = [dict(zip(FIELDS, row, strict=True)) for row in ROWS]
FRAME = pl.DataFrame(RECORDS)


class ArrowLinesReader(FormatReader):
    description = "lines with an arrow"
    formats = ("arrows",)

    def recognise(self, file):
        return bool(file.sample_texts) and all(" => " in text for text in file.sample_texts)

    def records(self, file):
        return (file.record(text.split(" => ")[: len(file.fields)], number) for number, text in file.lines())


def write_tokens(file, row):
    sentences = ([row.format(number, word) for number, word in enumerate(text.split(), 1)] for text in TEXTS)
    write_lines(file.name, (line for sentence in sentences for line in [*sentence, ""]))


def write_class_folders(file):
    with zipfile.ZipFile(file, "w") as archive:
        for number, (text, label) in enumerate(ROWS):
            archive.writestr(f"{label}/{number}.txt", text)


# How to write the examples, and the fields that the format holds.
CASES = {
    NpzReader: (lambda file: np.savez(file, text=TEXTS, label=LABELS), FIELDS),
    NpyReader: (lambda file: np.save(file, TEXTS), ["text"]),
    ParquetReader: (FRAME.write_parquet, FIELDS),
    ArrowReader: (FRAME.write_ipc, FIELDS),
    WorkbookReader: (FRAME.write_excel, FIELDS),
    ClassFoldersReader: (write_class_folders, FIELDS),
    ConllReader: (lambda file: write_tokens(file, "{1} O"), TAGGED),
    ConlluReader: (lambda file: write_tokens(file, "{0}\t{1}\t_\tO" + "\t_" * 6), TAGGED),
    JsonReader: (lambda file: file.write(json.dumps(RECORDS, indent=1).encode()), FIELDS),
    JsonLinesReader: (lambda file: write_lines(file.name, map(json.dumps, RECORDS)), FIELDS),
    TableReader: (lambda file: write_lines(file.name, ["text;label", *map(";".join, ROWS)]), FIELDS),
    LabelledReader: (lambda file: write_lines(file.name, (f"{label} {text}" for text, label in ROWS)), FIELDS),
    PlainLinesReader: (lambda file: write_lines(file.name, TEXTS), ["text"]),
    ArrowLinesReader: (lambda file: write_lines(file.name, map(" => ".join, ROWS)), FIELDS),
}


@pytest.fixture(autouse=True)
def _registered():
    READERS.insert(2, ArrowLinesReader)
    yield
    READERS.remove(ArrowLinesReader)


@pytest.fixture(params=CASES, ids=lambda reader: reader.__name__)
def reader(request):
    return request.param


@pytest.fixture
def data(reader):
    write, names = CASES[reader]
    with Path("file").open("wb") as file:
        write(file)
    return DataConfig({name: (FIELDS | TAGGED)[name] for name in names}, {"path": "file"})


def assert_reads_the_examples(data):
    records = [record | {"tags": ["O"] * len(record["text"].split())} for record in RECORDS]
    assert read_split(data, "train").digest() == collect(records, data, list(data.fields), "list").digest()


def as_users_reader(data, reader):
    return replace(data, reader=Plugin(reader.__name__, reader, {}))


def test_no_reader_is_left_out_and_each_has_a_description_of_its_own():
    assert set(READERS) == set(CASES)
    assert len({reader.description for reader in READERS}) == len(READERS)


def test_it_is_chosen_by_content_and_reads_the_examples(reader, data):
    with InputFile(ReadRequest(data, "train", list(data.fields)), "file") as file:
        assert type(choose_reader(file)) is reader
    assert_reads_the_examples(data)


def test_prediction_takes_the_inputs_from_the_training_file(data):
    records = read_files(ReadRequest(data, "input", data.inputs, Precedent({"label": LABELS})), data.train)
    as_read = str.split if "tags" in data.fields else str
    assert list(records) == [{"text": as_read(text)} for text in TEXTS]


def test_it_serves_as_a_public_reader(reader, data):
    assert_reads_the_examples(as_users_reader(data, reader))


@pytest.mark.parametrize("reader", [reader for reader in CASES if reader is not NpzReader])
def test_compression_makes_no_difference(data):
    Path("file").write_bytes(gzip.compress(Path("file").read_bytes()))
    assert_reads_the_examples(data)


@pytest.mark.parametrize("reader", [reader for reader in CASES if reader.formats])
def test_data_format_can_name_it(reader, data):
    config = resolve(["+experiment=classify_w2v", f"data.format={reader.formats[0]}"]).raw_config
    assert_reads_the_examples(replace(data, format=config.data.format))


def test_a_file_in_no_format_is_refused(reader):
    write_lines("file", ["nothing"] * 3)
    fields = {"a": FieldConfig(), "b": FieldConfig()}
    with pytest.raises(UserError):
        read_split(as_users_reader(DataConfig(fields, {"path": "file"}), reader), "train")


def test_an_unknown_format_is_refused():
    with pytest.raises(UserError, match=r"data\.format must be auto or .*, not 'jsonlines'\. Did you mean jsonl\?"):
        resolve(["+experiment=classify_w2v", "data.format=jsonlines"])
