from itertools import product

import numpy as np
import pytest

from expframe.config.decode import DecodeConfig, Decoding
from expframe.core.tensorflow import tf, v1
from expframe.data.vocabulary import SPECIALS, Vocabulary
from expframe.layers.search import Search, StepDecoder, fast_top_k, length_limits
from expframe.layers.token_output import TokenOutput

VOCABULARY = Vocabulary("text", [*SPECIALS.values(), "a", "b"], SPECIALS)
START, END, WORDS = 2, 3, (1, 4, 5)
# The logits that follow two tokens, for each of 12 sentences.
LOGITS = np.random.default_rng(0).normal(0, 2, (12, 6, 6, 6)).astype(np.float32)


def search(limits, size, penalty=1.0, sentences=range(12), **settings):
    decode = Decoding(beam_size=size, length_penalty=penalty, **settings)

    def step(before, ids, source):
        return ids, tf.gather_nd(LOGITS, tf.stack([tf.repeat(source, decode.hypotheses), before, ids], 1))

    with tf.Graph().as_default(), v1.Session() as session:
        state, source = tf.zeros([len(sentences)], tf.int32), tf.constant(list(sentences))
        decoder = StepDecoder.writing(VOCABULARY, step, TokenOutput(tf.eye(6)), state, source, tf.constant(limits))
        found = Search(decoder, decode, source).run()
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


def ngrams(tokens, size):
    return [tokens[at : at + size] for at in range(len(tokens) - size + 1)]


@pytest.mark.parametrize(("shortest", "size"), [(3, 0), (0, 1), (0, 2), (4, 2), (4, 3), (2, 9)])
def test_a_wide_beam_finds_the_best_text_that_is_long_enough_and_repeats_nothing(shortest, size):
    texts = [tokens for length in range(shortest, 5) for tokens in product(WORDS, repeat=length)]
    allowed = [text for text in texts if not size or len(set(ngrams(text, size))) == len(ngrams(text, size))]
    best = [max(allowed, key=lambda text: log_probability(i, text, 4) / (len(text) + 1)) for i in range(12)]
    found, scores = search([4] * 12, 130, min_length=shortest, no_repeat_ngram_size=size)
    assert found == best
    assert scores == pytest.approx([log_probability(i, best[i], 4) for i in range(12)], abs=1e-4)


def test_a_text_ends_where_every_token_is_banned():
    texts, scores = search([9] * 12, 1, min_length=9, no_repeat_ngram_size=1)
    assert {tuple(sorted(text)) for text in texts} == {WORDS}
    assert (scores < -1e29).all()


def test_a_sample_depends_on_the_seed_and_its_place_in_the_input_and_keeps_the_decoders_own_score():
    texts, scores = search([8] * 12, 1, sample=True, temperature=2.0)
    assert scores == pytest.approx([log_probability(i, texts[i], 8) for i in range(12)], abs=1e-4)
    assert search([8] * 3, 1, sentences=[7, 2, 5], sample=True, temperature=2.0)[0] == [texts[i] for i in (7, 2, 5)]
    assert search([8] * 12, 1, sample=True, temperature=2.0, seed=1)[0] != texts


@pytest.mark.parametrize("settings", [{"top_k": 1}, {"top_p": 1e-6}, {"temperature": 1e-4}])
def test_the_narrowest_sampling_is_greedy_search(settings):
    assert search([8] * 12, 1, sample=True, **settings)[0] == [greedy(i, 8) for i in range(12)]
