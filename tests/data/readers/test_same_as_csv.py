"""Parquet, Arrow, workbooks, folders and shards give what the same rows give in CSV."""

import json
import os
import re
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.data import cache, reading
from expframe.data.inspection import describe, is_corpus
from expframe.data.reading import read_split
from tests.data.readers.support import config, prediction_input, read, rows
from tests.data.support import advice, texts
from tests.hub import OLD, Handler, mock_hub
from tests.support import write_lines

TEXTS = ['He said "no", twice', "two\nlines", "NULL", "2024", "=1+1 café", *texts(19)]
FRAME = pl.DataFrame({"id": range(24), "text": TEXTS, "label": [3] * 12 + [10] * 12})


def write_stream(frame, path):
    """As Hugging Face's `datasets` does: in several batches, and with metadata."""
    table = pa.table(frame.to_dict(as_series=False)).replace_schema_metadata({"huggingface": "{}"})
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=5)


def write_book(path, **sheets):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(cells):
                sheet.write_row(number, 0, row)
            if name == "Hidden":
                sheet.hide()


def write_folders(frame, root):
    for number, text, label in frame.iter_rows():
        Path(root, str(label)).mkdir(parents=True, exist_ok=True)
        Path(root, str(label), f"{number}.txt").write_text(text, encoding="utf-8")


def write_shards(frame, write, pattern):
    for number, part in enumerate(frame.iter_slices(2)):
        write(part, pattern.replace("*", str(number)))


def saved_data_set(frame):
    Path("saved").mkdir()
    write_shards(frame, write_stream, "saved/data-*.arrow")
    for name in ("state.json", "dataset_info.json", "cache-1.arrow"):
        Path("saved", name).write_text("{}")


def packed(frame, form):
    write_folders(frame, "all/corpus/train")
    write_folders(frame[::2], "all/corpus/test")
    Path("all/corpus/train/3/.DS_Store").write_bytes(b"\0")
    shutil.make_archive("packed", form, "all")


def cut_csv(frame):
    frame[:12].write_csv("part-1.csv")
    frame[12:].select("label", "text").write_csv("part-2.csv")
    Path("part-3.csv").touch()


CELLS = [FRAME.columns, *FRAME.rows()]
FORMS = {
    "file.parquet": lambda: FRAME.write_parquet("file.parquet"),
    "file.arrow": lambda: FRAME.write_ipc("file.arrow", compression="zstd"),
    "stream": lambda: write_stream(FRAME, "stream"),
    "saved": lambda: saved_data_set(FRAME),
    "titled.xlsx": lambda: write_book("titled.xlsx", Data=[[], ["Reviews"], [], *CELLS], Empty=[], Hidden=[["x"]]),
    "book.xlsx#sheet=my data": lambda: write_book("book.xlsx", Notes=[["x"]], My_Data=CELLS),
    "folders": lambda: write_folders(FRAME, "folders"),
    "packed.tar.gz#member=corpus/train": lambda: packed(FRAME, "gztar"),
    "packed.zip#member=corpus/train/": lambda: packed(FRAME, "zip"),
    "part-*.parquet": lambda: write_shards(FRAME, pl.DataFrame.write_parquet, "part-*.parquet"),
    "part-?.csv": lambda: cut_csv(FRAME),
}


@pytest.mark.parametrize("location", FORMS)
def test_each_form_gives_the_examples_of_the_same_rows_in_csv(location):
    FRAME.write_csv("rows.csv")
    FORMS[location]()
    assert read(location).digest() == read("rows.csv").digest()
    assert prediction_input(location, config("rows.csv")) == [{"text": text} for text in TEXTS]
    assert is_corpus(location, DataConfig())
    assert "; 24 examples" in describe(location, DataConfig())


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Int16, pl.Decimal(5, 2)])
def test_numbers_of_any_type_and_unnamed_columns_are_read_as_in_csv(dtype):
    frame = pl.DataFrame({"stars": pl.Series([0.1, 2, 3.75]).cast(dtype), "review": TEXTS[-3:]})
    frame.write_csv("rows.csv")
    frame.write_parquet("file")
    for kind in ("number", "label"):
        assert read("file", kind).digest() == read("rows.csv", kind, text=2, label=1, header=True).digest()


def test_nested_columns_have_dotted_names_and_lists_stay_lists():
    pl.DataFrame([{"id": 1, "sentence": {"words": ["Ann", "runs"]}, "tags": ["B", "O"]}]).write_parquet("file")
    assert rows("file", "tags", text="sentence.words") == [("Ann runs", ["B", "O"])]


