import io
import math
import sys
from pathlib import Path

import pytest

import expframe
from expframe.cli import main
from tests.inference.tiny_heads import dev_examples, train_head
from tests.support import Project, at, write_lines


@pytest.fixture(scope="module")
def translator(module_folder):
    """It has learned to write a comma after the first word, and `<unk>` for the rare word that a fox becomes."""
    with module_folder() as folder:
        project = Project(folder, pairs=300)
        targets = (
            text.upper().replace(" ", ", ", 1).replace("FOX", f"rare{number}", 1)
            for number, text in enumerate(project.sources["train"])
        )
        write_lines("train.tgt", targets)
        settings = ["data.fields.target.vocab.min_count=2", "optimizer.lr=0.05", "metrics=null", "train.monitor=loss"]
        return project.train(*settings, "train.steps=80", "train.eval_every=80", "model.decoder.dropout=0")


@pytest.fixture(scope="module")
def classifier(module_folder):
    with module_folder():
        return train_head("label")


def rows_of(text):
    return [line.split("\t") for line in text.split("\n")[:-1]]


def test_a_runs_own_translations_get_the_scores_that_the_search_gave_them(translator):
    sources = ["fox", "fox ant", "bee fox", "", "cat dog eel gnu", "hen"]
    ranked = expframe.load(translator.path, ["decode.scores=true", "decode.max_length=4"]).predict(sources)
    answers = [answer for answer, _ in ranked]
    lengths = [len(answer.replace(",", " ,").split()) for answer in answers]
    assert "<unk>," in " ".join(answers) and lengths[3:] == [0, 4, 1]
    write_lines("pairs.tsv", map("\t".join, zip(sources, answers, strict=True)))
    assert main(["mode=score", at(translator), "input=pairs.tsv", "output=out.tsv", "decode.max_length=4"]) == 0
    rows = rows_of(Path("out.tsv").read_text())
    assert [row[1:] for row in rows] == [list(pair) for pair in zip(sources, answers, strict=True)]
    assert [float(row[0]) for row in rows] == pytest.approx([score for _, score in ranked], abs=1e-5)


def test_aligned_files_keep_every_line_even_one_that_is_blank_in_both(translator, capsys):
    write_lines("a.txt", ["hen", "", "hen", ""])
    write_lines("b.txt", ["HEN", "", "ANT\tANT", ""])
    assert main(["mode=score", at(translator), "input.target=b.txt", "input.source=a.txt"]) == 0
    rows = rows_of(capsys.readouterr().out)
    assert [row[1:] for row in rows] == [["hen", "HEN"], ["", ""], ["hen", "ANT ANT"], ["", ""]]
    assert float(rows[2][0]) < float(rows[0][0]) < float(rows[1][0]) == 0


@pytest.mark.parametrize("sort", ["label", "labels", "tags", "crf"])
def test_scores_of_classes_are_those_of_prediction_and_add_up_to_the_loss(sort, classifier):
    run = expframe.load((classifier if sort == "label" else train_head(sort)).path, ["decode.scores=true"])
    examples = dev_examples(sort)
    answers, scores = zip(*run.predict(examples), strict=True)
    answers = [sorted(answer) if sort == "labels" else answer for answer in answers]
    own = [example | {"answer": answer} for example, answer in zip(examples, answers, strict=True)]
    assert run.score(own) == pytest.approx(scores, abs=1e-5)
    count = sum(len(example["answer"]) if sort in ("tags", "crf") else 1 for example in examples)
    assert -sum(run.score(examples)) / count == pytest.approx(run.metrics["dev"]["loss"], rel=1e-5)
    assert run.score([{"text": "ant", "answer": "unheard_of"}]) == [-math.inf]
    if sort in ("tags", "crf"):
        with pytest.raises(expframe.UserError, match="example 1: field answer has 1 tags, and field text has 2"):
            run.score([{"text": "ant bee", "answer": "early"}])


@pytest.mark.parametrize(
    "content",
    [
        'answer,text\nant,"Dog, cat"\nbee,"Dog, cat"\ncat,"Dog, cat"\n',
        "ant Dog, cat\nbee Dog, cat\ncat Dog, cat\n",
        "".join(f'{{"text": "Dog,\\ncat", "answer": "{label}"}}\n' for label in ("ant", "bee", "cat")),
    ],
    ids=["csv", "labelled", "jsonl"],
)
def test_a_pipe_in_any_form_gives_the_score_and_then_the_fields_as_written(classifier, content, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content.encode()))))
    assert main(["mode=score", at(classifier)]) == 0
    out, err = capsys.readouterr()
    assert [row[1:] for row in rows_of(out)] == [["Dog, cat", label] for label in ("ant", "bee", "cat")]
    assert sum(math.exp(float(row[0])) for row in rows_of(out)) == pytest.approx(1)
    assert "warning" not in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["input.text=texts", "input.answer=labels"], "labels ends after 1 examples"),
        (["input.text=texts"], "Give input.text=FILE input.answer=FILE"),
        (["input.text=texts", "input.answer=labels", "output=labels"], "would destroy the file that input.answer"),
    ],
)
def test_input_that_does_not_pair_up_is_refused(classifier, arguments, message, capsys):
    write_lines("texts", ["dog", "hen"])
    write_lines("labels", ["ant"])
    assert main(["mode=score", at(classifier), *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_class_that_training_never_had_is_impossible_and_is_pointed_out(classifier, capsys):
    write_lines("pairs.tsv", ["text\tanswer", "dog\tant", "dog\tyak", "hen\tyak"])
    assert main(["mode=score", at(classifier), "input=pairs.tsv"]) == 0
    out, err = capsys.readouterr()
    assert rows_of(out)[1:] == [["-inf", "dog", "yak"], ["-inf", "hen", "yak"]]
    assert err.count("warning") == 1 and "pairs.tsv, line 3: field answer has a class that training never had" in err


def test_sets_of_labels_are_read_from_fasttexts_lines_as_from_json(capsys):
    write_lines("lines.txt", ["__label__a __label__b ant bee", "__label__c cat dog"])
    run = train_head("labels", "data.train.path=lines.txt", "data.dev.path=lines.txt", "data.allow=[copies]")
    capsys.readouterr()
    assert main(["mode=score", at(run), "input=lines.txt"]) == 0
    out, err = capsys.readouterr()
    examples = [
        {"text": "ant bee", "answer": ["__label__a", "__label__b"]},
        {"text": "cat dog", "answer": ["__label__c"]},
    ]
    assert [float(row[0]) for row in rows_of(out)] == pytest.approx(run.score(examples))
    assert "warning" not in err


def test_a_head_without_probabilities_is_refused(capsys):
    assert main(["mode=score", at(train_head("number")), "input=number.dev.jsonl"]) == 2
    assert "model.head gives an answer no probability" in capsys.readouterr().err
