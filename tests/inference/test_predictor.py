"""Answers, their scores, lists of them, and metrics."""

import math
from unittest.mock import Mock

import pytest
import sacrebleu

import expframe
from expframe import UserError
from tests.support import sentences, translate, write_lines

PART = "_target_: expframe.components"
BEAM = "decode.beam_size=4"
INPUTS = ["ant bee", "", "hen"]


def test_the_model_has_learned_its_task(trained):
    inputs = sentences(30, "unseen")
    right = sum(answer == translate(line) for line, answer in zip(inputs, trained.predict(inputs), strict=True))
    assert right >= 22


@pytest.mark.parametrize("beam", [1, 4])
def test_a_translation_does_not_depend_on_the_others_in_its_batch(trained, beam):
    inputs = [*sentences(12, 1), "", "zebra", "ant bee " * 20]
    run = expframe.load(trained.path, [f"decode.beam_size={beam}"])
    assert run.predict(inputs) == [run.predict([line])[0] for line in inputs]


def test_evaluation_is_sacrebleu_on_the_untouched_references(trained):
    inputs = [*sentences(20, 2), ""]
    references = [f"{translate(line)} Unknown, word." for line in inputs]
    write_lines("a", inputs)
    write_lines("b", references)
    metrics, answers = trained.evaluate(["data.test.source=a", "data.test.target=b"]), trained.predict(inputs)
    assert metrics["bleu"] == sacrebleu.corpus_bleu(answers, [references]).score > 0
    assert metrics["chrf"] == sacrebleu.corpus_chrf(answers, [references]).score


def test_evaluating_a_run_repeats_its_stored_score(trained):
    assert trained.evaluate() == trained.metrics["test"]


@pytest.mark.slow
def test_raw_text_comes_out_detokenised(project):
    write_lines("train.tgt", ['"Oh," (it\'s) so!'] * 80)
    run = project.train("train.steps=40", "optimizer.lr=0.05", "train.eval_every=40")
    assert run.predict(["ant"]) == ['"Oh," (it\'s) so!']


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


def test_the_heap_is_trimmed_before_a_search_is_scored_and_not_for_a_classifier(trained, classifier, monkeypatch):
    monkeypatch.setattr("expframe.inference.predictor.trim_heap", trim := Mock())
    classifier.evaluate(["split=dev"])
    assert not trim.called
    trained.evaluate(["split=dev"])
    assert trim.called
