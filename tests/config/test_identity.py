import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expframe.config.identity import differences, slug
from expframe.config.overrides import assignment, parse


def named(*arguments):
    return slug(parse(arguments))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["+experiment=seq2seq_w2v"], "default"),
        (["seed=1"], "seed-1-a4bbadc1"),
        (
            ["optimizer.lr=3e-3", "model.source_embedding.freeze=true"],
            "source_embedding.freeze-true_optimizer.lr-0.003-496158ce",
        ),
        (["data.train.source=../Données/train.en"], "data.train.source-train.en-bb7d839f"),
    ],
)
def test_slugs_never_change(arguments, expected):
    assert named(*arguments) == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["optimizer.lr=1e-3", "seed=1"], ["+seed=1", "++optimizer.lr=0.001"]),
        (["optimizer.lr=1"], ["optimizer.lr=1.0"]),
        (["seed=2", "seed=1"], ["seed=1"]),
        (["fork_from=./outputs/a/b/"], ["fork_from=outputs/a/b"]),
        (["model.decoder=null"], ["~model.decoder"]),
        (["train={steps: 5}"], []),
    ],
)
def test_spellings_of_one_command_share_a_folder(one, other):
    assert named(*one) == named(*other)


def test_keys_that_change_nothing_learned_are_left_out():
    neutral = "mode=predict train.steps=9 train.epochs=2 train.checkpoint_every=3 data.test.source=a decode.beam_size=2"
    assert named(*neutral.split(), "model.e.partitions=4", "logging.every=1", "restart=true") == "default"


@given(st.text(st.characters(codec="utf-8"), max_size=300))
def test_any_value_gives_a_safe_name(value):
    overrides = parse([assignment("data.train.source", value)])
    assert overrides[0].value == value
    assert re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,79}", slug(overrides))


def test_values_that_read_alike_get_different_folders():
    assert named("data.train.source=a/train.en") != named("data.train.source=b/train.en")


def test_differences_show_both_sides():
    old, new = {"a": {"b": 1, "c": 2}, "d": 1}, {"a": {"b": 3, "c": 2, "e": "x"}, "d": 2}
    assert differences(old, new, ["d"]) == ["a.b: 1 -> 3", 'a.e: null -> "x"']
