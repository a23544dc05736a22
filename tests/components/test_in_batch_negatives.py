import numpy as np
import pytest

from expframe.components import Features, InBatchNegatives
from expframe.core import tf
from expframe.data.vocabulary import Vocabulary
from tests.components.support import apply, random

VECTORS = dict(zip(("x", "other", "negative"), np.split(random(9, 4), 3), strict=True))
LETTERS = Vocabulary("text", "abcdefghi", {})


def expected_loss(vectors, scale=20, left_out=()):
    x, *choices = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in vectors.values())
    weights = np.exp(scale * np.float64(x @ np.concatenate(choices).T))
    for place in left_out:
        weights[place] = 0
    return pytest.approx(-np.log(weights.diagonal() / weights.sum(1)).sum(), rel=1e-5)


def ids(texts, vocabulary=LETTERS):
    """Each row has padding of its own, which must not matter."""
    width = max(map(len, texts))
    rows = [[*map(vocabulary.tokens.index, text), *[row] * (width - len(text))] for row, text in enumerate(texts)]
    return Features(tf.constant(rows), tf.constant(list(map(len, texts))), vocabulary)


def embed(text):
    return np.random.default_rng(list(text.encode())).standard_normal(4, np.float32)


def loss(vectors, **ports):
    features = {port: Features(tf.constant(values)) for port, values in vectors.items()}
    return float(InBatchNegatives(scale=1).build(None, **features, **ports).total)


@pytest.mark.parametrize("ports", [("x", "other"), ("x", "other", "negative")])
def test_the_loss_is_the_cross_entropy_of_the_scaled_cosines(ports):
    vectors = {port: VECTORS[port] for port in ports}
    assert apply(InBatchNegatives(), **vectors) == {"total": expected_loss(vectors), "count": 3}


@pytest.mark.parametrize(
    ("texts", "left_out"),
    [
        pytest.param("a ab ba | d e f | g h i", [], id="no copies"),
        pytest.param("a b c | d d ef | g h i", [(0, 1), (1, 0)], id="one answer to two questions"),
        pytest.param("a b a | d e f | g h i", [(0, 2), (2, 0)], id="two answers to one question"),
        pytest.param("a b c | d a efg | g h i", [(0, 1)], id="a question that is an answer too"),
        pytest.param("a b c | d e f | e c i", [(1, 3), (2, 4)], id="copies among the hard negatives"),
        pytest.param("a b c | a e f | g h i", [], id="a text that is paired with itself"),
    ],
)
def test_copies_are_no_negatives_whether_told_by_ids_or_by_vectors(texts, left_out):
    texts = dict(zip(VECTORS, map(str.split, texts.split("|")), strict=True))
    assert loss(VECTORS, **{f"{port}_ids": ids(texts[port]) for port in texts}) == expected_loss(VECTORS, 1, left_out)
    vectors = {port: np.stack(list(map(embed, texts[port]))) for port in texts}
    assert loss(vectors) == expected_loss(vectors, 1, left_out)


def test_ids_of_different_vocabularies_are_not_compared():
    other_ids = ids("yzx", Vocabulary("other", "xyz", {}))
    assert loss(VECTORS, x_ids=ids("abc"), other_ids=other_ids) == expected_loss(VECTORS, 1)


def test_vectors_that_are_all_zero_lose_as_much_as_a_guess():
    zeros = np.zeros((3, 4), np.float32)
    assert loss({"x": zeros, "other": zeros}) == pytest.approx(3 * np.log(3))


@pytest.mark.parametrize(("port", "message"), [("x_ids", "a field of texts"), ("negative_ids", "no effect")])
def test_ids_that_cannot_be_used_are_refused(port, message):
    with pytest.raises(ValueError, match=message):
        apply(InBatchNegatives(), x=VECTORS["x"], other=VECTORS["other"], **{port: random(3, 1)})
