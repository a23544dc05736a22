"""Scores against several references equal sacrebleu's, in the analyses too."""

import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from expframe.analysis import bootstrap
from expframe.analysis.errors import find_errors
from expframe.analysis.predictions import Predictions
from expframe.analysis.resampling import resample_scorer
from expframe.data.references import as_answer
from expframe.metrics import BLEU, Accuracy, ChrF
from expframe.metrics.checks import doubt
from tests.data.support import texts

FIRST, SECOND = texts(30, 1), texts(30, 2)
THIRD = [text if number % 3 else None for number, text in enumerate(texts(30, 3))]
PREDICTED = [
    f"{(third or second)[:25]} {first[-20:]}" for first, second, third in zip(FIRST, SECOND, THIRD, strict=True)
]
SCORERS = pytest.mark.parametrize(("metric", "oracle"), [(BLEU(), sacrebleu.BLEU), (ChrF(), sacrebleu.CHRF)])


def answers_of(*streams):
    return [as_answer(filter(None, references)) for references in zip(*streams, strict=True)]


@SCORERS
@pytest.mark.parametrize(("streams", "count"), [([FIRST, SECOND], "2"), ([FIRST, SECOND, THIRD], "var")])
def test_the_score_and_the_signature_are_sacrebleus(metric, oracle, streams, count):
    scorer, answers = oracle(), answers_of(*streams)
    assert metric(PREDICTED, answers) == scorer.corpus_score(PREDICTED, streams).score != metric(PREDICTED, FIRST)
    assert metric.signature(answers) == scorer.get_signature().format()
    assert metric.signature(answers).startswith(f"nrefs:{count}|")


@SCORERS
def test_the_paired_test_and_its_resamples_use_every_reference(metric, oracle, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 50)
    streams, other = [FIRST, SECOND, THIRD], [*SECOND[:2], *PREDICTED[2:]]
    answers, indices = answers_of(*streams), np.arange(30) // 2
    resampled = [[side[index] for index in indices] for side in (PREDICTED, *streams)]
    expected = oracle().corpus_score(resampled[0], resampled[1:]).score
    assert resample_scorer(metric, PREDICTED, answers)(indices) == pytest.approx(expected)
    signatures, results = PairedTest([("A", PREDICTED), ("B", other)], {"": oracle()}, streams, "bs", 50)()
    ((name, signature),) = signatures.items()
    difference = bootstrap.paired_bootstrap(metric, PREDICTED, other, answers)
    assert (difference.p_value, difference.signature) == (results[name][1].p_value, signature.format())


def test_a_copy_of_any_reference_is_right():
    answers, predicted = answers_of(FIRST, SECOND), [*FIRST[:10], *SECOND[10:29], "something else"]
    assert Accuracy()(predicted, answers) == 29 / 30
    _, worst = find_errors(Predictions({}, answers, predicted, [None] * 30), {})
    assert worst.note == "1 of 30 differ from the answer"
    (by_length,) = find_errors(Predictions({}, answers, SECOND, [None] * 30), {})
    assert {row[2] for row in by_length.rows} == {100.0}


def test_one_long_reference_is_enough_for_bleu():
    assert doubt("metrics.bleu", BLEU(), [as_answer(["yes", "yes it is so"])]) is None
