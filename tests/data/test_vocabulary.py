"""The constructors of `Vocabulary`, which a component can reach. The expected tokens are the first release's."""

import pytest

from expframe.config.data import FieldConfig
from expframe.data.vocabulary import Vocabulary

SPECIALS = ["<pad>", "<unk>", "<s>", "</s>"]


@pytest.mark.parametrize(
    ("settings", "counts", "tokens"),
    [
        ({}, {"b": 2, "a": 2, "c": 5, "<s>": 9}, [*SPECIALS, "c", "a", "b"]),
        ({"kind": "label"}, {"10": 5, "2": 1}, ["<unk>", "2", "10"]),
        ({"kind": "tags"}, {"O": 5, "B": 1}, ["<unk>", "B", "O"]),
        (
            {"tokenizer": "sentencepiece"},
            {"aa": 3, "ab": 1},
            [*SPECIALS, "▁a", "▁aa", "▁ab", "aa", "ab", "a", "▁", "b"],
        ),
    ],
)
def test_a_vocabulary_from_counts_is_the_one_its_field_would_learn(settings, counts, tokens):
    assert Vocabulary.from_counts(name="field", counts=counts, field=FieldConfig(**settings)).tokens == tokens


def test_a_vocabulary_from_a_list_keeps_its_order_and_appends_the_missing_special_tokens():
    vocabulary = Vocabulary.from_list(name="field", words=["z", "<unk>"], field=FieldConfig())
    assert (vocabulary.tokens, vocabulary.listed) == (["z", "<unk>", "<pad>", "<s>", "</s>"], 2)
