import io
from pathlib import Path

import numpy as np

import expframe
from expframe.cli import main
from tests.support import at, write_lines


def predicted(run, *arguments):
    assert main(["mode=predict", at(run), "output=out", *arguments]) == 0
    return Path("out").read_text().splitlines()


def test_a_classifier_answers_alike_for_every_form_of_input(monkeypatch):
    write_lines("train", ["pos good day", "neg bad day"] * 20)
    run = expframe.train(["+experiment=classify_w2v", "data.train.path=train", "train.steps=30", "optimizer.lr=0.02"])
    write_lines("labelled", ["pos bad day", "neg good day"])
    write_lines("table", ["id;review", "1;bad day", "2;good day"])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"text": "bad day"}\n{"text": "good day"}\n')))
    for arguments in (["input=labelled"], ["input=table", "data.fields.text.column=review"], []):
        assert predicted(run, *arguments) == ["neg", "pos"]


def test_a_regressor_takes_arrays_with_or_without_answers():
    x = np.random.default_rng(0).normal(size=(40, 2))
    np.savez("train.npz", x=x, y=x.sum(1))
    np.save("x.npy", x)
    np.savetxt("x.txt", x, delimiter=",")
    run = expframe.train(
        [
            "data.fields={x: {kind: array}, y: {kind: number, answer: true}}",
            "data.train.path=train.npz",
            "model={head: {_target_: expframe.components.Regressor, inputs: {x: data.x, target: data.y}}}",
            "train.steps=2",
        ]
    )
    for name in ("train.npz", "x.npy", "x.txt"):
        np.testing.assert_allclose(np.float32(predicted(run, f"input={name}")), run.predict(list(x)), rtol=1e-6)
