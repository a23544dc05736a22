"""Sets of labels, from a file to the threshold that a run keeps, its predictions and its export."""

import json

import numpy as np
import pytest

import expframe
from expframe.config.data import FieldConfig
from expframe.data.fields import declare_field
from expframe.metrics import F1
from expframe.metrics.probabilities import best_threshold, labels_from
from tests.support import changed, checkpoint, export, sentences, write_lines

CLASSES = ["ant", "bee", "cat"]
TRAIN, DEV = sentences(200, "train"), [f"{text} ." for text in sentences(40, "dev")]
COMMAND = (
    *("+experiment=multilabel_w2v", "data.train.path=train.jsonl", "data.dev.path=dev.jsonl", "logging.samples=0"),
    *("model.source_embedding.dim=8", "model.encoder.widths=[1]", "model.encoder.filters=16", "optimizer.lr=0.02"),
    *("model.embedding_dropout.rate=0", "model.dropout.rate=0", "train.eval_every=8"),
)


def labels_of(text):
    return frozenset(text.split()) & frozenset(CLASSES)


@pytest.fixture(scope="module")
def runs(module_folder):
    """An unbroken run and a continued one. Each ends between two evaluations, on its best step."""
    with module_folder():
        for name, texts in ("train", TRAIN), ("dev", DEV):
            write_lines(
                f"{name}.jsonl", (json.dumps({"text": text, "label": sorted(labels_of(text))}) for text in texts)
            )
        expframe.train([*COMMAND, "run_dir=halves", "train.steps=3"])
        return [expframe.train([*COMMAND, f"run_dir={name}", "train.steps=23"]) for name in ("whole", "halves")]


def test_the_checkpoint_keeps_the_threshold_that_does_best_on_the_dev_set(runs):
    run, answers = runs[0], list(map(labels_of, DEV))
    probabilities = [
        dict(zip(CLASSES, row, strict=True)) for row in run.predict(DEV, component="classifier.probabilities")
    ]
    threshold = best_threshold(probabilities, answers, "macro")
    assert checkpoint(run)["classifier/threshold"] == np.float32(threshold) != 0.5
    assert run.predict(DEV) == labels_from(probabilities, threshold)
    assert frozenset() in run.predict(DEV)
    assert run.metrics["dev"]["f1"] == pytest.approx(F1()(run.predict(DEV), answers))
    assert run.metrics["dev"]["roc_auc"] > 0.9


def test_a_continued_run_changes_no_bit(runs):
    assert not changed(*map(checkpoint, runs))


def test_the_saved_model_gives_the_labels_and_their_probabilities(runs):
    served = export(runs[0])({"text": DEV})
    assert served["answer"] == [",".join(sorted(labels)) for labels in runs[0].predict(DEV)]
    np.testing.assert_allclose(
        served["probabilities"], runs[0].predict(DEV, component="classifier.probabilities"), 1e-4
    )


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (
            ["joy,great fun", " great  fun | joy", "joy;great fun;joy;", "['joy', 'great fun']", ["joy", "great fun"]],
            ["great fun", "joy"],
        ),
        (["4,27", "[4, 27]", "[27  4]", [27, 4], np.array([4.0, 27.0])], ["27", "4"]),
        ([[0, 1, 0, 1], np.array([False, True, False, True]), "[0. 1. 0. 1.]", "0,1,0,1", [3, 1]], ["1", "3"]),
        (["", "[]", [], None, [0, 0, 0]], []),
    ],
)
def test_the_way_that_labels_are_listed_makes_no_difference(cells, labels):
    builder = declare_field("label", FieldConfig(kind="labels", answer=True)).column_builder()
    for cell in cells:
        builder.add(cell)
    assert list(map(builder.finish().tokens, range(len(cells)))) == [labels] * len(cells)


def test_a_row_of_two_indicators_is_refused_as_it_could_be_two_labels():
    builder = declare_field("label", FieldConfig(kind="labels", answer=True)).column_builder()
    with pytest.raises(ValueError, match="is 1, 1, but two such values could also be the labels 0 and 1"):
        builder.add([1, 1])
