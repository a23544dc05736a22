from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp

from expframe.components import CRF, Answer
from expframe.data.vocabulary import NO_CLASS, Vocabulary
from tests.components.support import RandomScope, apply, padded, random

CLASSES = Vocabulary("y", ["a", "b", "c"], {})
TAGS = Answer("y", "tags", (None,), CLASSES)


def every_path(scope, vectors):
    """The log-probability of each sequence of tags for one sentence, by trying them all."""
    emissions, transitions = vectors @ scope["kernel"].T + scope["bias"], scope["leaving"] @ scope["entering"].T

    def score(path):
        edges = scope["start"][path[0]] + scope["end"][path[-1]] if path else 0
        return (
            edges + sum(emissions[at, tag] for at, tag in enumerate(path)) + sum(map(transitions.item, pairwise(path)))
        )

    scores = {path: score(path) for path in product(range(len(CLASSES)), repeat=len(vectors))}
    total = logsumexp(list(scores.values()))
    return {path: value - total for path, value in scores.items()}


# The large scale gives scores that differ by far more than float32's exponentials could hold.
@pytest.mark.parametrize(("lengths", "scale"), [([5, 1, 0, 3, 2, 4, 5], 1), ([1, 1], 1), ([4, 3], 60)])
def test_the_loss_and_the_best_path_are_those_found_by_brute_force(lengths, scale):
    scope, x = RandomScope(answer=TAGS), padded(lengths, 4)[0] * scale
    target = np.random.default_rng(0).integers(3, size=x.shape[:2], dtype=np.int32)
    loss = apply(CRF(rank=3), scope, x=(x, lengths), target=(target, lengths))
    prediction = apply(CRF(rank=3), scope, x=(x, lengths))
    paths = [every_path(scope, vectors[:length]) for vectors, length in zip(x, lengths, strict=True)]
    expected = -sum(paths[row][tuple(target[row, :length])] for row, length in enumerate(lengths))
    assert loss == {"total": pytest.approx(expected, rel=1e-5), "count": sum(lengths)}
    assert prediction["lengths"].tolist() == lengths
    for row, length in enumerate(lengths):
        assert tuple(prediction["values"][row, :length]) == max(paths[row], key=paths[row].get)
        assert prediction["scores"][row] == pytest.approx(max(paths[row].values()), abs=1e-4 * scale)


def test_a_sentence_with_an_unknown_tag_is_left_out_of_the_loss():
    scope, (x, lengths) = RandomScope(answer=TAGS), padded([2, 1], 4)
    loss = apply(CRF(rank=3), scope, x=(x, lengths), target=(np.int32([[0, NO_CLASS], [2, NO_CLASS]]), lengths))
    assert loss == {"total": pytest.approx(-every_path(scope, x[1, :1])[(2,)], rel=1e-5), "count": 1}


def test_it_needs_tags():
    with pytest.raises(ValueError, match="must be of kind tags, and y is of kind label"):
        apply(CRF(), RandomScope(answer=Answer("y", "label", (), CLASSES)), x=random(2, 3))
