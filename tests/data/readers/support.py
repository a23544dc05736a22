"""Reads files with the built-in readers alone, which needs no experiment and no TensorFlow."""

from expframe.config.data import DataConfig, FieldConfig
from expframe.data.corpus import Corpus
from expframe.data.readers.base import PREDICTION_SPLIT, ReadRequest
from expframe.data.reading import read_files, read_split


def config(path, kind="label", text=None, label=None, ignore=(), **settings):
    """A text and an answer of some kind, each with its `column`. The answer is `tags` if that is its kind."""
    answer = FieldConfig(kind, answer=True, column=label, ignore=ignore)
    fields = {"text": FieldConfig(column=text, tokenizer="whitespace"), "tags" if kind == "tags" else "label": answer}
    return DataConfig(fields, {"path": str(path)}, **settings)


def read(path, *arguments, **settings):
    return read_split(config(path, *arguments, **settings), "train")


def rows(path, *arguments, **settings):
    """Each example's text, and the tokens of its answer."""
    examples = read(path, *arguments, **settings)
    text, answer = examples.columns.values()
    return [(" ".join(text.tokens(row)), answer.tokens(row)) for row in examples.rows]


def prediction_input(path, data):
    """The records that a run with this config would answer."""
    request = ReadRequest(data, PREDICTION_SPLIT, data.inputs, Corpus.read(data).precedent)
    return list(read_files(request, {"path": str(path)}))
