import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expframe.core.errors import UserError
from expframe.vectors import load
from expframe.vectors.selection import WordFilter
from expframe.vectors.store import open_vectors

WORDS = ["the", "McDonald", "cafe\u0301", "at home", "at", "ÉTÉ", "mcdonald"]
CONTENT = "".join(f"{word} {index}.5 1.0\n" for index, word in enumerate(WORDS))


@pytest.mark.usefixtures("any_parser")
@pytest.mark.parametrize(
    ("choice", "kept"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 6]),
        ({"words": ["mcdonald", "the", "absent"]}, [0, 6]),
        ({"words": ["mcdonald", "été"], "fold_case": True}, [1, 5, 6]),
        ({"words": ["caf\u00e9"]}, [2]),
        ({"words": ["at"]}, [4]),
        ({"words": ["At Home"], "fold_case": True}, [3]),
        ({"words": ["the\nat"]}, []),
        ({"words": []}, []),
        ({"first": 0}, []),
        ({"first": 2}, [0, 1]),
        ({"first": 99}, [0, 1, 2, 3, 4, 5, 6]),
        ({"first": 2, "words": {"the", "at"}}, [0, 1, 4]),
    ],
)
def test_the_chosen_words_are_kept_in_the_order_of_the_file(write, choice, kept):
    store = open_vectors(write(CONTENT), **choice)
    assert (store.words, store.width, store.total) == ([WORDS[index] for index in kept], 2, 7)
    assert store.take(np.arange(len(kept))).tolist() == [[index + 0.5, 1] for index in kept]


def test_unwanted_lines_are_not_parsed(write):
    assert load(write("oak 1.0 2.0\nelm 1.0 junk\nash 3.0 4.0\n"), iter(["ash"])).matrix.tolist() == [[3, 4]]


def test_a_cut_last_line_is_noticed_although_it_is_not_wanted(write):
    with pytest.raises(UserError, match="line 8 has 1 value, not 2"):
        load(write(CONTENT + "oak 0.2"), ["the"])


@pytest.mark.usefixtures("any_parser")
def test_the_first_fault_is_reported_although_batches_are_parsed_together(write):
    with pytest.raises(UserError, match="line 8 has 'junk'"):
        load(write(CONTENT + "oak 1.0 junk\nelm 0.2"))


@given(st.lists(st.text("aé\0", max_size=20), min_size=1), st.sets(st.text("aé\0", max_size=3)))
def test_the_word_filter_finds_what_a_set_does(candidates, others):
    wanted = others | set(candidates[::2])
    expected = [index for index, word in enumerate(candidates) if word in wanted]
    assert WordFilter(wanted).find("\n".join(candidates)) == expected
