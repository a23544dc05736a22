"""Scores, lists of answers, and answers to a slow pipe."""

import io
import math
import os
import queue
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from tests.support import at, write_lines

PART = "_target_: expframe.components"
BEAM = "decode.beam_size=4"
INPUTS = ["ant bee", "", "hen"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXPFRAME_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.chdir(tmp_path_factory.mktemp("classifier"))
        write_lines("train", ["pos good", "neg bad", "meh day", "neg pos"] * 10)
        return expframe.train(
            [
                "data={train: {path: train}, fields: {text: {}, label: {kind: label, answer: true}}}",
                f"model.words={{{PART}.Embedding, dim: 8, inputs: {{ids: data.text}}}}",
                f"model.first={{{PART}.Pool, kind: first, inputs: {{x: words}}}}",
                f"model.head={{{PART}.Classifier, inputs: {{x: first, target: data.label}}}}",
                "train.steps=20",
                "optimizer.lr=0.1",
            ]
        )


def test_a_list_begins_with_the_best_answer_and_follows_the_length_penalty(trained):
    best = expframe.load(trained.path, [BEAM, "decode.scores=true"]).predict(INPUTS)
    lists = expframe.load(trained.path, [BEAM, "decode.scores=true", "decode.n_best=3"]).predict(INPUTS)
    assert [answers[0] for answers in lists] == best
    assert [len(dict(answers)) for answers in lists] == [3, 1, 3]
    assert lists[1] == [("", 0)]
    for answers in lists:
        ranks = [score / (len(answer.split()) + 1) for answer, score in answers]
        assert ranks == sorted(ranks, reverse=True)


def test_a_beam_that_is_wider_than_the_possible_answers_gives_no_filler(trained):
    wide = ["decode.beam_size=20", "decode.n_best=20", "decode.max_length=1"]
    (answers,) = expframe.load(trained.path, wide).predict(["ant"])
    assert sorted(answers) == ["", "<unk>", "ANT", "BEE", "CAT", "DOG", "EEL", "FOX", "GNU", "HEN"]


def test_a_classifier_lists_its_classes_from_the_likeliest_down(classifier):
    (answers,) = expframe.load(classifier.path, ["decode.n_best=9", "decode.scores=true"]).predict(["good"])
    labels, scores = zip(*answers, strict=True)
    assert (labels[0], sorted(labels)) == ("pos", ["meh", "neg", "pos"])
    assert list(scores) == sorted(scores, reverse=True)
    assert sum(map(math.exp, scores)) == pytest.approx(1)


def test_lines_carry_the_number_of_their_input_across_chunks(classifier):
    write_lines("in", ["good", "bad"] * 20)
    assert (
        main(["mode=predict", at(classifier), "input=in", "output=out", "decode.n_best=2", "decode.batch_size=1"]) == 0
    )
    lines = [line.split("\t") for line in Path("out").read_text().splitlines()]
    assert [int(number) for number, _ in lines] == sorted([*range(1, 41)] * 2)
    assert [answer for _, answer in lines[::2]] == ["pos", "neg"] * 20


def test_metrics_see_the_single_best(trained):
    assert trained.evaluate(["decode.n_best=3", "decode.scores=true"]) == trained.metrics["test"]


def test_a_list_cannot_be_longer_than_the_beam(trained):
    with pytest.raises(UserError, match=r"Add decode\.beam_size=5"):
        expframe.load(trained.path, [BEAM, "decode.n_best=5"]).predict(INPUTS)


@pytest.mark.parametrize("option", ["decode.scores=true", "decode.n_best=2"])
def test_a_head_is_not_asked_for_what_it_lacks(option):
    write_lines("train.csv", ["x,y", *["1,2"] * 10])
    data = "data={train: {path: train.csv}, fields: {x: {kind: number}, y: {kind: number, answer: true}}}"
    run = expframe.train(
        [data, f"model.head={{{PART}.Regressor, inputs: {{x: data.x, target: data.y}}}}", "train.steps=1"]
    )
    with pytest.raises(UserError, match=f"{option.partition('=')[0]}: model.head gives"):
        expframe.load(run.path, [option]).predict([1])


@pytest.mark.skipif(os.name == "nt", reason="Windows names no pipe so")
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "turns",
    [
        ["pos good\n", "good\n", "day\n"],  # The first begins with a class, and is no labelled line for that.
        ['{"text": "bad"}\n', '{"text": "good"}\n', '{"text": "day"}\n'],
        ["id,text\n1,bad\n2,", '"good\nday"\n', "3,day\n"],
    ],
    ids=["bare", "json", "csv"],
)
def test_a_slow_pipe_gets_each_answer_before_it_sends_more(classifier, monkeypatch, turns, named):
    (reading, writing), written, answers = os.pipe(), queue.Queue(), []

    def converse():
        with os.fdopen(writing, "w") as pipe:
            for turn in turns:
                print(turn, end="", file=pipe, flush=True)
                answers.append(written.get(timeout=60))

    class Output(io.BytesIO):
        def flush(self):
            written.put(self.getvalue().decode().splitlines()[-1])

    client = threading.Thread(target=converse)
    with os.fdopen(reading) as stdin, monkeypatch.context() as patch:
        patch.setattr("sys.stdin", stdin)
        patch.setattr("sys.stdout", SimpleNamespace(buffer=Output()))
        client.start()
        assert main(["mode=predict", at(classifier), f"input=/dev/fd/{reading}" if named else "input=-"]) == 0
    client.join()
    assert answers == ["neg", "pos", "meh"]
