"""Ids from an array are checked in the graph, because a GPU's gather gives zeros where a CPU's fails."""

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf
from tests.support import export

IDS = np.array([[0, 9, 3], [4, 5, 6]] * 2)


def write(path, ids):
    np.savez(path, ids=ids, n=[2] * len(ids), y=np.arange(len(ids)) / 2)


def train(ids, dev, *overrides):
    write("train.npz", ids)
    write("dev.npz", dev)
    return expframe.train(
        [
            "data.fields={ids: {kind: array, length: n}, n: {kind: number}, y: {kind: number, answer: true}}",
            "data.train.path=train.npz",
            "data.dev.path=dev.npz",
            "model={table: {_target_: expframe.components.Embedding, inputs: {ids: data.ids}, rows: 10, dim: 2}, "
            "pool: {_target_: expframe.components.Pool, inputs: {x: table}}, "
            "head: {_target_: expframe.components.Regressor, inputs: {x: pool, target: data.y}}}",
            "train.steps=1",
            "logging.samples=0",
            *overrides,
        ]
    )


def test_an_id_outside_the_table_is_named_in_training_and_in_evaluation():
    with pytest.raises(UserError, match=r"model\.table.*id 10 is not in a table of 10 rows"):
        train(IDS + 1, IDS, "model.table.partitions=3")
    with pytest.raises(UserError, match=r"model\.table.*id -1 is not in a table of 10 rows"):
        train(IDS, IDS - 1, "run_dir=other")


def test_prediction_and_the_saved_model_check_ids_but_not_their_padding():
    run = train(np.where([True, True, False], IDS, -1), IDS)
    serve = export(run)
    expected = run.predict([{"ids": [0, 9, 0], "n": 2}])
    assert run.predict([{"ids": [0, 9, 10], "n": 2}]) == expected
    assert serve({"ids": [[0, 9, -1]], "n": [2]})["answer"] == pytest.approx(expected)
    for wrong in (-1, 10):
        with pytest.raises(UserError, match=f"id {wrong} is not in a table"):
            run.predict([{"ids": [0, 9, wrong], "n": 3}])
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"id {wrong} is not in a table"):
            serve({"ids": [[0, 9, wrong]], "n": [3]})
