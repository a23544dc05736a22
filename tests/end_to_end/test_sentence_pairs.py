"""Models of sentence pairs, with scores and without, and the English demo sets."""

import hashlib
import json
from pathlib import Path

import pytest

import expframe
from expframe.cli import main
from expframe.demo import demo_path
from expframe.metrics import MAE
from tests.data.support import classify, examples_of, start
from tests.support import at, changed, checkpoint, write_experiment, write_lines

SCORED = "+experiment=pairs"
UNSCORED = (
    SCORED,
    "data.fields.score=null",
    "metrics=null",
    "train.monitor=loss",
    "model.similarity={_target_: expframe.components.InBatchNegatives, "
    "inputs: {x: mean, other: other_mean, x_ids: data.text, other_ids: data.other}}",
)
PAIRS = [(f"a cat sees {number} dogs", f"{number} dogs run", number % 5 + 0.5) for number in range(20)]


def component(name, **inputs):
    return {"_target_": f"expframe.components.{name}", "inputs": inputs}


@pytest.fixture(autouse=True)
def _experiment():
    write_experiment(
        "pairs",
        data={
            "fields": {"text": {}, "other": {}, "score": {"kind": "number", "answer": True}},
            **{split: {"path": f"demo:similarity/{split}.tsv"} for split in ("train", "dev", "test")},
        },
        model={
            "words": component("Embedding", ids="data.text") | {"dim": 32},
            "other_words": component("Embedding", ids="data.other") | {"dim": 32},
            "mean": component("Pool", x="words"),
            "other_mean": component("Pool", x="other_words"),
            "similarity": component("CosineSimilarity", x="mean", other="other_mean", target="data.score"),
        },
        metrics={"spearman": {"_target_": "expframe.metrics.Spearman"}},
        optimizer={"lr": 0.02},
        train={"batch_size": 32, "epochs": 4, "monitor": "spearman"},
    )


def write_table(rows):
    write_lines("pairs.tsv", ("\t".join(map(str, row)) for row in rows))
    return "data.train.path=pairs.tsv"


def demo_rows(split):
    return [line.split("\t") for line in demo_path(f"demo:similarity/{split}.tsv").read_text().splitlines()[1:]]


def stored_score(run):
    return json.loads((run.path / "run.json").read_text())["fields"]["score"]


@pytest.mark.parametrize(("name", "digest"), [("similarity", "e76691da335837a2"), ("topics", "371db7807e72c7dd")])
def test_the_demo_sets_never_change(name, digest):
    files = sorted(demo_path(f"demo:{name}").iterdir())
    assert hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16] == digest


def test_the_demo_sets_draw_no_warning(capsys):
    start(SCORED)
    classify("demo:topics/train.txt", "data.dev.path=demo:topics/dev.txt", "data.test.path=demo:topics/test.txt")
    assert "warning" not in capsys.readouterr().err


def test_scores_are_learned_on_their_own_scale_and_a_fork_takes_that_of_its_corpus():
    run = expframe.train([SCORED, "run_dir=run", "train.keep_last=9"])
    assert (checkpoint(run, 0)["similarity/scale"], checkpoint(run, 0)["similarity/bias"]) == (1, 0)
    assert run.metrics["test"]["spearman"] > 0.7
    assert stored_score(run)["range"] == [1, 5]
    rows = demo_rows("test")
    predicted = run.predict([{"text": text, "other": other} for text, other, _ in rows])
    assert MAE()(predicted, [score for *_, score in rows]) < 1

    percentages = write_table((text, other, 20 * score) for text, other, score in PAIRS)
    assert stored_score(expframe.train([SCORED, percentages, "fork_from=run", "train.epochs=1"]))["range"] == [10, 90]


def test_pairs_without_scores_train_and_resume_exactly_and_prediction_points_to_the_vectors(capsys):
    arguments = [*UNSCORED, write_table(row[:2] for row in demo_rows("train") if row[2] in ("4", "5"))]
    whole = expframe.train([*arguments, "run_dir=whole"])
    early = expframe.train([*arguments, "run_dir=halves", "train.epochs=1"]).metrics["dev"]["loss"]
    assert not changed(checkpoint(whole), checkpoint(expframe.train([*arguments, "run_dir=halves"])))
    assert whole.metrics["dev"]["loss"] < early
    for mode in (["mode=predict", "input=pairs.tsv"], ["mode=export", "output=model"]):
        assert main([*mode, at(whole)]) == 2
        assert "mode=predict component=" in capsys.readouterr().err
    assert not Path("model").exists()


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("header", [[], [("sentence_A", "sentence_B", "relatedness")]])
def test_of_three_columns_the_numbers_are_the_score_and_the_texts_keep_their_order(order, header):
    assert examples_of(start(SCORED, write_table([row[at] for at in order] for row in header + PAIRS))) == PAIRS


@pytest.mark.parametrize(
    "rows",
    [[(number, *row[:2]) for number, row in enumerate(PAIRS)], [(text, score, score) for text, _, score in PAIRS]],
)
def test_row_numbers_or_a_second_column_of_numbers_are_not_guessed_at(rows):
    with pytest.raises(expframe.UserError, match=r"data\.fields\.score\.column="):
        start(SCORED, write_table(rows))
