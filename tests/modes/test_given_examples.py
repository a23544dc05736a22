"""What a trained run makes of the examples that it is given to score or to answer."""

import json
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from tests.data.support import BAG_OF_WORDS, CLASSIFY, labelled
from tests.support import at, copy_project, write_lines

ROWS, TEST = labelled(100), labelled(10, seed=1)
TEXTS = [text for text, _ in TEST]


def write(name, rows):
    write_lines(name, ["Review Text,Star Rating", *map(",".join, rows)])


@pytest.fixture(scope="module")
def original(module_folder):
    with module_folder() as folder:
        write("train.csv", ROWS)
        write("test.csv", TEST)
        files = ["data.root=.", "data.train.path=train.csv", "data.test.path=test.csv"]
        expframe.train([CLASSIFY, BAG_OF_WORDS, *files, "run_dir=run", "train.steps=9", "logging.samples=0"])
        return folder


@pytest.fixture
def run(original):
    """A copy, whose corpus is in the working folder."""
    copy_project(original)
    return expframe.load("run")


def test_a_dev_set_is_not_split_off_a_changed_corpus(run):
    assert run.evaluate(["split=dev"]) == pytest.approx(run.metrics["dev"])
    write("train.csv", ROWS[1:])
    with pytest.raises(UserError, match=r"data\.train has changed"):
        run.evaluate(["split=dev"])


def test_a_changed_test_file_is_pointed_out_unless_it_is_named(run, capsys):
    write("test.csv", TEST[2:])
    run.evaluate()
    assert "data.test has changed" in capsys.readouterr().err
    write("other.csv", TEST[2:])
    run.evaluate(["data.test.path=other.csv"])
    assert "warning: data.test has changed" not in (shown := capsys.readouterr().err)
    assert 'other.csv  CSV with a header; text = "Review Text", label = "Star Rating"; 8 examples' in shown


def test_labels_in_another_spelling_are_not_scored(run):
    write("other.csv", labelled(10, 1, ("1", "0")))
    with pytest.raises(UserError, match="10 of 10 test labels are of classes that training lacks"):
        run.evaluate(["data.test.path=other.csv"])


def test_prediction_says_how_it_reads_a_file_and_answers_each_record(run, capsys):
    Path("input").write_text(json.dumps([{"id": 1, "Review Text": text} for text in TEXTS], indent=2))
    assert main(["mode=predict", at(run), "input=input"]) == 0
    output = capsys.readouterr()
    assert output.out.split() == run.predict(TEXTS)
    assert output.err == 'input is read as JSON; text = "Review Text"\n'


def test_a_data_frame_is_answered_row_by_row(run):
    pandas = pytest.importorskip("pandas")
    expected = run.predict(TEXTS)
    assert len(set(expected)) == 2
    for columns in ({"id": range(10), "Text": TEXTS}, {"x": 1, "Review Text": TEXTS}, {0: TEXTS}):
        assert run.predict(pandas.DataFrame(columns, index=range(10, 0, -1))) == expected
    assert run.predict(pandas.Series(TEXTS)) == expected
    with pytest.raises(UserError, match=r"no column for the field text.*: a, b"):
        run.predict(pandas.DataFrame({"a": TEXTS, "b": TEXTS}))
    with pytest.raises(UserError, match="example 2: field text is"):
        run.predict(pandas.DataFrame({"text": ["a film", None]}))


def test_what_is_no_list_of_texts_gets_no_answer(run):
    for given in ([None], ["a", np.nan], [{"text": None}]):
        with pytest.raises(UserError, match=r"field text is (None|nan)"):
            run.predict(given)
    for given in ("a film", b"a film", {"text": TEXTS}, None):
        with pytest.raises(UserError, match="takes a list of inputs"):
            run.predict(given)
