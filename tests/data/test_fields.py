import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.data import builders, columns
from expframe.data.batches import BatchEncoder
from expframe.data.corpus import Corpus
from expframe.data.fields import format_value
from expframe.data.reading import collect, read_records, read_split
from expframe.data.vocabulary import NO_CLASS
from expframe.sources.resources import fit_fields
from tests.support import write_lines

XY = {"x": FieldConfig("array"), "y": FieldConfig("label", answer=True)}
X, Y = np.arange(12.0).reshape(3, 2, 2), np.array([10, 2, 10])


def encoded(config, train, dev=None):
    """A field as training makes it, and the batch of `dev`."""
    data = DataConfig({"x": config})
    train, dev = (collect([{"x": it} for it in values], data, ["x"], "list") for values in (train, dev or train))
    fields = fit_fields(Corpus(data, train, dev), None)
    return fields["x"], BatchEncoder(dev, fields).batch(np.arange(len(dev)))["x"]


def batch(files, fields=XY):
    corpus = Corpus.read(DataConfig(fields, files, files))
    return BatchEncoder(corpus.train, fit_fields(corpus, None)).batch(np.arange(len(corpus.train)))


def test_whole_numbers_are_classes_in_their_order_however_they_are_spelled():
    field, values = encoded(FieldConfig("label", answer=True), ["10", 2, np.float32(2), "2.0", b"10", [-1]])
    assert (values.values.tolist(), field.decode(values)) == ([2, 1, 1, 1, 2, 0], [10, 2, 2, 2, 10, -1])


def test_a_label_that_training_lacked_is_no_class_as_an_answer_and_unknown_as_an_input():
    train, dev = ["very good", "bad"], ["very  good", "odd", ""]
    assert encoded(FieldConfig("label", answer=True), train, dev)[1].values.tolist() == [1, NO_CLASS, NO_CLASS]
    assert encoded(FieldConfig("label"), train, dev)[1].values.tolist() == [2, 0, 0]


def test_tags_come_as_a_line_or_a_list():
    field, values = encoded(FieldConfig("tags", answer=True), ["O B-PER", ["O"]])
    assert (values.values.tolist(), values.lengths.tolist()) == ([[1, 0], [1, NO_CLASS]], [2, 1])
    assert list(map(format_value, field.decode(values))) == ["O B-PER", "O"]


def test_numbers_are_a_column_of_floats():
    field, values = encoded(FieldConfig("number"), [1, " 0.1", "\N{MINUS SIGN}2e3", np.array([True])])
    assert (values.values.dtype, values.values.shape) == (np.float32, (4, 1))
    assert list(map(format_value, field.decode(values))) == ["1.0", "0.1", "-2000.0", "1.0"]


