from itertools import product

import numpy as np
import pytest

from expframe.config.schema import DecodeConfig
from expframe.core.tensorflow import tf, v1
from expframe.data.vocabulary import SPECIALS, Vocabulary
from expframe.layers.search import BeamSearch, fast_top_k, length_limits

VOCABULARY = Vocabulary("text", [*SPECIALS.values(), "a", "b"], SPECIALS)
START, END, WORDS = 2, 3, (1, 4, 5)
# The logits that follow two tokens, for each of 12 sentences.
LOGITS = np.random.default_rng(0).normal(0, 2, (12, 6, 6, 6)).astype(np.float32)


def search(limits, size, penalty=1.0, sentences=range(12)):
    def step(before, ids, source):
        return ids, tf.gather_nd(LOGITS, tf.stack([tf.repeat(source, size), before, ids], 1))

    with tf.Graph().as_default(), v1.Session() as session:
        state, source = tf.zeros([len(sentences)], tf.int32), tf.constant(list(sentences))
        found = BeamSearch(step, tf.identity, state, source, tf.constant(limits), VOCABULARY).search(size, penalty)
        values, lengths, scores = (part[:, 0] for part in session.run([found.values, found.lengths, found.scores]))
    return [tuple(row[:length]) for row, length in zip(values, lengths, strict=True)], scores


def greedy(sentence, limit):
    path = [0, START]
    while len(path) - 2 < limit and path[-1] != END:
        path.append(max((END, *WORDS), key=LOGITS[sentence, path[-2], path[-1]].__getitem__))
    return tuple(token for token in path[2:] if token != END)


def log_probability(sentence, tokens, limit):
    path = [0, START, *tokens, *([END] if len(tokens) < limit else [])]
    rows = [LOGITS[sentence, path[at], path[at + 1]] for at in range(len(path) - 2)]
    return sum(row[token] - np.logaddexp.reduce(row) for row, token in zip(rows, path[2:], strict=True))


def test_beam_size_one_is_greedy_search():
    texts, scores = search(list(range(12)), 1)
    assert texts == [greedy(i, i) for i in range(12)]
    assert scores == pytest.approx([log_probability(i, texts[i], i) for i in range(12)], abs=1e-4)


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_beam_that_holds_every_hypothesis_finds_the_best(penalty):
    candidates = [tokens for length in range(4) for tokens in product(WORDS, repeat=length)]
    best = [
        max(candidates, key=lambda text: log_probability(i, text, 3) / (len(text) + 1) ** penalty) for i in range(12)
    ]
    assert search([3] * 12, 50, penalty)[0] == best
    assert search([3] * 12, 1)[0] != best


def test_a_sentence_is_searched_alike_alone_and_among_longer_ones():
    together = search(list(range(2, 14)), 3, 1.0)[0]
    assert [search([i + 2], 3, 1.0, sentences=[i])[0][0] for i in range(4)] == together[:4]


@pytest.mark.parametrize(
    ("token", "given", "expected"), [("word", None, [0, 16]), ("w", None, [0, 80]), ("w", 7, [0, 7])]
)
def test_characters_get_more_room_than_words(token, given, expected):
    vocabulary = Vocabulary("text", [*SPECIALS.values(), "a", token], SPECIALS)
    assert length_limits(tf.constant([0, 3]), vocabulary, DecodeConfig(max_length=given)).numpy().tolist() == expected


@pytest.mark.parametrize("size", [9, 1024, 1027])
def test_the_largest_are_found_in_any_block_and_never_in_the_padding(size):
    rows = np.random.default_rng(0).random((4, size), np.float32)
    rows[0, -5:] += 1
    rows[1] = np.arange(size) == size - 1
    best, ids = (part.numpy() for part in fast_top_k(tf.constant(rows), 5))
    np.testing.assert_array_equal(best, -np.sort(-rows)[:, :5])
    np.testing.assert_array_equal(np.take_along_axis(rows, ids, 1), best)
    assert all(len(set(row)) == 5 for row in ids)
