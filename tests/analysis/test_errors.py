import datetime
import json
import math
import random
from dataclasses import asdict

import numpy as np
import pytest
import sacrebleu
from sklearn import metrics

from expframe.analysis.differences import find_wins
from expframe.analysis.errors import find_errors
from expframe.analysis.predictions import Predictions
from expframe.metrics import BLEU
from expframe.report.analysis_text import format_tables


def predictions(answers, predicted, scores=None, texts=None, are_classes=True):
    texts = texts or [f"text {number}" for number in range(len(answers))]
    return Predictions({"text": texts}, answers, predicted, scores or [None] * len(answers), are_classes)


def tables(*arguments, metrics=(), **settings):
    return {table.title: table for table in find_errors(predictions(*arguments, **settings), dict(metrics))}


def confusions(table):
    cells = ((row[0], name, count) for row in table.rows for name, count in zip(table.header[1:], row[1:], strict=True))
    return {(answer, predicted): count for answer, predicted, count in cells if count}


def test_scores_by_class_and_the_confusion_matrix_are_scikit_learns():
    chance = random.Random(0)
    answers, predicted = chance.choices(range(12), k=200), chance.choices(range(1, 13), k=200)
    found = tables(answers, predicted)
    scores = np.array([row[1:5] for row in found["Scores by class"].rows]).T
    np.testing.assert_allclose(scores, metrics.precision_recall_fscore_support(answers, predicted, zero_division=0))
    assert [row[1:] for row in found["Confusion matrix"].rows] == metrics.confusion_matrix(answers, predicted).tolist()
    assert found["Confusion matrix"].header[1:] == list(map(str, range(13)))


def test_the_most_confident_mistakes_come_first():
    table = tables(list("aaab"), list("abba"), [0.0, math.log(0.6), math.log(0.9), -9.0])["Most confident mistakes"]
    assert [row[0] for row in table.rows] == ["text 2", "text 1", "text 3"]
    assert table.rows[0][1:] == ["a", "b", pytest.approx(0.9)]
    assert table.note.startswith("3 of 4 ")


def test_many_classes_give_small_tables_of_those_with_the_most_mistakes():
    answers = [f"a class with a long name {number}" for number in range(1000)] + ["x"] * 5
    found = tables(answers, [*answers[1:1000], answers[0], *["y"] * 5])
    assert [row[0] for row in found["Scores by class"].rows[:2]] == ["x", "y"]
    assert sum(confusions(found["Confusion matrix"]).values()) == len(answers)
    assert found["Commonest confusions"].rows[0] == ["x → y", 5]
    lines = format_tables(found.values()).splitlines()
    assert len(lines) < 100
    assert max(map(len, lines)) <= 120


def test_a_missed_label_is_confused_with_those_predicted_in_error():
    answers, predicted = ([frozenset(labels) for labels in side] for side in (["ab", "a", "", ""], ["ac", "", "b", ""]))
    found = tables(answers, predicted)
    expected = {("a", "a"): 1, ("b", "c"): 1, ("a", "(none)"): 1, ("(none)", "b"): 1}
    assert confusions(found["Confusion matrix"]) == expected
    assert [row[1:] for row in found["First mistakes"].rows] == [["a, b", "a, c"], ["a", "(none)"], ["(none)", "b"]]


def test_span_tags_count_by_span_and_a_mistake_shows_only_its_words():
    text = "1 2 3 4 5 Ada Byron saw New York"
    answer, predicted = (["O"] * 5 + tags.split() for tags in ("B-PER I-PER O B-LOC I-LOC", "B-ORG I-ORG O B-LOC O"))
    found = tables([answer], [predicted], texts=[text])
    assert [row[0] for row in found["Scores by span type"].rows] == ["LOC", "ORG", "PER"]
    assert confusions(found["Confusion matrix"]) == {("PER", "ORG"): 1, ("LOC", "(none)"): 1, ("(none)", "LOC"): 1}
    assert found["First mistakes"].rows == [
        ["… 2 3 4 5 [Ada Byron] saw New [York]", "B-PER I-PER | I-LOC", "B-ORG I-ORG | O"]
    ]


def test_other_tags_count_one_by_one():
    found = tables([["DT", "NN"], ["NN"]], [["DT", "VB"], ["NN"]])
    assert confusions(found["Confusion matrix"]) == {("DT", "DT"): 1, ("NN", "VB"): 1, ("NN", "NN"): 1}
    assert "Scores by tag" in found


@pytest.mark.parametrize("tag", ["NN", "B-NP"])
def test_generated_tags_of_another_length_are_only_listed(tag):
    assert list(tables([[tag, tag]], [[tag]])) == ["First mistakes"]


def test_translations_are_scored_by_length_and_the_worst_come_first():
    answers = ["a b c d", "e f g h", "a b c d e f", "u v w x y z"]
    predicted = ["a b c d", "e f g x", "a b c d e q", "q"]
    found = tables(answers, predicted, are_classes=False, metrics={"bleu": BLEU()})
    long = sacrebleu.corpus_bleu(predicted[2:], [answers[2:]]).score
    assert found["Scores by length"].rows[1] == ["6", 2, long, 7 / 12]
    assert [row[2] for row in found["Worst sentences"].rows] == ["q", "e f g x", "a b c d e q"]


def test_the_largest_errors_come_first_and_a_diverged_one_can_be_stored():
    found = tables([1.0, 2.0, 3.0], [1.5, -1.0, math.inf], are_classes=False)
    assert [row[1:] for row in found["Largest errors"].rows] == [["3", "inf", "inf"], ["2", "-1", 3], ["1", "1.5", 0.5]]
    assert found["Errors by answer"].rows[0] == ["1", 1, 1, 1.5, 0.5]
    assert json.dumps(list(map(asdict, found.values())), allow_nan=False)


def test_the_error_of_an_array_is_the_mean_over_its_elements():
    assert tables([np.zeros(2)], [np.array([1.0, -3.0])], are_classes=False)["Largest errors"].rows[0][-1] == 2


def test_answers_of_a_users_own_kind_have_no_tables():
    assert tables([datetime.time(1)], [datetime.time(2)], are_classes=False) == {}


def test_an_input_does_not_lose_its_column_to_the_answer():
    found = Predictions({"answer": ["Paris"]}, ["right"], ["wrong"], [-1.0]).records()
    assert found == [{"data.answer": "Paris", "answer": "right", "prediction": "wrong", "score": -1.0}]


def test_a_terminal_is_sent_no_control_characters():
    found = tables(["\x1b[2J", "b"], ["b", "b"], texts=["\x1b]0;title\x07", "plain"])
    assert format_tables(found.values()).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("answers", "first", "second"),
    [
        (list("aaaa"), list("abab"), list("aabb")),
        ([0.0] * 4, [0.0, 2.0, -1.0, 3.0], [0.0, -1.0, 2.0, -3.0]),
        (["one two"] * 4, ["one two", "zzz", "one tw", "x"], ["one two", "one", "on", "x"]),
    ],
)
def test_each_model_wins_where_it_does_better(answers, first, second):
    sides = (predictions(answers, side, are_classes=answers[0] == "a") for side in (first, second))
    assert [wins.indices.tolist() for wins in find_wins(*sides)] == [[2], [1]]
