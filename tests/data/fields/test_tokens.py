from dataclasses import replace

import pytest

from expframe import UserError
from expframe.config.data import FieldConfig
from expframe.data.fields import declare_field
from expframe.data.tokenizers import TOKENIZERS


def test_a_token_that_the_vocabulary_file_could_not_hold_is_refused():
    field = declare_field("text", FieldConfig())
    with pytest.raises(UserError, match=r"data.fields.text: .* line break, such as 'a\\nb'"):
        field.fit_vocabulary({"a": 5, "a\nb": 5})


@pytest.mark.parametrize("tokenizer", [name for name, kind in TOKENIZERS.items() if not kind.is_pretrained])
def test_no_tokenizer_of_ours_makes_a_token_of_a_line_break(tokenizer):
    tokens = declare_field("text", FieldConfig(tokenizer=tokenizer)).tokenizer.split("a\nb.\r\n")
    assert "b" in "".join(tokens) and "\n" not in "".join(tokens)


@pytest.mark.parametrize(("tokenizer", "words"), [("whitespace", ["s", "￭s"]), ("punctuation", ["s"])])
def test_a_joiner_is_taken_off_a_word_only_by_the_tokenizer_that_put_it_there(tokenizer, words):
    field = declare_field("text", FieldConfig(tokenizer=tokenizer))
    assert list(replace(field, vocabulary=field.fit_vocabulary({"s": 9, "￭s": 5})).rows_by_word()) == words
