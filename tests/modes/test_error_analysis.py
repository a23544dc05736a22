"""mode=evaluate's analysis and predictions, and mode=compare, on two small classifiers."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import expframe
from expframe.cli import main
from expframe.inference.predictor import Predictor
from tests.report.folders import of_class, page_body, words
from tests.support import WORDS, sentences, snapshot, write_experiment

ODD = ["=1+1 Ant", "@Bee; -2", 'Café "猫", cat']
COMPARE = ("mode=compare", "input=[a,b]")


def write_corpus(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def labelled(texts):
    return [(text, -1 if WORDS[0] in text.lower() else 1) for text in texts]


TEST = labelled([*ODD, *(f"{text.title()} {WORDS[1]}" for text in sentences(20, "test"))])


@pytest.fixture(scope="module")
def _runs(module_folder):
    with module_folder() as folder:
        write_corpus("train.csv", labelled(text.title() for text in sentences(100, "train")))
        write_corpus("test.csv", TEST)
        components = "expframe.components"
        write_experiment(
            "bag",
            data={
                "fields": {"text": {"lowercase": True}, "label": {"kind": "label", "answer": True}},
                "train": {"path": "train.csv"},
                "allow": ["copies"],
            },
            model={
                "table": {"_target_": f"{components}.Embedding", "inputs": {"ids": "data.text"}, "dim": 4},
                "pool": {"_target_": f"{components}.Pool", "inputs": {"x": "table"}},
                "head": {"_target_": f"{components}.Classifier", "inputs": {"x": "pool", "target": "data.label"}},
            },
            metrics={"accuracy": {"_target_": "expframe.metrics.Accuracy"}},
        )
        expframe.train(["+experiment=bag", "run_dir=a", "train.steps=1", "data.test.path=test.csv"])
        other = ["data.fields.text.lowercase=false", "data.fields.text.tokenizer=character", "logging.samples=1"]
        expframe.train(["+experiment=bag", "run_dir=b", "train.steps=20", "optimizer.lr=0.2", *other])
        return folder


@pytest.fixture(autouse=True)
def _in_a_copy(_runs, _private_folders):
    shutil.copytree(_runs, ".", dirs_exist_ok=True)


def written(run, *arguments, file="errors.csv"):
    assert main(["mode=evaluate", f"run_dir={run}", f"predictions={file}", *arguments]) == 0
    with Path(file).open(encoding="utf-8-sig", newline="") as rows:
        return list(csv.DictReader(rows, delimiter="\t" if "tsv" in file else ",", quoting=csv.QUOTE_NONNUMERIC))


def refusal(capsys, *arguments):
    before = snapshot(".")
    assert main(arguments) == 2
    assert snapshot(".") == before
    return capsys.readouterr().err


def test_each_example_is_decoded_once_and_written_as_a_spreadsheet_needs_it(capsys, monkeypatch):
    expected = expframe.load("a", ["decode.scores=true"]).predict([text for text, _ in TEST])
    rank, calls = Predictor.rank, []
    monkeypatch.setattr(Predictor, "rank", lambda *arguments: calls.append(1) or rank(*arguments))
    rows = written("a")
    assert len(calls) == 1
    assert Path("errors.csv").read_bytes().startswith(b'\xef\xbb\xbf"text","answer","prediction","score"\r\n')
    assert [row["text"] for row in rows] == [f"'{ODD[0]}", f"'{ODD[1]}", *(text for text, _ in TEST[2:])]
    assert [row["answer"] for row in rows] == [label for _, label in TEST]
    assert [(row["prediction"], pytest.approx(row["score"])) for row in rows] == expected
    shown = capsys.readouterr().out
    assert all(title in shown for title in ("Scores by class", "Confusion matrix", "Most confident mistakes"))


def test_the_examples_of_shards_are_written_as_their_files_have_them():
    write_corpus("part-1.csv", TEST[:5])
    write_corpus("part-2.csv", TEST[5:])
    assert written("a", "data.test.path=part-*.csv") == written("a")


def test_a_dev_set_that_was_split_off_is_written_as_its_file_has_it():
    rows = written("a", "split=dev", file="errors.tsv")
    assert len(rows) == 10
    assert all(f"\n{row['text']},{row['answer']:.0f}\n" in Path("train.csv").read_text() for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predictions=errors.xlsx"], "must end in .csv or .tsv"),
        (["predictions=test.csv", "data.test.path=test.csv"], "predictions: writing test.csv would destroy"),
        (["predictions=test.csv", "data.test.path=t*.csv"], "would be a part of the corpus in data.test.path"),
        (["predictions=conf/new.csv", "data.test.path=conf"], "would be a part of the corpus in data.test.path"),
        (["predictions=b/error_analysis.json"], "predictions: b/error_analysis.json is in the run"),
        (["predictions=same.csv", "output=./same.csv"], "Give each a file of its own"),
    ],
)
def test_predictions_replace_nothing_that_is_needed(capsys, arguments, message):
    assert message in refusal(capsys, "mode=evaluate", "run_dir=a", *arguments)


@pytest.mark.parametrize(("run", "scope"), [("a", "23 test examples"), ("b", "10 dev examples")])
def test_training_stores_an_analysis_for_the_report(run, scope):
    (section,) = of_class(page_body(run), "analysis")
    assert scope in words(section)
    assert "Confusion matrix" in words(section)


def test_runs_with_different_tokenizers_are_compared_example_by_example(capsys):
    write_corpus("reversed.csv", TEST[::-1])
    config = Path("b/config.yaml")
    config.write_text(config.read_text().replace("test: {}", "test: {path: reversed.csv}"))
    right = {run: [row["answer"] == row["prediction"] for row in written(run)] for run in "ab"}
    right["b"].reverse()
    assert main([*COMPARE, "output=result.json"]) == 0
    result = json.loads(Path("result.json").read_text())
    assert [result["metrics"]["accuracy"][run] for run in "ab"] == [sum(right[run]) / len(TEST) for run in "ab"]
    for run, other in ("ab", "ba"):
        only = [number + 1 for number in range(len(TEST)) if right[run][number] and not right[other][number]]
        assert result[run]["better_on"] == only
    assert f"Only B is right: {len(only)} of 23" in capsys.readouterr().out
    assert only


def test_the_dev_set_is_compared_where_one_run_has_no_test_set(capsys):
    assert main([*COMPARE, "checkpoint=last", "output=-"]) == 0
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (result["split"], result["examples"], result["b"]["steps"]) == ("dev", 10, [20])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (TEST[:-1], "A has 23 and B has 22, with 22 in common.\n  Only A has test.csv, line 24"),
        ([*TEST, ("ant yak", -1)], "Only B has other.csv, line 25 (text = 'ant yak', label = '-1')"),
        ([(ODD[0], 1), *TEST[1:]], "the same inputs, but other answers in 1 of 23 examples"),
    ],
)
def test_runs_on_different_examples_are_refused_with_the_cause(capsys, rows, message):
    write_corpus("other.csv", rows)
    config = Path("b/config.yaml")
    config.write_text(config.read_text().replace("test: {}", "test: {path: other.csv}"))
    assert message in refusal(capsys, *COMPARE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["input=a"], "needs two runs"),
        (["input=[a,c]"], "there is no run in c"),
        (["run_dir=a"], "run_dir has no effect"),
        (["split=test"], "needs a test set"),
        (["metrics=null"], "share no metric"),
        (["output=b/run.json"], "one of the run's own files"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(capsys, arguments, message):
    assert message in refusal(capsys, *COMPARE, *arguments)
