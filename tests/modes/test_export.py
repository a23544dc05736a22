"""What mode=export writes, and where. tests/inference/test_saved_model.py checks what the result answers."""

from pathlib import Path

import pytest

import expframe
from expframe.cli import main
from expframe.core.tensorflow import tf, v1
from tests.support import at, snapshot, write_lines

PART = "_target_: expframe.components"
CALLS_PYTHON = """
import tensorflow as tf
from expframe.components import Component

class Same(Component):
    def build(self, scope, x):
        same = tf.numpy_function(lambda values: values, [x.values], tf.float32)
        return x.with_values(tf.ensure_shape(same, x.values.shape))
"""


def classifier(*overrides):
    write_lines("train", ["pos good day", "neg bad day"] * 10)
    return expframe.train(
        [
            "data={train: {path: train}, fields: {text: {}, label: {kind: label, answer: true}}}",
            f"model.words={{{PART}.Embedding, dim: 4, inputs: {{ids: data.text}}}}",
            f"model.mean={{{PART}.Pool, inputs: {{x: words}}}}",
            f"model.head={{{PART}.Classifier, inputs: {{x: mean, target: data.label}}}}",
            "train.steps=1",
            "logging.samples=0",
            *overrides,
        ]
    )


def export(run, *arguments):
    return main(["mode=export", at(run), *arguments])


def test_the_graph_does_not_grow_with_the_vocabulary_or_the_table():
    for size in (10, 20_000):
        write_lines(f"{size}.txt", (f"word{number}" for number in range(size)))
        assert export(classifier(f"data.fields.text.vocab.path={size}.txt"), f"output=model{size}") == 0
    small, large = (Path(f"model{size}/saved_model.pb").stat().st_size for size in (10, 20_000))
    assert large - small < 200


def test_an_export_replaces_an_earlier_one_whole_or_not_at_all(monkeypatch, capsys):
    run = classifier()
    Path("out/model").mkdir(parents=True)
    assert export(run, "output=out/model", "checkpoint=0") == 0
    first = snapshot("out")

    def disk_full(self):
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(v1.saved_model.Builder, "save", disk_full)
        assert export(run, "output=out/model") == export(run, "output=out/other") == 2
    assert "out/model cannot be written: No space left" in capsys.readouterr().err
    assert snapshot("out") == first
    assert export(run, "output=out/model") == 0
    assert snapshot("out").keys() == first.keys()
    assert snapshot("out") != first
    assert list(Path("out").iterdir()) == [Path("out/model")]


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        (["out"], ["output=out"], "exists and is not a SavedModel"),
        (["out/thesis.tex"], ["output=out"], "exists and is not a SavedModel"),
        (["out/saved_model.pb", "out/notes"], ["output=out"], "holds more than a SavedModel: notes"),
        ([], [], "needs output=FOLDER"),
        ([], ["output=tuned.vec"], "Add component=NAME"),
        ([], ["output=-"], "a SavedModel is a folder"),
        ([], ["output=RUN/model"], "is in the run"),
        ([], ["output=RUN/run.json", "component=source_embedding"], "is in the run"),
    ],
)
def test_an_output_that_will_not_do_is_refused_and_nothing_changes(trained, capsys, files, arguments, message):
    for file in map(Path, files):
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    before = snapshot(".") | snapshot(trained.path)
    assert export(trained, *(argument.replace("RUN", str(trained.path)) for argument in arguments)) == 2
    assert message in capsys.readouterr().err
    assert snapshot(".") | snapshot(trained.path) == before


def test_a_component_that_calls_python_is_refused(capsys):
    Path("calls_python.py").write_text(CALLS_PYTHON)
    frozen = ["model.words.freeze=true", "model.head.inputs.x=same"]
    run = classifier("model.same={_target_: calls_python.Same, inputs: {x: mean}}", *frozen)
    assert export(run, "output=model") == 2
    assert "predict/same/PyFunc calls a Python function" in capsys.readouterr().err
    assert not Path("model").exists()


def test_each_export_for_serving_is_the_next_version_and_has_a_row_for_each_input(capsys):
    run = classifier()
    assert export(run, "format=serving", "output=models/mine/9") == 0
    first = snapshot("models/mine/9")
    assert export(run, "format=serving", "output=models/mine", "decode.n_best=2") == 0
    assert f"--model_base_path={Path('models/mine').resolve()}" in capsys.readouterr().out
    assert sorted(path.name for path in Path("models/mine").iterdir()) == ["10", "9"]
    assert snapshot("models/mine/9") == first

    model = tf.saved_model.load("models/mine/10")
    outputs = model.signatures["serving_default"](text=tf.constant(["good", "bad", "day"]))
    shapes = {"answer": [3], "score": [3], "n_best_answer": [3, 2], "n_best_score": [3, 2], "n_best_count": [3]}
    assert {name: value.shape.as_list() for name, value in outputs.items()} == shapes


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("models/1", "set output=models."),
        ("models/plain", "is a SavedModel"),
        ("models/1/saved_model.pb", "cannot be written"),
    ],
)
def test_an_export_for_serving_replaces_nothing(output, message, capsys):
    run = classifier()
    for folder in ("models/1", "models/plain"):
        Path(folder).mkdir(parents=True)
        Path(folder, "saved_model.pb").write_text("old")
    before = snapshot(".")
    assert export(run, "format=serving", f"output={output}") == 2
    assert message in capsys.readouterr().err
    assert snapshot(".") == before
