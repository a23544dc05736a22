import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.data import columns
from expframe.data.batches import BatchEncoder
from expframe.data.corpus import Corpus
from expframe.data.reading import read_records, read_split
from expframe.sources.resources import fit_fields
from tests.support import write_lines

XY = {"x": FieldConfig("array"), "y": FieldConfig("label", answer=True)}
X, Y = np.arange(12.0).reshape(3, 2, 2), np.array([10, 2, 10])


def batch(files, fields=XY):
    corpus = Corpus.read(DataConfig(fields, files, files))
    return BatchEncoder(corpus.train, fit_fields(corpus, None)).batch(np.arange(len(corpus.train)))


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
