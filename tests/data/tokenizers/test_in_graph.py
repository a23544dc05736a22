"""The tokenizers in the graph against those in Python."""

import sys
import unicodedata
from itertools import product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from expframe.config.data import FieldConfig
from expframe.core.tensorflow import tf, v1
from expframe.data.fields.classes import LabelTokenizer
from expframe.data.tokenizers import TOKENIZERS, Tokenizer
from expframe.data.tokenizers.punctuation import JOINER, LITERAL_JOINER

KINDS = [*(tokenizer for tokenizer in TOKENIZERS.values() if tokenizer.in_graph), LabelTokenizer]
EVERY_CHARACTER = [chr(code) for code in range(1, sys.maxunicode + 1)]
SPACES = [char for char in EVERY_CHARACTER if char.isspace()]
# Python, the regex package and TensorFlow each know another release of Unicode. All of them know 3.2.
SETTLED = [char for char in EVERY_CHARACTER if unicodedata.ucd_3_2_0.category(char) not in ("Cn", "Co", "Cs")]
AWKWARD = [*"aZ9_'.,-\\$^ΣσİIß\u0301\u200b😀", "ΟΔΟΣ", JOINER, LITERAL_JOINER, "<unk>", " ", " "]
TEXTS = st.lists(st.one_of(*map(st.sampled_from, (AWKWARD, AWKWARD + SPACES, SETTLED))), max_size=20).map("".join)
TOKENS = st.lists(st.sampled_from(["a", ".", " ", "\t", JOINER, JOINER, LITERAL_JOINER]), max_size=3).map("".join)


class InGraph:
    def __init__(self, tokenizer):
        self.tokenizer = tokenizer
        with tf.Graph().as_default():
            self._texts, self._tokens = v1.placeholder(tf.string, [None]), v1.placeholder(tf.string, [None, None])
            self._lengths = v1.placeholder(tf.int32, [None])
            self._split = tokenizer.split_tensor(self._texts)
            self._joined = tokenizer.join_tensor(self._tokens, self._lengths)
            self.session = v1.Session()

    def split(self, texts):
        rows = self.session.run(self._split, {self._texts: texts}).to_list()
        return [[token.decode() for token in row] for row in rows]

    def join(self, rows):
        padded = [row + ["padding"] * (max(map(len, rows)) - len(row)) for row in rows]
        texts = self.session.run(self._joined, {self._tokens: padded, self._lengths: list(map(len, rows))})
        return [text.decode() for text in texts]

    def assert_splits_alike(self, texts):
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        texts = [text for text in texts if unicodedata.is_normalized("NFC", text.lower())]
        assert self.split(texts) == list(map(self.tokenizer.split, texts))


@pytest.fixture(scope="module", params=product(KINDS, (False, True)), ids=lambda case: f"{case[0].__name__}-{case[1]}")
def graph(request):
    kind, lowercase = request.param
    graph = InGraph(kind(FieldConfig(lowercase=lowercase)))
    yield graph
    graph.session.close()


@given(st.lists(TEXTS, min_size=1, max_size=8))
@example(["", " ", '"Oh," (it\'s) so!', f"a{JOINER}b {JOINER} {LITERAL_JOINER}", "ΟΔΟΣ. İSTANBUL", " -3.0 "])
def test_texts_are_split_alike(graph, texts):
    graph.assert_splits_alike(texts)


def test_every_settled_character_is_split_alike(graph):
    graph.assert_splits_alike(["a".join(SETTLED[start : start + 50]) for start in range(0, len(SETTLED), 50)] + SPACES)


@settings(max_examples=100)
@given(st.lists(st.lists(TOKENS, max_size=6), min_size=1, max_size=8))
@example([[]])
def test_any_tokens_that_a_model_may_write_are_joined_alike(graph, rows):
    assert graph.join(rows) == list(map(graph.tokenizer.join, rows))


@pytest.mark.parametrize("text", [b"caf\xe9", b"a\0b"])
def test_what_is_not_text_is_refused(graph, text):
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be UTF-8"):
        graph.split([b"fine", text])


def test_a_tokenizer_is_not_served_with_ops_that_it_did_not_write():
    class Characters(Tokenizer):
        def split(self, text):
            return list(text)

    assert not Characters.in_graph
