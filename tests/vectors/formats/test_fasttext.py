import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expframe.core.errors import UserError
from expframe.vectors import load
from expframe.vectors.formats import fasttext
from expframe.vectors.formats.fasttext import Subwords
from expframe.vectors.inspection import describe
from expframe.vectors.store import open_vectors

oracle = pytest.importorskip("gensim.models.fasttext")

WORDS = ["</s>", "oak", "Élan", "木", "a", "elm🌳"]


def model(*, version=12, kind=2, buckets=50, lengths=(2, 4), labels=(), quantized=False, scale=1.0):
    """The bytes of a model of width 3. Without a version, in the format from before the magic number."""
    entries = [(word, 0) for word in WORDS] + [(label, 1) for label in labels]
    rows = (np.random.default_rng(0).normal(size=(len(WORDS) + buckets, 3)) * scale).astype("<f4")
    return b"".join(
        [
            struct.pack("<2i", 793712314, version) if version else b"",
            struct.pack("<12id", 3, 5, 5, 1, 5, 1, 2, kind, buckets, *lengths, 100, 1e-4),
            struct.pack("<3iq", len(entries), len(WORDS), len(labels), 99),
            struct.pack("<q", -1) if version else b"",
            *(word.encode() + struct.pack("<xqb", 9, is_label) for word, is_label in entries),
            struct.pack("<?", quantized) if version else b"",
            struct.pack("<2q", *rows.shape) + rows.tobytes(),
        ]
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("version", [None, 11, 12])
def test_known_and_unseen_words_get_the_bits_that_gensim_gives(write, monkeypatch, version, pack):
    monkeypatch.setattr(fasttext, "_BATCH_WORDS", 2)
    expected = oracle.load_facebook_vectors(write(model(version=version)))
    path = write(pack(model(version=version)))
    assert load(path).words == WORDS
    assert load(path).matrix.tobytes() == expected.vectors.tobytes()
    for _ in ("parsed", "cached"):
        store = open_vectors(path, words=["木々", "oaks", "a", "oak", "Oak"])
        assert store.words == ["oak", "a", "Oak", "oaks", "木々"]
        assert (store.composed, store.total) == ({"Oak", "oaks", "木々"}, 6)
        assert store.take(np.arange(5)).tobytes() == expected[store.words].tobytes()


@given(st.lists(st.text(max_size=8), min_size=1, max_size=5), st.integers(0, 4), st.integers(0, 7))
def test_subwords_fall_in_the_buckets_that_gensim_finds(words, shortest, longest):
    expected = [oracle.ft_ngram_hashes(word, shortest, longest, 2_000_000) for word in words]
    buckets, counts = Subwords(shortest, longest, 2_000_000).hash(words)
    assert buckets.tolist() == [bucket for of_word in expected for bucket in of_word]
    assert counts.tolist() == list(map(len, expected))


def test_a_word_that_matches_in_another_case_is_not_composed(write):
    path = write(model())
    store = open_vectors(path, words=["élan", "Fir"], fold_case=True)
    assert (store.words, store.composed) == (["Élan", "Fir"], {"Fir"})
    assert open_vectors(path, words=["élan", "fir"], fold_case=True).composed == {"fir"}


@pytest.mark.parametrize("settings", [{"buckets": 0}, {"lengths": (0, 0)}, {"lengths": (6, 7)}])
def test_a_word_without_subwords_gets_no_vector(write, settings):
    assert load(write(model(**settings)), ["oak", "fir", "", "two\nlines"]).words == ["oak"]


def test_an_old_classifier_gives_its_words_own_rows_and_no_labels(write):
    vectors = load(write(model(version=11, kind=3, labels=["__label__tree"])))
    assert vectors.words == WORDS
    assert vectors.matrix.tolist() == np.random.default_rng(0).normal(size=(6, 3)).astype("f4").tolist()


def test_an_unseen_word_can_be_inspected(write):
    assert "Nearest to oaks (made from subwords)" in describe(write(model()), word="oaks")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [({"quantized": True}, "quantized"), ({"version": 13}, "unknown version 13"), ({"scale": np.inf}, "not finite")],
)
def test_a_model_that_cannot_be_used_is_refused(write, settings, complaint):
    with pytest.raises(UserError, match=complaint):
        load(write(model(**settings)))


def test_a_model_that_was_cut_anywhere_is_refused(write):
    whole = model()
    for size in [*range(4, 220, 5), len(whole) - 1]:
        with pytest.raises(UserError, match="cut short"):
            load(write(whole[:size]))
