"""Files whose words are subwords, and the examples of a file's words that messages show."""

import json

import numpy as np
import pytest

from expframe.files.cache import cache_root
from expframe.vectors import Vectors, load, parsing
from expframe.vectors.inspection import describe
from expframe.vectors.store import open_vectors
from tests.support import write_lines

PIECES = ["<unk>", "the", "ing", ".", "▁the", "▁café", ",", "▁,", "木", "▁"]


def as_text(words):
    return "".join(f"{word} {row}.0 1.0\n" for row, word in enumerate(words))


def found(location, words, **options):
    vectors = load(location, words, **options)
    return dict(zip(vectors.words, vectors.matrix[:, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    "pieces",
    [
        PIECES,
        ["<unk>", "the", "ing", ".", "Ġthe", "ĠcafÃ©", ",", "Ġ,", "æľ¨", "Ġ"],
        ["<unk>", "the", "ing", ".", "the</w>", "café</w>", ",", ",</w>", "木", "</w>"],
    ],
    ids=["sentencepiece", "byte-level", "end mark"],
)
def test_a_marked_piece_is_its_word_and_a_piece_from_within_a_word_is_not(write, any_parser, pieces):
    file = write(as_text(pieces))
    words = ["<unk>", "the", "ing", ".", "café", ",", "木"]
    assert found(file, words) == {"<unk>": 0, ".": 3, "the": 4, "café": 5, ",": 7, "木": 8}
    assert found(file, ["##the", "##ing", "##.", "##,"]) == {"##the": 1, "##ing": 2, "##.": 3, "##,": 6}
    assert found(file, [pieces[4], "the", "ing"]) == {"the": 1, "ing": 2, pieces[4]: 4}
    assert load(file).words == pieces


def test_subwords_are_recognised_in_every_format():
    matrix = np.arange(len(PIECES), dtype=np.float32)[:, None]
    Vectors(PIECES, matrix).save("pieces.bin", binary=True)
    np.save("pieces.npy", matrix)
    write_lines("pieces.txt", PIECES)
    assert found("pieces.bin", ["the", "ing"]) == {"the": 4}
    assert found("pieces.npy", ["the", "ing"], word_list="pieces.txt") == {"the": 4}


def test_subwords_are_recognised_though_a_sorted_file_has_the_marked_ones_last(write, tune):
    tune(columnar=False, block=4096)
    words = [f"w{number}" for number in range(12_000)]
    assert found(write(as_text([*words, *(f"▁{word}" for word in words[:500])])), ["w1", "w999"]) == {"w1": 12_001}


@pytest.mark.parametrize(
    "others",
    [
        ["▁the"],
        ["▁", "▁▁", "▁▁▁", "</w>"],
        ["▁the", "▁a", *(f"w{number}" for number in range(300))],
        ["Ġunju", "Ġesù", "ġurnata", "ġnien", *"abcdefgh"],
        ["##the", "##ing", "th@@", "in@@"],
    ],
)
def test_a_mark_that_is_there_by_chance_changes_nothing(write, others):
    assert found(write(as_text(["the", "ing", *others])), ["the", "ing"]) == {"the": 0, "ing": 1}


def test_an_entry_that_was_cached_before_subwords_were_recognised_is_not_used(write, monkeypatch):
    file = write(as_text(PIECES))
    with monkeypatch.context() as earlier:
        earlier.setattr(parsing, "_VERSION", 3)
        load(file, ["the"])
    for path in cache_root().rglob("summary.json"):
        summary = json.loads(path.read_text())
        path.write_text(json.dumps({key: summary[key] for key in summary.keys() - {"word_mark", "examples"}}))
    assert found(file, ["the"]) == found(file, ["the"]) == {"the": 4}


def test_inspection_says_that_a_file_has_subwords_and_finds_a_word_in_either_spelling(write):
    file = write(as_text(PIECES))
    assert "subwords   a whole word is spelt ▁word" in describe(file)
    for word, row in [("the", "▁the"), ("▁the", "▁the"), ("##the", "the")]:
        assert f"Nearest to {row}," in describe(file, word=word)


def test_the_examples_come_from_all_over_a_file_of_which_nothing_is_kept(write, any_parser):
    store = open_vectors(
        write(as_text(f"/c/{language}/{word}" for language in ("de", "en") for word in "abcde")), words=["a"]
    )
    assert (store.words, len(store.summary.examples)) == ([], 5)
    assert {word[:6] for word in store.summary.examples} == {"/c/de/", "/c/en/"}
