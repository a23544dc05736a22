"""Several labels for one example, and several columns for one field."""

import json
import re

import polars as pl
import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.data.inspection import describe
from tests.data.readers.support import config, prediction_input, read, rows
from tests.data.support import advice, texts
from tests.support import write_lines

NAMES = ["anger", "joy", "love"]
SETS = [["joy"], ["anger", "love"], ["love"], ["joy", "love"], ["anger"]] * 4
ROWS = list(zip(texts(len(SETS)), SETS, strict=True))
INDICATORS = pl.DataFrame([{"text": text} | {name: int(name in names) for name in NAMES} for text, names in ROWS])


@pytest.mark.parametrize(
    "line",
    [
        lambda text, names: json.dumps({"text": text, "label": names}),
        lambda text, names: f"{text}\t{','.join(names)}",
        lambda text, names: f"{'|'.join(names)}\t{text}",
        lambda text, names: f'{text},"{names}"',
        lambda text, names: f"{','.join(names)} {text}",
        lambda text, names: f"{text}\t{', '.join(names)}\tid{abs(hash(text))}",
    ],
)
def test_label_sets_are_read_from_lists_and_cells(line):
    write_lines("file", [line(*row) for row in ROWS])
    assert rows("file", "labels") == ROWS


@pytest.mark.parametrize("line", ["{labels} {text}", "{text} {labels}", "{labels}\t{text}"])
def test_a_line_may_have_several_marked_labels(line):
    marked = [(text, [f"__label__{name}" for name in names]) for text, names in ROWS]
    write_lines("file", [line.format(labels=" ".join(names), text=text) for text, names in marked])
    assert rows("file", "labels") == marked
    assert prediction_input("file", config("file", "labels")) == [{"text": text} for text, _ in ROWS]
    assert "a multi-label corpus" in describe("file", DataConfig())


def test_several_labels_for_a_field_of_one_name_the_override():
    write_lines("file", ["__label__a fine", "__label__a __label__b both"])
    with pytest.raises(UserError, match=r"line 2: .*multi-label") as error:
        read("file")
    assert advice(error.value) == ["data.fields.label.kind=labels"]


def test_ids_beside_the_labels_are_left_out_with_a_word_also_in_a_short_file(capsys):
    lines = [
        f"{text}\t{','.join(str(NAMES.index(name)) for name in names)}\te{len(text)}x{row}"
        for row, (text, names) in enumerate(ROWS)
    ]
    write_lines("train", lines)
    assert rows("train", "labels")[1] == (ROWS[1][0], ["0", "2"])
    assert "text is taken to be column 1 and label column 2" in capsys.readouterr().err
    write_lines("input", lines[1:3])
    assert prediction_input("input", config("train", "labels")) == [{"text": text} for text, _ in ROWS[1:3]]


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet", "write_excel"])
@pytest.mark.parametrize("dtype", [pl.Int8, pl.Boolean, pl.Float32])
def test_a_column_for_each_label_gives_the_names_of_those_that_are_set(write, dtype):
    getattr(INDICATORS.cast(dict.fromkeys(NAMES, dtype)), write)("file.xlsx")
    assert rows("file.xlsx", "labels", label=NAMES) == ROWS


def test_numbered_columns_take_their_names_from_the_header_and_advice_lists_them():
    INDICATORS.write_csv("file")
    assert rows("file", "labels", label=[2, 3, 4]) == ROWS
    with pytest.raises(UserError) as error:
        read("file", "labels")
    assert advice(error.value) == ["data.fields.label.column=[anger,joy,love]"]
    assert "data.fields.label.column=[anger,joy,love]" in describe("file", DataConfig())


@pytest.mark.parametrize("cell", ["-1", "", "yes"])
def test_a_cell_that_is_neither_0_nor_1_names_its_place_unless_it_is_ignored(cell):
    write_lines("file", ["text,a,b", "fine,0,0", f"odd,1,{cell}"])
    with pytest.raises(UserError, match=f"file, line 3: column b must be 0, 1, true or false, not '{cell}'"):
        read("file", "labels", label=["a", "b"])
    assert rows("file", "labels", label=["a", "b"], ignore=[cell]) == [("fine", [])]


ARTICLES = pl.DataFrame({"label": ["a", "b", "a"], "title": ["Big news", "Old", "1984"], "body": ["x, y", "", "z z"]})
JOINED = [("Big news x, y", ["a"]), ("Old", ["b"]), ("1984 z z", ["a"])]


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_json", "write_ipc", "write_excel"])
def test_several_columns_make_one_text_in_training_and_prediction(write):
    getattr(ARTICLES, write)("file.xlsx")
    assert rows("file.xlsx", text=["title", "body"]) == JOINED
    assert 'text = "title" + "body"' in str(read("file.xlsx", text=["title", "body"]).origin.layouts[0])
    records = prediction_input("file.xlsx", config("file.xlsx", text=["title", "body"]))
    assert [record["text"].strip() for record in records] == [text for text, _ in JOINED]


@pytest.mark.parametrize("columns", [{"text": [2, 3], "label": 1}, {"text": ["title", "body"]}])
def test_a_model_of_joined_columns_still_takes_bare_lines(columns):
    ARTICLES.write_csv("train", include_header="label" not in columns)
    assert rows("train", **columns) == JOINED
    write_lines("input", lines := ["good, really", "bad, sadly"])
    assert prediction_input("input", config("train", **columns)) == [{"text": line} for line in lines]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": ["title", "bdy"]}, "no column is called bdy. The columns are label"),
        ({"text": [2, 7], "label": 1}, "data.fields.text.column is 7, and the columns end at 3"),
        ({"text": "body", "label": ["label", "title"]}, "data.fields.label.kind=labels"),
    ],
)
def test_a_wrong_list_of_columns_is_named(columns, message):
    ARTICLES.write_csv("file")
    with pytest.raises(UserError, match=re.escape(message)):
        read("file", **columns)


def test_a_list_needs_a_file_with_columns_and_each_column_once():
    write_lines("file", ["pos a fine film", "neg a dull film"])
    with pytest.raises(UserError, match="lists several columns"):
        read("file", text=[1, 2])
    for columns in ([], ["a", "a"], [1, 0]):
        with pytest.raises(ValueError, match="`column`"):
            FieldConfig(column=columns)