def test_an_array_column_keeps_its_shape_and_type():
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    pl.DataFrame({"x": pl.Series(images)}).write_parquet("file")
    values = read_split(DataConfig({"x": FieldConfig("array")}, {"path": "file"}), "train").columns["x"].values
    np.testing.assert_array_equal(values, images, strict=True)


def test_a_null_names_its_row_and_column_and_the_advice_drops_it():
    pl.DataFrame({"text": ["a", "b", "c"], "label": ["x", None, "y"]}).write_parquet("file")
    with pytest.raises(UserError, match="file, row 2: column label is null") as error:
        read("file")
    assert advice(error.value) == ["data.fields.label.ignore=['null']"]
    assert rows("file", ignore=["null"]) == [("a", ["x"]), ("c", ["y"])]
    pl.DataFrame({"text": ["a", None], "label": ["x", "-"]}).write_parquet("file")
    assert rows("file", ignore=["-"]) == [("a", ["x"])]


@pytest.mark.parametrize("location", ["file.parquet", "titled.xlsx"])
def test_an_unknown_column_lists_those_that_there_are(location):
    FORMS[location]()
    with pytest.raises(UserError, match=rf"{location}(, row 4)?: no column is called body\. The columns are id"):
        read(location, text="body")


@pytest.mark.parametrize("location", ["file.parquet", "file.arrow", "stream", "titled.xlsx"])
def test_a_file_that_was_cut_short_is_named(location):
    FORMS[location]()
    os.truncate(location, Path(location).stat().st_size - 41)
    with pytest.raises(UserError, match=f"{location} cannot be"):
        read(location)


def test_a_sheet_must_be_chosen_among_several_and_must_exist():
    write_book("book.xlsx", Train=CELLS, Test=[["Title"], ["text", "label"], ["a", "1"], ["b", "high"]])
    with pytest.raises(UserError, match=r"2 sheets: Train, Test\. Choose one, as in .*book\.xlsx#sheet=Train"):
        read("book.xlsx")
    with pytest.raises(UserError, match=r"has no sheet Tset\. Did you mean Test"):
        read("book.xlsx#sheet=Tset")
    with pytest.raises(UserError, match="sheet=Test, row 4: field label"):
        read("book.xlsx#sheet=Test", "number")
    FRAME.write_csv("rows.csv")
    with pytest.raises(UserError, match="only an Excel workbook has sheets"):
        read("rows.csv#sheet=Test")


def test_a_file_of_columns_cannot_stand_for_one_field():
    FRAME.write_parquet("file")
    with pytest.raises(UserError, match=r"Name it in data\.train\.path"):
        read_split(DataConfig(config("").fields, {"text": "file", "label": "file"}), "train")


def test_folders_of_several_splits_ask_which_is_meant():
    packed(FRAME, "gztar")
    for location, example in (("all", "all/corpus/train"), ("packed.tar.gz", "packed.tar.gz#member=corpus/train")):
        with pytest.raises(UserError, match=f"each of corpus/test, corpus/train. Choose one, as in .*{example}$"):
            read(location)


def test_other_files_and_an_unlabelled_folder_are_pointed_out_and_a_bad_file_is_named(capsys):
    write_folders(FRAME.with_columns(pl.col("label").cast(pl.String).replace("3", "unsup")), "folders")
    write_lines("folders/urls.txt", ["x"])
    assert len(read("folders")) == 24
    assert re.search(r"skipped.*urls\.txt(.|\n)*label\.ignore=\['unsup'\]", capsys.readouterr().err)
    assert len(read("folders", ignore=["unsup"])) == 12
    Path("folders/10/20.txt").write_bytes(b"caf\xe9")
    with pytest.raises(UserError, match=r"10/20\.txt, line 1: this is not utf-8"):
        read("folders")


def test_an_example_knows_its_shard_and_a_folder_of_shards_gets_a_pattern():
    Path("parts").mkdir()
    write_shards(FRAME, pl.DataFrame.write_parquet, "parts/*.parquet")
    assert read("parts/*.parquet").where(21, "text").endswith("parts/10.parquet, row 2")
    with pytest.raises(UserError, match=r"is a folder.*parts/\*\.parquet"):
        read("parts")
    with pytest.raises(UserError, match=r"data\.train\.path: .*\*\.csv does not exist, and matches no file"):
        read("parts/*.csv")
    write_lines("parts/README", ["Some notes on the data"])
    with pytest.raises(UserError, match=r"README is read as lines of a label and a text, but 0\.parquet as Parquet"):
        read("parts/*")


