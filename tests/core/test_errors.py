import pytest

from expframe.core.errors import UserError, choose

REGISTRY = {"words": 1, "characters": 2}


def test_choose_returns_the_named_entry():
    assert choose(REGISTRY, "characters", "tokenizer") == 2


@pytest.mark.parametrize(("name", "offer"), [("Word", " Did you mean words?"), ("bpe", "")])
def test_choose_lists_the_choices_and_offers_a_close_one(name, offer):
    with pytest.raises(UserError) as raised:
        choose(REGISTRY, name, "tokenizer")
    assert str(raised.value) == f"tokenizer must be words or characters, not {name!r}.{offer}"