def test_an_array_is_whole_numbers_only_if_every_row_is():
    assert encoded(FieldConfig("array"), ["1 2", "3, 4"])[1].values.dtype == np.int32
    _, values = encoded(FieldConfig("array"), ["1 2", "[1.5, 2]", "[3. 4.]", [5, 6]])
    assert (values.values.dtype, values.values.tolist()) == (np.float32, [[1, 2], [1.5, 2], [3, 4], [5, 6]])


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("label", [[0, 1]], "store their argmax"),
        ("label", [0.5], "a name or a whole number"),
        ("tags", [["a b"]], "one word each"),
        ("text", [3], "must be text"),
        ("number", ["1", ""], "example 2: field x must be a number"),
        ("number", ["nan"], "not a finite"),
        ("array", [np.float16([np.inf])], "not a finite"),
        ("array", ["1,5 2,5"], "decimal point"),
        ("array", [[[1], [2, 3]]], "an array of numbers"),
        ("array", ["1 2", "3"], r"shape \[1\], and the examples before it \[2\]"),
        ("array", [[2**40]], "dtype=float32"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(kind, values, message):
    with pytest.raises(UserError, match=message):
        encoded(FieldConfig(kind), values)


def test_too_many_different_tokens_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(builders, "MOST_TYPES", 3)
    with pytest.raises(UserError, match="example 2: field x has over 3 different tokens"):
        encoded(FieldConfig(), ["a b", "c d", object()])


@pytest.mark.parametrize(
    "files",
    [
        {"path": "both.npz"},
        {"path": "keras.npz"},
        {"x": "x.npy", "y": "y.npy"},
        {"x": "x.gz", "y": "y.txt"},
        {"x": "both.npz", "y": "both.npz#member=y.npy"},
    ],
)
def test_arrays_give_the_same_batch_however_they_are_stored(files):
    np.savez_compressed("both.npz", X=np.asfortranarray(X.astype(">f4")), y=Y, unused=np.array([{}]))
    np.savez("keras.npz", x_train=X, y_train=Y.astype("S"), x_dev=X[:1], y_dev=Y[:1])
    np.save("x.npy", X)
    np.save("y.npy", Y[:, None])
    Path("x.gz").write_bytes(gzip.compress(Path("x.npy").read_bytes()))
    write_lines("y.txt", [*Y, ""])
    read = batch(files)
    assert (read["x"].values.tolist(), read["y"].values.tolist()) == (X.tolist(), [1, 0, 1])
    records = list(read_records(DataConfig(XY), "train", files, list(XY)))
    assert [record["x"].tolist() for record in records] == X.tolist()


def test_a_padded_array_takes_its_lengths_from_another_field():
    fields = {"x": FieldConfig("array", length="n"), "n": FieldConfig("number")}
    np.savez("a.npz", x=X, n=[2, 0, 1])
    assert batch({"path": "a.npz"}, fields)["x"].lengths.tolist() == [2, 0, 1]
    np.savez("a.npz", x=X, n=[3, 0, 1])
    with pytest.raises(UserError, match="from 0 to 2"):
        batch({"path": "a.npz"}, fields)


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([Trap()] * 3), "y": Y}, "array x holds Python objects"),
        ({"x": X, "y": Y[:2]}, "array x has 3 rows and .*array y has 2 rows"),
        ({"x": X, "labels": Y}, "no array y. The choices are: x, labels. .*data.fields.y.column"),
        ({"x": np.where(X == 9, np.nan, X), "y": Y}, "array x, example 3: field x holds a value that is not a finite"),
        ({"x": X, "y": np.eye(3)}, "argmax"),
        ({"x": 1, "y": Y}, "a single value"),
        ({"x": X[:0], "y": Y[:0]}, "holds no examples"),
    ],
)
def test_a_fault_in_an_npz_is_named(arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(UserError, match=message):
        batch({"path": "a.npz"})
    assert not Path("unpickled").exists()


def test_an_npy_must_be_whole_and_match_the_other_files():
    np.save("x.npy", X)
    write_lines("y", [1, 2])
    with pytest.raises(UserError, match=r"y has 2 lines and .*x.npy has 3 rows"):
        batch({"x": "x.npy", "y": "y"})
    with pytest.raises(UserError, match="is one array, and the fields are x, y"):
        batch({"path": "x.npy"})
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    with pytest.raises(UserError, match="cut short"):
        batch({"x": "x.npy", "y": "y"})


def test_a_large_array_is_held_once(monkeypatch):
    monkeypatch.setattr(columns, "_BLOCK", 1 << 14)
    x = np.ones((200, 10_000), np.float32)
    np.savez("a.npz", x=x, y=np.arange(200) % 2)
    tracemalloc.start()
    try:
        corpus = Corpus.read(DataConfig(XY, {"path": "a.npz"}))
        corpus.digests()
        BatchEncoder(corpus.train, fit_fields(corpus, None))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes < peak < 1.3 * x.nbytes


def test_counts_and_digests_do_not_depend_on_the_size_of_a_block(monkeypatch):
    np.savez("a.npz", x=X, y=["a b a", "c", "b a"])
    examples = read_split(DataConfig(XY | {"y": FieldConfig()}, {"path": "a.npz"}), "train").select([0, 2])
    whole = examples.digest()
    monkeypatch.setattr(columns, "_BLOCK", 2)
    assert (examples.digest(), examples.columns["y"].counts(examples.rows)) == (whole, {"a": 3, "b": 2})