def test_a_name_with_the_marks_of_a_pattern_is_a_name_if_it_exists():
    Path("data [new]").mkdir()
    FRAME.write_csv("data [new]/a[1].csv")
    assert len(read("data [new]/a[1].csv")) == len(read("data [new]/*.csv")) == 24


def test_shards_of_parallel_files_are_paired():
    for name in ("1.en", "1.de", "2.en", "2.de"):
        write_lines(name, [name])
    data = DataConfig(config("").fields, {"text": "*.en", "label": "*.de"})
    assert read_split(data, "train").columns["label"].types == ["1.de", "2.de"]
    Path("2.de").unlink()
    with pytest.raises(UserError, match=r"\*\.en matches 2 and .*\*\.de matches 1"):
        read_split(data, "train")


@pytest.mark.parametrize(
    ("location", "change"),
    [
        ("part-*.parquet", lambda: FRAME[:1].write_parquet("part-12.parquet")),
        ("part-*.parquet", lambda: Path("part-0.parquet").rename("part-99.parquet")),
        ("folders", lambda: Path("folders/3").rename("folders/4")),
        ("folders", lambda: Path("folders/3/0.txt").write_text("new")),
        ("book.xlsx#sheet=my data", lambda: write_book("book.xlsx", My_Data=CELLS[:-1])),
    ],
)
def test_the_cache_serves_until_something_changes(location, change, monkeypatch):
    monkeypatch.setattr(cache, "_SMALLEST_BYTES", 0)
    FORMS[location]()
    first = read(location)
    with monkeypatch.context() as patch:
        patch.delattr(reading, "_parse")
        again = read(location)
    assert (again.digest(), again.where(23, "text")) == (first.digest(), first.where(23, "text"))
    change()
    assert read(location).digest() != first.digest()


def test_the_cache_tells_sheets_apart(monkeypatch):
    monkeypatch.setattr(cache, "_SMALLEST_BYTES", 0)
    write_book("book.xlsx", A=CELLS, B=CELLS[:5])
    assert [len(read(f"book.xlsx#sheet={name}")) for name in "ABA"] == [24, 4, 24]


@pytest.fixture
def hub(monkeypatch):
    """The stand-in, with org/tiny as a data set."""
    serve_file = Handler.do_HEAD

    def serve(self: BaseHTTPRequestHandler):
        if not self.path.startswith("/api/datasets/org/tiny"):
            self.path = self.path.removeprefix("/datasets")
            return serve_file(self)
        siblings = [{"rfilename": name} for name in self.server.files[OLD]]
        body = json.dumps({"id": "org/tiny", "sha": OLD, "siblings": siblings}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    monkeypatch.setattr(Handler, "do_HEAD", serve)
    parts = {"data/train-0.parquet": FRAME[:9], "data/train-1.parquet": FRAME[9:], "data/old/train-0.parquet": FRAME}
    files = {"rows.csv": FRAME.write_csv().encode()}
    for name, part in parts.items():
        part.write_parquet("part")
        files[name] = Path("part").read_bytes()
    with mock_hub({OLD: files}, monkeypatch) as server:
        yield server


def test_files_of_the_hub_are_read_by_name_revision_pattern_or_root_and_then_offline(hub, monkeypatch):
    FRAME.write_csv("rows.csv")
    digest, name = read("rows.csv").digest(), "hf://datasets/org/tiny"
    for location in (f"{name}/rows.csv", f"{name}@{OLD}/rows.csv", f"{name}/data/train-*.parquet"):
        assert read(location).digest() == digest
    assert read("data/*.parquet", root=name).digest() == digest
    assert len(prediction_input(f"{name}/**/train-0.parquet", config("rows.csv"))) == 24 + 9
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    assert read(f"{name}/rows.csv").digest() == digest


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("/test.csv", "org/tiny has no file test.csv"),
        ("/test-*", "matches no file. Those of org/tiny are: rows.csv"),
        ("", "names no file of a data set"),
        (f"/rows.csv#sha256={'0' * 64}", "has the sha256"),
    ],
)
def test_a_wrong_file_of_the_hub_is_named(hub, rest, message):
    with pytest.raises(UserError, match=re.escape(message)):
        read(f"hf://datasets/org/tiny{rest}")
