import numpy as np
import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.data.batches import BatchEncoder
from expframe.data.corpus import Corpus
from expframe.data.fields import declare_field, format_value, tokens
from expframe.data.reading import collect
from expframe.data.vocabulary import NO_CLASS
from expframe.sources.resources import fit_fields


def encoded(config, train, dev=None):
    """A field as training makes it, and the batch of `dev`."""
    data = DataConfig({"x": config})
    train, dev = (collect([{"x": value} for value in values], data, ["x"], "list") for values in (train, dev or train))
    fields = fit_fields(Corpus(data, train, dev), None)
    return fields["x"], BatchEncoder(dev, fields).batch(np.arange(len(dev)))["x"]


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
    monkeypatch.setattr(tokens, "MAX_DISTINCT_TOKENS", 3)
    with pytest.raises(UserError, match="example 2: field x has over 3 different tokens"):
        encoded(FieldConfig(), ["a b", "c d", object()])


def test_a_number_from_a_run_that_recorded_no_range_is_restored_without_one():
    facts = {"shape": [1], "dtype": "float32"}
    field = declare_field("score", FieldConfig("number")).restore(facts)
    assert (field.range, field.facts()) == (None, facts)
    assert field.restore(facts | {"range": [1, 5]}).range == (1, 5)
