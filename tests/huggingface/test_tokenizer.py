"""A model's tokenizer as a field's."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from expframe.config.data import FieldConfig, PretrainedTokenizerConfig
from expframe.data.corpus import Corpus
from expframe.data.fields import build_fields
from expframe.data.tokenizers.pretrained import PretrainedTokenizer
from expframe.huggingface.tokenizer import ModelTokenizer
from expframe.runs.job import resolve
from tests.huggingface.support import CLASSIFY, copy_model, edit_json
from tests.support import TINY_MODELS, write_lines


def read(records, *overrides):
    """The ids of the field `text` for each training example."""
    write_lines("data.jsonl", (json.dumps(record | {"label": "a"}) for record in records))
    files = ["data.train.path=data.jsonl", "data.dev.path=data.jsonl"]
    data = resolve([CLASSIFY[0], *files, *overrides]).config.data
    train = Corpus.read(data).train
    fields = build_fields(data, lambda field: field.fit_vocabulary({"a": 1}), lambda field: field)
    return [fields["text"].ids(train).flat(np.array([row])).tolist() for row in train.rows]


@given(st.text(st.sampled_from("ab \t\n\u00a0\u3000\x1fé中🙂")))
def test_a_text_passes_through_the_corpus_unchanged(text):
    tokenizer = PretrainedTokenizer(FieldConfig(tokenizer=PretrainedTokenizerConfig("model")))
    assert tokenizer.join(tokenizer.split(text)) == ("" if text.isspace() else text)


def test_a_pair_is_one_input_of_both_texts_as_they_were_typed():
    pair = ("ant  bee", " Cat,dog  e\u0301")
    overrides = ["data.fields.text.tokenizer.pair=other", "data.fields.other={}"]
    ids = read(
        [dict(zip(("text", "other"), pair, strict=True))], f"model.encoder.path={TINY_MODELS}/roberta", *overrides
    )
    tokenizer = Tokenizer.from_file(str(TINY_MODELS / "roberta/tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    assert ids == [tokenizer.encode(*pair).ids]


def test_long_texts_are_cut_and_counted_and_none_is_dropped(capsys):
    records = [{"text": "ant " * count} for count in (6, 7, 500, 1)]
    ids = read(records, f"model.encoder.path={TINY_MODELS}/bert", "data.fields.text.tokenizer.max_length=8")
    assert list(map(len, ids)) == [8, 8, 8, 3]
    assert len({example[-1] for example in ids}) == 1
    warning = " ".join(capsys.readouterr().err.split())
    assert warning.count("field text is cut to 8 tokens in 2 of 4 examples") == 1
    assert "line 2" in warning


def test_the_corpus_limit_on_length_says_that_it_does_not_apply(capsys):
    assert read([{"text": "ant bee cat"}], f"model.encoder.path={TINY_MODELS}/bert", "data.max_length=2")
    assert "data.fields.text.tokenizer.max_length" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("own", "sentence", "expected"), [(10**30, None, 64), (40, None, 40), (40, 20, 20), (512, 256, 64)]
)
def test_the_length_is_the_least_that_any_file_gives_but_tokenizer_json(own, sentence, expected):
    model = copy_model()
    fixed = {"max_length": 5, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    edit_json(model / "tokenizer.json", truncation=fixed)
    edit_json(model / "tokenizer_config.json", model_max_length=own)
    edit_json(model / "sentence_bert_config.json", max_seq_length=sentence)
    assert ModelTokenizer.load("model", None, lowercase=False).max_length == expected


def test_lowercase_goes_into_the_stored_tokenizer():
    stored = ModelTokenizer(ModelTokenizer.load(str(TINY_MODELS / "roberta"), None, lowercase=True).model)
    upper, lower = stored.split(["ANT", "ant"])
    assert upper == lower


def test_a_bert_with_only_a_word_list_gives_the_same_ids():
    model, texts = copy_model(), ["Ant, bées and 中 🙂", ("cat", "dog [MASK]")]
    whole = ModelTokenizer.load("model", None, lowercase=False)
    (model / "tokenizer.json").unlink()
    write_lines(Path(model, "vocab.txt"), whole.tokens)
    assert ModelTokenizer.load("model", None, lowercase=False).encode(texts, True) == whole.encode(texts, True)
