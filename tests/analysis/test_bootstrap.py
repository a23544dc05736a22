import os
import random
from unittest import mock

import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest
from scipy import stats

from expframe.analysis.bootstrap import RESAMPLES, SEED, paired_bootstrap
from expframe.analysis.resampling import resample_scorer
from expframe.metrics import BLEU, F1, MSE, Accuracy, ChrF, Matthews, Precision, Recall, RocAuc, SpanF1, Spearman
from tests.support import WORDS

SIZE = 40


def label(chance):
    return chance.choices("abcd", [9, 9, 3, 1])[0]


def label_set(chance):
    return frozenset(chance.sample("abcd", chance.randint(0, 2)))


def probabilities(chance):
    return {name: round(chance.random(), 1) for name in "abc"}


def span_tags(chance):
    return chance.choices(["O", "B-NP", "I-NP", "B-VP", "stray"], k=2)


def word_classes(chance):  # Alone, a sentence of S and U would pass for BILOU.
    return chance.choices(["S", "U", "NN", "O"], k=2)


def sentence(chance):
    return " ".join(chance.choices(WORDS[:3], k=chance.randint(3, 9)))


def draw(make, seed):
    chance = random.Random(seed)
    return [make(chance) for _ in range(SIZE)]


def spoilt(answers, make, share, seed):
    chance = random.Random(seed)
    return [make(chance) if chance.random() < share else answer for answer in answers]


@pytest.mark.parametrize(
    ("metric", "predict", "answer"),
    [
        *((metric, label, label) for metric in (Accuracy(), F1(), F1(positive="a"), Precision(), Matthews())),
        *((metric, label_set, label_set) for metric in (Accuracy(), F1(), Recall(average="micro"))),
        *((metric, tags, tags) for metric in (Accuracy(), SpanF1("macro")) for tags in (span_tags, word_classes)),
        *((RocAuc(mean), probabilities, answer) for mean in ("macro", "micro") for answer in (label, label_set)),
        *((metric, random.Random.random, random.Random.random) for metric in (MSE(), Spearman())),
        *((metric, sentence, sentence) for metric in (BLEU(), ChrF())),
    ],
)
def test_the_quick_score_of_a_resample_is_the_metrics_own(metric, predict, answer):
    predicted, answers = draw(predict, 1), draw(answer, 2)
    score = resample_scorer(metric, predicted, answers)
    for indices in np.random.default_rng(0).integers(SIZE, size=(5, SIZE)):
        if type(metric) is RocAuc:  # Its classes are those of the whole set.
            indices[0] = next(index for index, found in enumerate(answers) if "d" in found)
        expected = metric([predicted[index] for index in indices], [answers[index] for index in indices])
        assert score(indices) == pytest.approx(expected)


@pytest.mark.parametrize(("metric", "make"), [(Accuracy(), label), (F1(), label), (MSE(), random.Random.random)])
def test_the_interval_and_the_p_value_are_those_of_scipys_resamples(metric, make):
    answers = draw(make, 0)
    first, second = spoilt(answers, make, 0.6, 1), spoilt(answers, make, 0.4, 2)

    def difference(a, b, expected):
        return metric(b.tolist(), expected.tolist()) - metric(a.tolist(), expected.tolist())

    def by_index(indices):
        return difference(*(np.array(side)[indices] for side in (first, second, answers)))

    settings = {"n_resamples": RESAMPLES, "method": "percentile", "random_state": np.random.default_rng(SEED)}
    oracle = stats.bootstrap([np.arange(SIZE)], by_index, vectorized=False, **settings)
    found = paired_bootstrap(metric, first, second, answers)
    assert found.difference == pytest.approx(by_index(np.arange(SIZE)))
    assert found.interval == pytest.approx(tuple(oracle.confidence_interval))
    below = stats.percentileofscore(oracle.bootstrap_distribution, 0, "weak") / 100
    above = 1 - stats.percentileofscore(oracle.bootstrap_distribution, 0, "strict") / 100
    assert found.p_value == pytest.approx(2 * min(below, above), abs=2 / RESAMPLES)


@pytest.mark.parametrize(("metric", "theirs"), [(BLEU(), sacrebleu.BLEU()), (ChrF(), sacrebleu.CHRF())])
@mock.patch.dict(os.environ, SACREBLEU_SEED="12345")
def test_translation_scores_have_sacrebleus_p_value(metric, theirs):
    answers = draw(sentence, 0)
    first, second = spoilt(answers, sentence, 0.5, 1), spoilt(answers, sentence, 0.4, 2)
    signatures, results = PairedTest([("a", first), ("b", second)], {"score": theirs}, [answers], "bs")()
    ((name, signature),) = signatures.items()
    found, (a, b) = paired_bootstrap(metric, first, second, answers), results[name]
    assert (found.a, found.b, found.p_value, found.signature) == (a.score, b.score, b.p_value, signature.format())
    assert 0.01 < found.p_value < 0.5
    assert found.interval[0] < found.difference < found.interval[1]


@pytest.mark.parametrize(("metric", "make"), [(Accuracy(), label), (BLEU(), sentence)])
def test_a_model_does_not_differ_from_itself(metric, make):
    found = paired_bootstrap(metric, draw(make, 1), draw(make, 1), draw(make, 2))
    assert (found.interval, found.p_value, found.better) == ((0, 0), 1, None)


def test_the_lower_error_is_the_better():
    answers = draw(random.Random.random, 0)
    assert paired_bootstrap(MSE(), answers, draw(random.Random.random, 1), answers).better == "A"


def test_resamples_on_which_a_metric_is_undefined_are_left_out():
    def finds_rare(predictions, references):
        return predictions[references.index("rare")] == "rare"

    answers = ["rare", *["common"] * 9]
    found = paired_bootstrap(finds_rare, answers, ["common"] * 10, answers)
    assert found.resamples == pytest.approx(RESAMPLES * (1 - 0.9**10), rel=0.1)
    assert found.interval == (-1, -1)


def test_a_subclass_of_a_metric_is_called_as_it_is():
    class Doubled(Accuracy):
        def __call__(self, predictions, references):
            return 2 * super().__call__(predictions, references)

    assert paired_bootstrap(Doubled(), ["b"] * 3, ["a"] * 3, ["a"] * 3).interval == (2, 2)
