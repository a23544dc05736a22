import shlex

import pytest

from expframe.core.errors import UserError, _windows_word, choose

REGISTRY = {"words": 1, "characters": 2}


def test_choose_returns_the_named_entry():
    assert choose(REGISTRY, "characters", "tokenizer") == 2


@pytest.mark.parametrize(("name", "offer"), [("Word", " Did you mean words?"), ("bpe", "")])
def test_choose_lists_the_choices_and_offers_a_close_one(name, offer):
    with pytest.raises(UserError) as raised:
        choose(REGISTRY, name, "tokenizer")
    assert str(raised.value) == f"tokenizer must be words or characters, not {name!r}.{offer}"


@pytest.mark.parametrize(
    ("override", "typed"),
    [
        ("+experiment=a/b.c", "+experiment=a/b.c"),
        (r"run_dir=C:\my runs\a", r'"run_dir=C:\my runs\a"'),
        ("input=a\\", r'"input=a\\"'),
        ("input='a,b&c'", "\"input='a,b&c'\""),
        (r'word=\"a"', r'"word=\\\"a\""'),
    ],
)
def test_a_command_for_windows_has_only_double_quotes(override, typed):
    assert _windows_word(override) == typed
    assert shlex.split(typed) == [override]  # As Git Bash reads it.
