"""The check of a corpus before training."""

import random

import numpy as np
import pytest

from expframe import UserError
from expframe.config.data import DataConfig
from expframe.data.checks import check_scored
from expframe.data.reading import collect
from tests.data.support import (
    CLASSES,
    CLASSIFY,
    TRANSLATE,
    advice,
    classify,
    examples_of,
    labelled,
    start,
    texts,
    write,
)
from tests.support import write_lines

ROWS = labelled(100)


def german(sentence):
    return " ".join(word[::-1] + "en" for word in sentence.lower().split())


def translate(source, target, *overrides):
    write_lines("train.a", source)
    write_lines("train.b", target)
    return start(TRANSLATE, "data.train.source=train.a", "data.train.target=train.b", *overrides)


def test_clean_corpora_draw_no_warning(capsys):
    write("train", ROWS)
    classify("train")
    translate(texts(300), map(german, texts(300)))
    start(CLASSIFY)
    start(TRANSLATE)
    assert capsys.readouterr().err == ""


def test_a_toy_corpus_is_not_refused():
    write("train", [("good film", "pos"), ("bad film", "neg"), ("odd film", "mixed")])
    assert len(examples_of(classify("train"))) == 3


@pytest.mark.parametrize(
    ("train", "dev", "message"),
    [
        ([(text, "pos") for text, _ in ROWS], None, "has the one class 'pos'"),
        ([(text, f"id{number}") for number, (text, _) in enumerate(ROWS)], None, "100 classes in 100 examples"),
        (ROWS, labelled(20, 1, ("1", "0")), "20 of 20 dev labels are of classes that training lacks"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_a_key_to_go_on(train, dev, message, capsys):
    write("train", train)
    write("dev", dev or [])
    overrides = ["data.dev.path=dev"] if dev else []
    with pytest.raises(UserError, match=message) as error:
        classify("train", *overrides)
    assert len(examples_of(classify("train", *overrides, *advice(error.value)))) == 100
    assert message in capsys.readouterr().err


def test_a_few_test_labels_that_training_lacks_are_counted_until_they_are_allowed(capsys):
    write("train", ROWS)
    write("test", [*labelled(20, 1), *labelled(2, 2, ["mixed"])])
    classify("train", "data.test.path=test")
    assert "2 of 22 test labels are of classes that training lacks" in capsys.readouterr().err
    classify("train", "data.test.path=test", "data.allow=[unknown_classes]")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("spelling", ["NaN", "nan", "-", "N/A", "NA", "null", "?", "None"])
def test_labels_that_spell_a_missing_value_are_counted_and_the_advice_drops_them(spelling, capsys):
    write("train", [*ROWS, *labelled(7, 1, [spelling])])
    assert len(examples_of(classify("train"))) == 107
    warning = capsys.readouterr().err
    assert f"label is {spelling!r} in 7 of the examples" in warning
    plan = classify("train", *advice(warning))
    assert (len(examples_of(plan)), plan.corpus.train.origin.ignored, capsys.readouterr().err) == (100, 7, "")


@pytest.mark.parametrize("setting", ["NaN", "[nan]", "[-1,NaN]", "['NaN']"])
def test_ignore_takes_a_value_however_yaml_has_read_it(setting):
    write("train", [*ROWS, ("a film", "NaN")])
    assert len(examples_of(classify("train", f"data.fields.label.ignore={setting}"))) == 100


@pytest.mark.parametrize("classes", [("+", "-"), ("none", "some")])
def test_a_real_class_is_not_taken_for_a_missing_value(classes, capsys):
    write("train", labelled(100, classes=classes))
    classify("train")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("Pos", "both 'pos' and 'Pos'"),
        ("pos.", "both 'pos' and 'pos.'"),
        ("pos,neg", "seem to have several labels"),
        ("see notes", "line 52 is the only example of the class 'see notes'"),
    ],
)
def test_an_odd_class_is_pointed_out(label, message, capsys):
    write("train", [*ROWS[:50], ("a film", label), *ROWS[50:]])
    classify("train")
    assert message in capsys.readouterr().err


def test_copies_in_the_dev_set_are_counted_and_the_offered_split_has_none(capsys):
    write("train", ROWS * 5)
    classify("train")
    warning = capsys.readouterr().err
    assert "50 of 50 dev examples (100%) are also in the training set" in warning
    corpus = classify("train", *advice(warning)).corpus
    assert not set(corpus.dev.fingerprints(["text"])) & set(corpus.train.fingerprints(["text"]))
    assert (len(corpus.dev), len(corpus.train), capsys.readouterr().err) == (50, 450, "")


def test_copies_in_a_test_file_are_counted(capsys):
    write("train", ROWS)
    write("test", [*ROWS[:6], *labelled(14, 1)])
    classify("train", "data.test.path=test", "data.dev.path=test")
    assert "6 of 20 test examples (30%) are also in the training set" in capsys.readouterr().err


def test_short_copies_that_hardly_count_in_a_score_draw_no_warning(capsys):
    for name, seed in ("train", 0), ("dev", 1):
        write_lines(name, [f"{text}\t{text[::-1]}" for text in texts(90, seed)] + ["History\tGeschichte"] * 10)
    start(TRANSLATE, "data.train.path=train", "data.dev.path=dev")
    assert "also in the training set" not in capsys.readouterr().err


def test_scored_files_that_are_swapped_or_identical_are_pointed_out():
    plan = translate(texts(100), map(german, texts(100)))

    def checks(source, target):
        records = [{"source": source(text), "target": target(text)} for text in texts(20, 1)]
        examples = collect(records, plan.corpus.data, list(plan.fields), "list")
        return {finding.check for finding in check_scored(examples, "test", plan.fields, has_files=True)}

    assert checks(str, german) == set()
    assert checks(german, str) == {"unknown_tokens"}
    assert "identical" in checks(str.lower, str.lower)


def test_fingerprints_stay_as_runs_have_stored_them():
    records = [{"text": "a good film", "label": "pos"}, {"text": "film good a", "label": "pos"}]
    examples = collect(records, DataConfig(CLASSES), list(CLASSES), "list")
    assert examples.fingerprints(CLASSES).tolist() == [11669365893097653863, 8251066996249354927]


def test_a_fingerprint_does_not_depend_on_the_examples_around_it():
    records = [{"text": text} for text in ["", *texts(9000), ""]]
    whole, part = (collect(some, DataConfig(CLASSES), ["text"], "list") for some in (records, records[::-7]))
    np.testing.assert_array_equal(whole.fingerprints(["text"])[::-7], part.fingerprints(["text"]))
    assert len(set(whole.fingerprints(["text"]))) == 9001


def test_dev_files_that_are_swapped_against_training_are_refused():
    write_lines("dev.a", map(german, texts(30, 1)))
    write_lines("dev.b", texts(30, 1))
    with pytest.raises(UserError, match=r"data.dev: source and target look swapped"):
        translate(texts(300), map(german, texts(300)), "data.dev.source=dev.a", "data.dev.target=dev.b")


def test_files_whose_names_say_that_they_are_swapped_are_pointed_out(capsys):
    write_lines("train.src", texts(50))
    write_lines("train.tgt", map(german, texts(50)))
    start(TRANSLATE, "data.train.source=train.tgt", "data.train.target=train.src")
    assert "look swapped, going by the names" in capsys.readouterr().err


def test_identical_sides_are_pointed_out(capsys):
    translate(texts(50), texts(50))
    assert "identical in 100% of the examples" in capsys.readouterr().err


@pytest.mark.parametrize("lost", [0, 400])
def test_a_shift_is_found_with_its_place(lost, capsys):
    target = list(map(german, texts(1001)))
    del target[lost]
    translate(texts(1000), target)
    warning = capsys.readouterr().err
    assert "matches that of the target 1 further up" in warning
    assert abs(int(warning.split("train.a, line ")[1].split(":")[0]) - lost) <= 60


@pytest.mark.parametrize("seed", range(5))
def test_unrelated_lengths_are_not_taken_for_a_shift(seed, capsys):
    translate(texts(500, seed), random.Random(seed).sample(list(map(german, texts(500, seed))), 500))
    assert "shifted" not in capsys.readouterr().err


def test_blank_lines_at_different_places_are_pointed_out(capsys):
    source, target = texts(50), list(map(german, texts(50)))
    source.insert(10, "")
    target.insert(20, "")
    translate(source, target)
    assert "1 from train.a, line 11, and 1 from train.b, line 21" in capsys.readouterr().err


@pytest.mark.parametrize("repeated", [0, 2])
def test_the_advice_for_chinese_gives_a_vocabulary_that_knows_the_text(repeated, capsys):
    chance = random.Random(0)
    sentences = ["".join(chance.choices("我你他们喜欢电影很好看不错今天", k=9)) for _ in range(100)]
    write("train", zip([*sentences, *sentences[:1] * repeated], ["pos", "neg"] * 51, strict=False))
    try:
        classify("train")
        message = capsys.readouterr().err
    except UserError as error:
        message = str(error)
    plan = classify("train", *advice(message))
    field, dev = plan.fields["text"], plan.corpus.dev
    assert field.vocabulary.unknown not in field.ids(dev).flat(dev.rows)


def test_text_that_is_mostly_unknown_is_pointed_out(capsys):
    write("train", ROWS)
    write("dev", [(german(text), label) for text, label in labelled(20, 1)])
    classify("train", "data.dev.path=dev")
    assert "100% of its dev tokens are unknown" in capsys.readouterr().err


@pytest.mark.parametrize(
    "overrides",
    [
        f"{CLASSIFY} data.train.path=trec/TREC.train.all data.test.path=trec/TREC.test.all data.encoding=latin-1",
        f"{TRANSLATE} data.train.source=multi30k/raw/train.en.gz data.train.target=multi30k/raw/train.de.gz",
        f"{TRANSLATE} data.train.source=multi30k/train.lc.norm.tok.en data.train.target=multi30k/train.lc.norm.tok.de",
        f"{TRANSLATE} data.train.path=tatoeba/cmn.txt data.fields.source.column=1 data.fields.target.column=2"
        " data.fields.target.tokenizer=character",
    ],
)
def test_real_corpora_draw_no_warning(overrides, real_data, capsys):
    start(*overrides.split(), f"data.root={real_data}")
    assert capsys.readouterr().err == ""
