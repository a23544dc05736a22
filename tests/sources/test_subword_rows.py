"""A word's row follows it between vocabularies of words and of subwords."""

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from tests.support import WORDS, at, rows, vocabulary, write_lines, write_vectors

SUBWORDS = "data.fields.source.tokenizer=sentencepiece"
PIECES = [f"▁{word}" for word in WORDS]


def test_a_warm_start_crosses_between_words_and_subwords_both_ways(project):
    def started_from(path, *settings):
        init = "model.source_embedding.init"
        return project.embed(f"{init}.vectors=null", f"{init}.checkpoint={path}", *settings)

    words = project.embed("run_dir=words")
    pieces = started_from("words", SUBWORDS, "run_dir=pieces")
    np.testing.assert_array_equal(rows(pieces, [*PIECES, "<unk>"], 0), rows(words, [*WORDS, "<unk>"]))
    np.testing.assert_array_equal(rows(started_from("pieces"), WORDS, 0), rows(pieces, PIECES))


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("the Cat ing.", [], {"the": 4, "Cat": 5, "￭.": 3}),
        ("the cat ing.", ["data.fields.source.vocab.from_vectors=all"], {"the": 4, "cat": 5, "dog": 6}),
        ("the cat.", [SUBWORDS], {"▁the": 4, "▁cat": 5, ".": 3}),
        ("▁the ▁cat ing the .", ["data.fields.source.tokenizer=whitespace"], {"▁the": 4, "the": 1, "ing": 2, ".": 3}),
    ],
    ids=["words", "extended", "subwords", "split beforehand"],
)
def test_the_vectors_of_subwords_go_to_the_tokens_that_they_stand_for(project, capsys, text, settings, expected):
    for split in ("train", "dev"):
        write_lines(f"{split}.src", [text] * (80 if split == "train" else 10))
    pieces = ["the", "ing", ".", "▁the", "▁cat", "▁dog"]
    write_vectors("vectors.txt", {piece: [row] for row, piece in enumerate(pieces, 1)})
    run = project.embed("train.steps=0", *settings)
    assert rows(run, expected).ravel().tolist() == list(expected.values())
    printed = capsys.readouterr().out
    assert ("▁word is taken for word" in printed) == ("▁" not in text)
    assert ("commonest missed: ing" in printed) == text.endswith("ing.")


def test_exported_subwords_are_read_back_into_their_own_rows(project):
    first = project.embed(SUBWORDS)
    assert main(["mode=export", at(first), "component=source_embedding", "output=pieces.vec"]) == 0
    second = project.embed(SUBWORDS, "model.source_embedding.init.vectors=pieces.vec", "seed=1")
    pieces = vocabulary(first, "source")[4:]
    np.testing.assert_array_equal(rows(second, pieces, 0), rows(first, pieces))


@pytest.mark.parametrize(("theirs", "ours"), [("sentencepiece", "whitespace"), ("whitespace", "sentencepiece")])
def test_a_tokenizer_that_does_not_fit_a_taken_vocabulary_is_refused(project, theirs, ours):
    project.count(f"data.fields.source.tokenizer={theirs}", "run_dir=theirs")
    with pytest.raises(UserError, match=f"source.tokenizer is {ours}, and the vocabulary of theirs has"):
        project.count(f"data.fields.source={{tokenizer: {ours}, from_run: theirs}}")


def test_shared_subwords_are_taken_from_a_run_and_kept_by_a_fork(project):
    shared = "data.fields.target.vocab.same_as=source"
    first = project.count(SUBWORDS, "data.fields.target.tokenizer=sentencepiece", shared, "run_dir=first")
    taken = project.count("data.fields.source.from_run=first", "data.fields.target.from_run=first", shared)
    fork = expframe.train(["fork_from=first"])
    for run in (taken, fork):
        assert vocabulary(run, "target") == vocabulary(run, "source") == vocabulary(first, "source")
        assert (run.path / "vocab/source.model").read_bytes() == (first.path / "vocab/source.model").read_bytes()
