"""mode=inspect."""

import subprocess
import sys

import pytest

from expframe.cli import main
from tests.data.support import CLASSIFY, advice, classify, examples_of, labelled, lower
from tests.support import CHECKOUT, write_lines

ROWS = labelled(40)


def test_vectors_are_inspected_without_tensorflow(project):
    arguments = ["mode=inspect", f"input={project.path}/vectors.txt", "word=cat"]
    code = f"import sys, expframe.cli; expframe.cli.main({arguments}); print('tensorflow' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=CHECKOUT, text=True)
    assert "8 vectors x 6" in printed
    assert "Nearest to cat" in printed
    assert printed.endswith("False\n")


def inspected(capsys, *arguments):
    assert main(["mode=inspect", "input=file", *arguments]) == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("arguments", [[], [CLASSIFY]])
def test_a_corpus_shows_its_form_columns_classes_and_first_examples(arguments, capsys):
    write_lines("file", ["Label;Text", *(f"{label};{text}" for text, label in ROWS)])
    shown = inspected(capsys, *arguments).lower()
    assert 'separated by semicolons with a header; text = "text", label = "label"; 40 examples' in shown
    assert "2 classes: pos 20, neg 20" in shown
    assert "unknown tokens: 0.0% in training" in shown
    assert f"line 2 text {ROWS[0][0].lower()} label pos line 3" in shown


def test_the_columns_that_it_suggests_train_on_what_it_shows(capsys):
    write_lines("file", [",review,sentiment", *(f"{row},{text},{label}" for row, (text, label) in enumerate(ROWS))])
    assert 'text = "review", label = "sentiment"' in (shown := inspected(capsys))
    assert examples_of(classify("file", *advice(shown))) == lower(ROWS)


@pytest.mark.parametrize(
    ("lines", "fact"),
    [
        ([text for text, _ in ROWS], "plain lines; 40 examples"),
        (["one line"], "plain lines; 1 example"),
        ([f"{text} {number % 2}" for number, (text, _) in enumerate(ROWS)], "2 classes: 0 (20), 1 (20)"),
        ([f"{text}\t{text[::-1]}" for text, _ in ROWS], "source = column 1, target = column 2"),
        ([f"{text}\t{number / 7}" for number, (text, _) in enumerate(ROWS)], "text = column 1, score = column 2"),
        ([f"{text}\t{text[::-1]}\t{number / 7}" for number, (text, _) in enumerate(ROWS)], "other = column 2, score"),
        (["cat 0.5", "dog 1.5"], "2 vectors x 1"),
    ],
)
def test_without_a_config_it_takes_the_fields_that_suit_the_file(lines, fact, capsys):
    write_lines("file", lines)
    assert fact in inspected(capsys)


def test_what_training_would_refuse_is_shown_with_a_warning(capsys):
    write_lines("file", ["text,label", *(f"{text},pos" for text, _ in ROWS)])
    assert main(["mode=inspect", "input=file"]) == 0
    assert "has the one class 'pos'" in capsys.readouterr().err


@pytest.mark.parametrize("cell", ["1,1", "0,0", "true,false"])
def test_a_cell_that_is_no_set_of_labels_may_stand_in_another_column(cell, capsys):
    rows = [f"a film of kind {number};{'good' if number % 2 else 'bad'};{cell}" for number in range(20)]
    write_lines("films.csv", ["text;label;other", *rows])
    assert main(["mode=inspect", "input=films.csv"]) == 0
    assert "2 classes" in capsys.readouterr().out
    write_lines("films.csv", ["review;verdict;other", *rows])
    assert main(["mode=inspect", "input=films.csv"]) == 0
    assert "column=review" in capsys.readouterr().out
