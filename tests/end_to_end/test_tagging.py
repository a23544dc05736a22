"""The two shipped taggers, from CoNLL files to predictions and exports."""

import json
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.demo import demo_path
from tests.support import TINY_MODELS, at, export, write_lines

SMALL = ("model.encoder.units=12", "model.encoder.layers=1", "model.characters.filters=4", "logging.samples=0")
# Words of several subwords, a mark, a word of none for BERT, and one that is longer than a window.
ODD = ["The", "U.S.", "\N{ZERO WIDTH SPACE}", "naïve", "ant-bee-cat-dog-eel-fox-gnu-hen", "#", "Ж" * 30, "."]


@pytest.fixture(scope="module")
def tagger(module_folder):
    with module_folder():
        return expframe.train(
            ["+experiment=tag_w2v", *SMALL, "optimizer.lr=0.03", "train.epochs=3", "train.eval_every=57"]
        )


def test_it_learns_to_tell_subjects_from_objects(tagger):
    assert tagger.metrics["test"]["span_f1"] > 0.95
    assert tagger.predict(["a king rides the old horse ."]) == [
        ["B-SUBJECT", "I-SUBJECT", "O", "B-OBJECT", "I-OBJECT", "I-OBJECT", "O"]
    ]


def test_predictions_are_written_back_as_conll(tagger, capsys):
    rows = demo_path("demo:chunking/test.conll").read_text().split("\n\n")[0].splitlines()
    write_lines("in.conll", ["-DOCSTART- O", "", *rows])
    assert main(["mode=predict", at(tagger), "input=in.conll", "output=out.conll"]) == 0
    assert Path("out.conll").read_text().splitlines() == [
        "-DOCSTART- O O",
        "",
        *(f"{row} {row.split()[1]}" for row in rows),
        "",
    ]
    write_lines("in.txt", ["A King rides a horse"])
    capsys.readouterr()
    assert main(["mode=predict", at(tagger), "input=in.txt", "format=conll"]) == 0
    assert capsys.readouterr().out == "A\tB-SUBJECT\nKing\tI-SUBJECT\nrides\tO\na\tB-OBJECT\nhorse\tI-OBJECT\n\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["mode=export", "output=model"], "It is for mode=predict"), (["mode=predict", "decode.scores=true"], "no place")],
)
def test_conll_is_for_predicted_tags_alone(tagger, capsys, arguments, message):
    write_lines("in.txt", ["a king"])
    assert main([at(tagger), "format=conll", *arguments, *["input=in.txt"] * ("mode=predict" in arguments)]) == 2
    assert message in capsys.readouterr().err


def test_the_saved_model_spells_and_tags_as_the_run_does(tagger):
    texts = [" ".join(ODD), "A King rides a zebra", "x" * 39 + " " + "y" * 20 + "z" * 21, ""]
    served = export(tagger)({"text": texts})
    answers, scores = zip(*expframe.load(tagger.path, ["decode.scores=true"]).predict(texts), strict=True)
    assert served["answer"] == [" ".join(tags) for tags in answers]
    assert served["score"] == pytest.approx(scores, abs=1e-4)


def test_unknown_words_differ_by_their_spelling_alone(tagger):
    (vectors,) = tagger.predict(["zebra Zebra zebras zebra"], component="characters")
    assert [np.allclose(vectors[0], other, atol=1e-6) for other in vectors[1:]] == [False, False, True]


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("a b c", [], "3 tokens. Give each token one tag"),
        ("a b.", ["data.fields.text.tokenizer=punctuation"], "3 tokens. .* add data.fields.text.tokenizer=whitespace"),
    ],
)
def test_tags_that_do_not_match_their_tokens_are_refused_with_their_line(text, overrides, message):
    good = [json.dumps({"text": f"a {word}", "tags": ["O", "B-X"]}) for word in "bcdef"]
    write_lines("dev.jsonl", good)
    write_lines("train.jsonl", [*good, json.dumps({"text": text, "tags": ["O", "B-X"]})])
    files = ["data.train.path=train.jsonl", "data.dev.path=dev.jsonl"]
    with pytest.raises(UserError, match=f"train.jsonl, line 6: field tags has 2 tags, and field text has {message}"):
        expframe.train(["+experiment=tag_w2v", *SMALL, *files, *overrides])


@pytest.fixture(scope="module", params=["bert", "roberta"])
def pretrained(request, module_folder):
    """Its windows of 12 tokens are shorter than most of the sentences."""
    with module_folder():
        model = [f"model.encoder.path={TINY_MODELS / request.param}", "data.fields.text.tokenizer.max_length=12"]
        return expframe.train(["+experiment=tag_hf", *model, "train.steps=2", "logging.samples=0"])


@pytest.mark.slow
def test_every_word_has_the_vector_of_its_first_subword_however_long_the_sentence(pretrained):
    words = ODD * 40
    text, served = " ".join(words), export(pretrained)
    encoding = Tokenizer.from_file(f"{pretrained.path}.saved_model/assets/tokenizer.json").encode(text)
    firsts = np.cumsum([0] + [len(word) + 1 for word in words[:-1]]).tolist()
    # A word that the tokenizer drops takes the next word's place.
    starts = [encoding.char_to_token(first) or encoding.char_to_token(first + 2) for first in firsts]
    (subwords,), (vectors,) = (pretrained.predict([text], component=f"encoder.{name}") for name in ("output", "words"))
    assert len(subwords) == len(encoding.ids) > 1000
    np.testing.assert_array_equal(vectors, subwords[starts])
    (tags,) = pretrained.predict([text])
    assert len(tags) == len(words)
    assert served({"text": [encoding.ids], "text_word_starts": [[*starts, -1]]})["answer"] == [" ".join(tags)]
