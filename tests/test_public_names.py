"""The Python names of the first release, which users' code and stored configs rely on. These lists only ever grow."""

import dataclasses
import inspect
from importlib import import_module

import pytest

import expframe

EXPORTS = {
    "expframe": ["Run", "UserError", "load", "train", "vectors"],
    "expframe.cli": ["main"],
    "expframe.components": [
        "RNN",
        "Answer",
        "AttentionDecoder",
        "Classifier",
        "Component",
        "Concat",
        "Dense",
        "Dropout",
        "Embedding",
        "Features",
        "Flatten",
        "Graft",
        "Loss",
        "Pool",
        "Prediction",
        "Regressor",
        "Scope",
        "Table",
        "TextCNN",
        "TransformerDecoder",
        "TransformerEncoder",
        "initializers",
    ],
    "expframe.components.initializers": ["Initializer", "glorot", "normal", "ones", "zeros"],
    "expframe.data": ["Reader", "Split"],
    "expframe.hooks": ["Hook"],
    "expframe.metrics": ["BLEU", "F1", "MAE", "MSE", "R2", "Accuracy", "ChrF", "Metric"],
    "expframe.vectors": ["Vectors", "load"],
}

# Any of these can be the `_target_` in a stored config.
OWN_MODULE_PATHS = [
    "expframe.components.attention_decoder.AttentionDecoder",
    "expframe.components.classifier.Classifier",
    "expframe.components.concat.Concat",
    "expframe.components.dense.Dense",
    "expframe.components.dropout.Dropout",
    "expframe.components.embedding.Embedding",
    "expframe.components.flatten.Flatten",
    "expframe.components.graft.Graft",
    "expframe.components.pool.Pool",
    "expframe.components.regressor.Regressor",
    "expframe.components.rnn.RNN",
    "expframe.components.text_cnn.TextCNN",
    "expframe.components.transformer_decoder.TransformerDecoder",
    "expframe.components.transformer_encoder.TransformerEncoder",
    "expframe.metrics.classification.Accuracy",
    "expframe.metrics.classification.F1",
    "expframe.metrics.regression.MAE",
    "expframe.metrics.regression.MSE",
    "expframe.metrics.regression.R2",
    "expframe.metrics.translation.BLEU",
    "expframe.metrics.translation.ChrF",
]

CLASS_MEMBERS = {
    "expframe.Run": ["evaluate", "history", "metrics", "path", "predict", "status", "step", "vectors"],
    "expframe.components.Loss": ["count", "total"],
    "expframe.components.Prediction": ["lengths", "n_best", "ranked", "scores", "select", "values"],
    "expframe.data.Reader": ["read"],
    "expframe.data.Split": ["columns", "encoding", "files", "kinds", "name"],
    "expframe.hooks.Hook": [
        "after_create_session",
        "after_run",
        "before_run",
        "begin",
        "end",
        "evaluation",
        "first_run",
        "loss",
        "record",
        "run_path",
        "state",
        "step",
    ],
    "expframe.vectors.Vectors": ["matrix", "save", "words"],
}

# Checked on the objects that a component is given, as some of their classes have no public import path.
INSTANCE_MEMBERS = {
    "Scope": [
        "answer",
        "assign",
        "decode",
        "dropout",
        "learns",
        "path",
        "resource",
        "stored",
        "table",
        "training",
        "variable",
        "vocabulary",
    ],
    "Answer": ["kind", "name", "shape", "vocabulary"],
    "Features": [
        "as_sequence",
        "as_vectors_over_time",
        "lengths",
        "mask",
        "padded_with",
        "require_one_vector",
        "require_vectors",
        "same_lengths",
        "values",
        "vocabulary",
        "width",
        "with_values",
    ],
    "Table": ["lookup", "matrix", "rows", "vocabulary", "width"],
    "Vocabulary": [
        "__len__",
        "is_alphabet",
        "listed",
        "lookup",
        "name",
        "special",
        "specials",
        "subwords",
        "token_counts",
        "tokens",
        "unknown",
    ],
    "scope.decode": ["batch_size", "beam_size", "length_penalty", "max_length", "n_best", "scores"],
}

PARAMETERS = {
    "expframe.load": ["path", "overrides"],
    "expframe.train": ["overrides"],
    "expframe.components.Features": ["values", "lengths", "vocabulary"],
    "expframe.components.Loss": ["total", "count"],
    "expframe.components.Prediction": ["values", "lengths", "scores", "ranked"],
    "expframe.vectors.Vectors": ["words", "matrix"],
    "expframe.vectors.load": ["path", "words", "encoding", "word_list"],
}

SPY = """
from dataclasses import dataclass

import tensorflow as tf

from expframe.components import Component, Loss, Prediction

given = {}


@dataclass(frozen=True)
class Spy(Component):
    def build(self, scope, x, target=None):
        table = scope.table("table", x.vocabulary, 2)
        given.update(Scope=scope, Answer=scope.answer("target"), Features=x, Table=table)
        given.update({"Vocabulary": scope.vocabulary("source"), "scope.decode": scope.decode})
        if target is None:
            return Prediction(x.values, x.lengths)
        return Loss(tf.reduce_sum(table.lookup(x.values)), 1)
"""


def imported(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


@pytest.mark.parametrize("module", EXPORTS)
def test_a_package_still_exports_its_released_names(module):
    assert set(EXPORTS[module]) <= set(import_module(module).__all__)
    assert all(imported(f"{module}.{name}") is not None for name in EXPORTS[module])


@pytest.mark.parametrize("path", OWN_MODULE_PATHS)
def test_a_component_or_metric_is_still_found_in_its_own_module(path):
    package, _, name = path.rsplit(".", 2)
    assert imported(path) is imported(f"{package}.{name}")


@pytest.mark.parametrize("path", CLASS_MEMBERS)
def test_a_class_keeps_its_released_members(path):
    released = imported(path)
    fields = dataclasses.fields(released) if dataclasses.is_dataclass(released) else ()
    assert set(CLASS_MEMBERS[path]) <= {*dir(released), *(field.name for field in fields)}


@pytest.mark.parametrize("path", PARAMETERS)
def test_a_call_keeps_the_names_and_order_of_its_parameters(path):
    assert list(inspect.signature(imported(path)).parameters)[: len(PARAMETERS[path])] == PARAMETERS[path]


def test_what_a_component_is_given_keeps_its_released_members(project):
    (project.path / "spy.py").write_text(SPY)
    model = "model={spy: {_target_: spy.Spy, inputs: {x: data.source, target: data.target}}}"
    expframe.train([model if argument.startswith("model=") else argument for argument in project.COUNTER])
    given = imported("spy.given")
    missing = [
        f"{kind}.{name}" for kind, names in INSTANCE_MEMBERS.items() for name in names if name not in dir(given[kind])
    ]
    assert missing == []
