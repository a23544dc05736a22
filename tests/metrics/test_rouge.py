"""ROUGE equals rouge-score's, and says where that means little."""

import random
import re
import sys
from statistics import fmean

import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer

from expframe.analysis.errors import find_errors
from expframe.analysis.predictions import Predictions
from expframe.analysis.resampling import resample_scorer
from expframe.data.references import as_answer
from expframe.metrics import ROUGE
from expframe.metrics.checks import MeaninglessScore, check_references, doubt, signature

WORDS = ["The", "the", "cat", "cats", "running", "runs", "mat.", "mat.\n", "it's", "3.5", "Bär", "猫", "--"]


@pytest.mark.parametrize("stem", [False, True])
@pytest.mark.parametrize("variant", ["rouge1", "rouge2", "rougeL", "rougeLsum"])
def test_it_is_the_mean_of_rouge_scores_f_measures(variant, stem):
    chance = random.Random(variant)

    def text(shortest):
        return " ".join(chance.choices(WORDS, k=chance.randint(shortest, 12)))

    predicted = [text(0) for _ in range(40)]
    references = [[text(1) for _ in range(chance.randint(1, 3))] for _ in predicted]
    scores = map(RougeScorer([variant], use_stemmer=stem).score_multi, references, predicted)
    expected = [score[variant].fmeasure for score in scores]
    metric, answers, indices = ROUGE(variant, stem), list(map(as_answer, references)), np.arange(40) // 3
    assert metric(predicted, answers) == fmean(expected) > 0
    assert resample_scorer(metric, predicted, answers)(indices) == pytest.approx(np.take(expected, indices).mean())


def test_it_runs_from_0_to_1():
    assert ROUGE("rouge1")(["The cats ran", "no"], ["the cat ran!", "No"]) == pytest.approx((2 / 3 + 1) / 2)
    assert ROUGE("rouge1", stem=True)(["The cats ran"], ["the cat ran!"]) == 1


def test_sentences_on_one_line_are_pointed_out_and_can_be_split():
    predicted, references = ['We left. "It rained!" So what?'], ['So what? "It rained!" We left.']
    whole, split = ROUGE("rougeLsum"), ROUGE("rougeLsum", split_sentences=True)
    assert (whole(predicted, references), split(predicted, references)) == (pytest.approx(1 / 3), 1)
    assert "Add metrics.r.split_sentences=true" in doubt("metrics.r", whole, references)
    assert doubt("metrics.r", split, references) is doubt("metrics.r", whole, ["So what? We left.\nOK"]) is None
    with pytest.raises(ValueError, match="only with `variant: rougeLsum`"):
        ROUGE(split_sentences=True)


@pytest.mark.parametrize(
    ("references", "warning"),
    [
        (["两只狗在草地上追一个球。"], "means nothing here.* 100%"),
        (["Две собаки бегут за мячом в 2020"], "means nothing here.* 86%.* such as Две"),
        (["Ein Bär läuft durch den Wald"], "is distorted.* 33%.* such as Bär"),
        (["yes", "no"], "no reference has two words"),
    ],
)
def test_references_that_it_cannot_score_are_pointed_out(references, warning):
    assert re.search(warning, doubt("metrics.r", ROUGE("rouge2"), references))


def test_english_with_an_occasional_accent_is_not_doubted():
    assert doubt("metrics.r", ROUGE(), ["A “man” – who rides a bicycle"] * 20 + ["A café"]) is None


def test_it_scores_only_text():
    with pytest.raises(ValueError, match="it scores text"):
        check_references(ROUGE(), [0.5, 2.0], are_classes=False)
    with pytest.raises(MeaninglessScore):
        check_references(ROUGE(), ["pos", "neg"], are_classes=True)


def test_without_the_extra_the_check_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "rouge_score", None)
    with pytest.raises(ValueError, match=r"pip install 'expframe\[rouge\]'"):
        check_references(ROUGE(), ["a text"], are_classes=False)


def test_the_signature_has_the_settings_and_the_number_of_references():
    two = as_answer(["a b", "c d"])
    assert signature(ROUGE("rouge2", stem=True), [two]).startswith("nrefs:2|variant:rouge2|stem:yes|rouge-score:0.")
    assert signature(ROUGE("rougeLsum"), [two, "e"]).startswith("nrefs:var|variant:rougeLsum|stem:no|split:lines|")


def test_error_analysis_shows_it_by_length():
    table = find_errors(Predictions({}, ["a b", "a b c d"], ["a b", "a x c x"], [None] * 2), {"r": ROUGE()})[0]
    assert (table.header[2], [row[2] for row in table.rows]) == ("r", [1.0, 0.5])
