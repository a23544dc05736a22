"""Examples that are given from Python, up to the point where they have been read. No model is built."""

import sys

import numpy as np
import polars as pl
import pytest

from expframe import UserError
from expframe.data.corpus import Corpus
from expframe.data.given_tables import make_tables
from expframe.data.reading import read_split
from tests.data.support import data_config, labelled, values

pandas = pytest.importorskip("pandas")

ROWS = [{"text": text, "label": label} for text, label in labelled(12, classes=(0, 1, 2))]
ROWS[3]["text"] = 'Naïve, "quoted"\nand on two lines'
COLUMNS = {name: [row[name] for row in ROWS] for name in ("text", "label")}
ARRAYS = "data.fields={x: {kind: array}, y: {kind: number, answer: true}}"


def stored(train, *overrides, **others):
    """Writes the tables, and returns the training table's digest and the config that names them."""
    data = data_config("train", *overrides, *(f"data.{split}.path={split}" for split in others))
    tables = make_tables({"train": train, **others}, data)
    for split, table in tables.items():
        table.frame.write_parquet(split)
    return tables["train"].digest, data


def read(train, *overrides):
    """The digest, and the examples as tuples."""
    digest, data = stored(train, *overrides)
    return digest, values(read_split(data, "train"), data)


def test_every_form_has_one_digest_and_the_examples_of_the_csv_file():
    frame = pandas.DataFrame(COLUMNS)
    frame.to_csv("rows.csv")
    data = data_config("rows.csv")
    digest, examples = read(ROWS)
    assert examples == values(read_split(data, "train"), data)
    forms = [
        iter(ROWS),
        COLUMNS,
        {name: np.array(column) for name, column in COLUMNS.items()},
        frame,
        frame.to_records(),
        frame.convert_dtypes(),
        frame.astype({"label": "category"}),
        frame.astype({"label": float}).set_axis(range(40, 28, -1))[["label", "text"]].assign(note=None),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"label": pl.UInt8}).lazy(),
    ]
    assert [read(form) for form in forms] == [(digest, examples)] * len(forms)


def test_a_pandas_frame_needs_no_pyarrow(monkeypatch):
    frame = pandas.DataFrame(COLUMNS, dtype=object)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert read(frame) == read(ROWS)


def test_columns_are_chosen_as_in_a_file_and_only_those_are_kept():
    frame = pandas.DataFrame({"secret": "s", "Stars": COLUMNS["label"], "title": "On", "Body": COLUMNS["text"]})
    examples = read(ROWS)[1]
    assert read(frame, "data.fields.text.column=body", "data.fields.label.column=Stars")[1] == examples
    assert read(frame, "data.fields.text.column=-1", "data.fields.label.column=2")[1] == examples
    _, data = stored(frame[["Stars", "Body"]], dev=frame)
    assert values(Corpus.read(data).dev, data) == examples
    joined = read(frame, "data.fields.text.column=[title,Body]", "data.fields.label.column=Stars")[1]
    assert joined == [(f"On {text}", label) for text, label in examples]
    stored(frame, "data.fields.text.column=4", "data.fields.label.column=2")
    assert pl.read_parquet("train").row(0) == (None, "0", None, ROWS[0]["text"])


def test_cells_may_be_lists_of_words_tags_or_labels():
    words, tags = [["New", "York"], ("Hi",)], [np.array(["B-LOC", "I-LOC"]), ["O"]]
    expected = [("New York", ["B-LOC", "I-LOC"]), ("Hi", ["O"])]
    assert read(pandas.DataFrame({"text": words, "label": tags}), "data.fields.label.kind=tags")[1] == expected
    for labels in ([{"b", "a"}, [], ["c"]], ["a,b", (), ["c"]], pl.Series([["a", "b"], [], ["c"]])):
        examples = read({"text": list("xyz"), "label": labels}, "data.fields.label.kind=labels")[1]
        assert [labels for _, labels in examples] == [{"a", "b"}, set(), {"c"}]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "bool"])
def test_arrays_keep_their_shape_and_type(dtype):
    x, y = np.arange(24).reshape(4, 2, 3).astype(dtype), [0.1, 2, 3, 4]
    digests = set()
    for given in ({"x": x, "y": y}, pandas.DataFrame({"x": list(x), "y": y}), pl.DataFrame({"x": x, "y": np.array(y)})):
        digest, data = stored(given, ARRAYS)
        columns = read_split(data, "train").columns
        np.testing.assert_array_equal(columns["x"].values, x, strict=True)
        assert columns["y"].values.ravel().tolist() == y
        digests.add(digest)
    assert len(digests) == 1


@pytest.mark.parametrize("missing", [None, np.nan, pandas.NA, pandas.NaT], ids=repr)
def test_a_missing_value_is_named_unless_it_is_ignored(missing):
    frame = pandas.DataFrame(COLUMNS, index=range(100, 112), dtype=object)
    frame.loc[102, "label"] = missing
    with pytest.raises(UserError, match=r'data\["dev"\], row 3 \(index 102\): column "label" has a missing value'):
        stored(ROWS, dev=frame)
    examples = read(ROWS)[1]
    for spelling in ("NaN", "null"):
        assert read(frame, f"data.fields.label.ignore=[{spelling}]")[1] == examples[:2] + examples[3:]


def test_a_gap_within_an_array_is_a_missing_value():
    given = {"x": np.array([[1, 2], [3, np.nan], [5, 6]]), "y": [1, 2, 3]}
    with pytest.raises(UserError, match=r'row 2 \(index 1\): column "x" has a missing value'):
        read(given, ARRAYS)
    assert [(x.tolist(), y) for x, y in read(given, ARRAYS, "data.fields.x.ignore=NaN")[1]] == [
        ([1, 2], 1),
        ([5, 6], 3),
    ]


def test_any_other_content_has_another_digest():
    others = [ROWS, ROWS[::-1], ROWS[1:], [*ROWS[:-1], ROWS[-1] | {"label": 0}], [*ROWS[:-1], ROWS[-1] | {"text": "a"}]]
    assert len({stored(rows)[0] for rows in others}) == len(others)


@pytest.mark.parametrize(
    ("given", "overrides", "message"),
    [
        ("rows.csv", [], "Name a file in an override"),
        ([], [], r'data\["train"\] holds no examples'),
        ([("a", "b")], [], "row 1 .* does not name its values"),
        ([*ROWS, {"text": "a"}], [], r'row 13 \(index 12\): column "label" has a missing value'),
        ({"text": ["a"], "label": [1, 2]}, [], "text has 1, label has 2"),
        ({"text": "a", "label": 1}, [], "text is 'a', where a list"),
        ({"text": ["a", object()], "label": [1, 2]}, [], 'row 2 .* "text" must hold text'),
        ({"text": ["a", "\ud800"], "label": [1, 2]}, [], "row 2 .* not valid Unicode"),
        ({"x": [[1], [1, 2]], "y": [1, 2]}, [ARRAYS], r'row 2 .* "x" has shape \[2\]'),
        (ROWS, ["data.fields.text.column=body"], r'data\["train"\]: no column is called body.* text .* label'),
    ],
)
def test_a_mistake_is_named_with_its_place(given, overrides, message):
    with pytest.raises(UserError, match=message):
        stored(given, *overrides)
