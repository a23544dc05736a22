import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from expframe.config.data import FieldConfig
from expframe.data.tokenizers import Tokenizer
from expframe.data.tokenizers.punctuation import JOINER, PunctuationTokenizer


@given(st.text(st.sampled_from(f"ab1 .,('<>{JOINER}\té\u0301中")) | st.text() | st.just("<joiner> a<joiner>"))
def test_punctuation_splitting_loses_only_the_kind_of_white_space(text):
    tokenizer = PunctuationTokenizer(FieldConfig())
    assert tokenizer.join(tokenizer.split(text)) == " ".join(unicodedata.normalize("NFC", text).split())


def test_words_stay_bare_so_that_they_match_their_vectors():
    tokenizer = PunctuationTokenizer(FieldConfig())
    tokens = tokenizer.split("(Don't) हिन्दी!")
    assert tokens == ["(￭", "Don", "￭'￭", "t", "￭)", "हिन्दी", "￭!"]
    assert [tokenizer.spelling(token) for token in tokens[:3]] == ["(", "Don", "'"]


def test_case_and_decomposed_accents_are_folded():
    assert Tokenizer(FieldConfig(lowercase=True)).split("Cafe\u0301\u00a0OK.") == ["café", "ok."]
