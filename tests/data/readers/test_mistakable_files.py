"""Files that could be read as other examples than they hold. Each gives the right ones, or advice that does."""

import io
import json
import zipfile
from collections import Counter
from dataclasses import replace

import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.data.origins import Precedent
from expframe.data.reading import read_split
from tests.data.support import (
    CLASSES,
    TRANSLATE,
    advice,
    classify,
    examples_of,
    inputs,
    labelled,
    lower,
    start,
    texts,
    values,
)
from tests.support import write_lines

ROWS = labelled(40)
CSV = [f"{text},{label}" for text, label in ROWS]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]
COLUMNS = {"text": [text for text, _ in ROWS], "label": [label for _, label in ROWS]}


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param([f"{text}, {label}" for text, label in ROWS], id="label after a comma"),
        pytest.param([f"{text} {label}" for text, label in ROWS], id="label last"),
        pytest.param([f"{label}; {text}" for text, label in ROWS], id="label before a semicolon"),
        pytest.param(["Review Text,Star Rating", *CSV], id="spaced header"),
        pytest.param(["0,1", *CSV], id="header of pandas' numbers"),
        pytest.param(["text,label", *CSV, "Total,100"], id="total"),
        pytest.param(["text,label", *CSV, "Grand Total:,=COUNTA(B2:B41)", ","], id="total as a formula"),
        pytest.param(["text,label", *CSV[:9], "Text,Label", *CSV[9:]], id="joined"),
        pytest.param(["review,class", *CSV[:9], "review,class", *CSV[9:]], id="joined with other names"),
        pytest.param(
            ["text,label", *CSV[:9], "label,text", *(f"{label},{text}" for text, label in ROWS[9:])],
            id="joined in another order",
        ),
        pytest.param(["text,label", *CSV[:20], "Total,20", "text,label", *CSV[20:], "Total,20"], id="joined totals"),
        pytest.param([json.dumps(RECORDS)], id="json on one line"),
        pytest.param([json.dumps(RECORDS, indent=2)], id="json"),
        pytest.param([json.dumps({"version": 1, "data": RECORDS}, indent=2)], id="json under a key"),
        pytest.param([json.dumps(COLUMNS)], id="json columns"),
        pytest.param([json.dumps({name: dict(enumerate(column)) for name, column in COLUMNS.items()})], id="pandas"),
        pytest.param([json.dumps({"columns": list(COLUMNS), "data": ROWS})], id="pandas split"),
        pytest.param([json.dumps(record, indent=2) for record in RECORDS], id="jq"),
    ],
)
def test_training_and_prediction_find_the_same_examples(lines):
    write_lines("file", lines)
    assert examples_of(classify("file")) == lower(ROWS)
    assert inputs("file", trained_on="file") == COLUMNS["text"]


@pytest.mark.parametrize("separator", [", ", " "])
def test_a_label_at_the_end_is_found_in_a_toy_corpus_too(separator):
    write_lines("file", map(separator.join, ROWS[:12]))
    assert examples_of(classify("file")) == lower(ROWS[:12])


def test_a_class_that_is_spelt_like_a_column_name_makes_no_header():
    rows = [(text, "LABEL_1" if number else "LABEL_0") for number, text in enumerate(texts(4))]
    write_lines("file", map(",".join, rows))
    assert examples_of(classify("file")) == lower(rows)


@pytest.mark.parametrize("first_line", ["// exported today", "```json"])
@pytest.mark.parametrize("document", [RECORDS, COLUMNS])
def test_json_below_a_comment_is_not_read_as_labelled_lines(first_line, document):
    write_lines("file", [first_line, json.dumps(document, indent=2)])
    with pytest.raises(UserError, match="line 1: this is not JSON"):
        classify("file")


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([(f"{text} | {'AB'[at % 2]}P", f"c{at % 5}") for at, text in enumerate(texts(40))], id="sources"),
        pytest.param(lower(labelled(40, classes=("en", "it", "el"))), id="languages"),
        pytest.param([("win money now", "spam"), *labelled(11, classes=["ham"])], id="a rare class first"),
    ],
)
def test_first_words_that_are_a_closed_set_stay_the_labels(rows):
    write_lines("file", [f"{label} {text}" for text, label in rows])
    assert examples_of(classify("file")) == lower(rows)


def test_totals_in_the_middle_of_a_file_are_pointed_out(capsys):
    write_lines("file", ["text,label", *CSV[:9], "Subtotal,9", *CSV[9:18], "Subtotal,9", *CSV[18:]])
    classify("file")
    assert "line 11 is taken as an example: Subtotal, 9." in capsys.readouterr().err


def test_a_comma_between_the_digits_that_end_a_line_is_pointed_out_until_the_format_is_named(capsys):
    data = DataConfig({"text": FieldConfig(), "score": FieldConfig("number", answer=True)}, {"path": "file"})
    write_lines("file", [f"{text} {number % 5},5" for number, text in enumerate(texts(30))])
    read_split(data, "train")
    assert "may be a decimal comma" in capsys.readouterr().err
    read_split(replace(data, format="csv"), "train")
    assert "decimal comma" not in capsys.readouterr().err


def test_a_marked_label_is_found_wherever_it_stands():
    lines = [f"{text} __label__{label}" for text, label in ROWS]
    write_lines("file", [*lines[:-1], f"__label__{ROWS[-1][1]} {ROWS[-1][0]}"])
    assert examples_of(classify("file")) == [(text, f"__label__{label}") for text, label in lower(ROWS)]


def test_sentences_without_labels_do_not_give_their_first_words_as_classes():
    write_lines("file", texts(60))
    with pytest.raises(UserError, match="seems to have no labels") as error:
        classify("file")
    classes = {label for _, label in examples_of(classify("file", advice(error.value)[0]))}
    assert classes == {"The", "A", "My", "This", "Our", "That"}


@pytest.mark.parametrize("mark", ["=", "##", "*", "1.", "<p>"])
def test_headings_and_lists_among_sentences_do_not_make_their_first_words_classes(mark):
    nouns = ["kettle", "river", "garden", "pencil", "basket", "lantern", "bridge", "window", "ladder", "meadow"]
    sentences = [f"{noun.title()} stands near the {noun}." for noun in nouns[:5] * 4 + nouns[5:]]
    write_lines("file", [line for text in sentences for line in (f"{mark} more of the same", text)])
    with pytest.raises(UserError, match="seems to have no labels"):
        classify("file")


@pytest.mark.parametrize("opener", ["Note:", '"Look'])
def test_a_first_word_with_punctuation_still_counts_as_capitalised(opener):
    first_words = [*[opener] * 20, "Kettle", "River", "Garden", "pencil", "basket"]
    write_lines("file", [f"{word} stands near the {word.lower()} today." for word in first_words])
    with pytest.raises(UserError, match="seems to have no labels"):
        classify("file")


@pytest.mark.parametrize("name", ["valid.txt", "test.txt"])
def test_wikitext_has_no_labels(name, real_data):
    with pytest.raises(UserError, match="seems to have no labels"):
        classify(real_data / "wikitext2" / name)


def test_an_example_that_only_looks_like_a_total_is_kept():
    rows = [*labelled(20, classes=("1", "2")), ("Total", "2")]
    write_lines("file", ["text,label", *map(",".join, rows)])
    assert examples_of(classify("file"))[-1] == ("total", 2)


@pytest.mark.parametrize(
    "header", [",review,sentiment", "id,body,y", "Unnamed: 0,The Review,Its Class", ",what they said,verdict"]
)
def test_the_advice_on_columns_chooses_the_texts_and_not_the_row_numbers(header):
    write_lines("file", [header, *(f"{number},{line}" for number, line in enumerate(CSV))])
    with pytest.raises(UserError, match="no column is called text") as error:
        classify("file")
    assert examples_of(classify("file", *advice(error.value))) == lower(ROWS)


def test_an_unknown_header_is_asked_about_and_the_answer_settles_it():
    write_lines("file", ["Was sie schrieben,Ihr Urteil", *CSV])
    with pytest.raises(UserError, match="line 1 may be column names or an example") as error:
        classify("file")
    assert examples_of(classify("file", advice(error.value)[0])) == lower(ROWS)


def test_an_unknown_header_that_recurs_is_pointed_out(capsys):
    write_lines("file", ["Was sie schrieben,Ihr Urteil", *CSV[:9], "Was sie schrieben,Ihr Urteil", *CSV[9:]])
    classify("file")
    assert examples_of(classify("file", advice(capsys.readouterr().err)[-1])) == lower(ROWS)


@pytest.mark.parametrize("label_is_last", [True, False])
def test_rows_with_further_cells_have_a_way_on(label_is_last):
    rows = [[text, "note", label] if label_is_last else [text, label, "note"] for text, label in ROWS]
    rows[7][2:2] = ["more", "cells"]
    write_lines("file", map("\t".join, [["text", "note", "label"] if label_is_last else [*CLASSES, "note"], *rows]))
    with pytest.raises(UserError, match="line 9: 5 columns") as error:
        classify("file")
    assert examples_of(classify("file", *advice(error.value))) == lower(ROWS)


def test_a_decimal_comma_is_not_taken_for_a_separator():
    fields = {"text": FieldConfig(), "score": FieldConfig("number", answer=True)}
    write_lines("file", [f"{number % 5},5 {text}" for number, text in enumerate(texts(30))])
    with pytest.raises(UserError, match=r"decimal (comma|point)"):
        read_split(DataConfig(fields, {"path": "file"}), "train")


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ([f"({number % 5} (2 It) (3 (2 is) (4 fine)))" for number in range(30)], "bracketed trees"),
        (['<refset setid="x">', '<doc docid="a">', '<seg id="1">Ein Haus.</seg>', "</doc>", "</refset>"], "SGML"),
        (['<?xml version="1.0"?>', '<tmx version="1.4">', "<body></body>", "</tmx>"], "TMX"),
        (["-DOCSTART- -X- O O", "", *["Ann NNP B-NP B-PER", "runs VBZ B-VP O", ""] * 9], "CoNLL"),
        (["Ann\tB-PER", "runs\tO", "fast\tO", ""] * 9, "CoNLL"),
        (["__label__a __label__b some text"] * 9, "multi-label"),
        (["<!DOCTYPE html>", "<html><body>Sign in</body></html>"], "web page"),
        (["version https://git-lfs.github.com/spec/v1", "oid sha256:00", "size 5"], "Git LFS"),
    ],
)
def test_a_form_that_is_not_read_is_refused_by_its_name(lines, name):
    write_lines("file", lines)
    with pytest.raises(UserError, match=name):
        classify("file")


def test_markup_is_refused_as_one_side_of_a_parallel_corpus_too():
    write_lines("file", ['<srcset setid="x">', '<seg id="1">A house.</seg>', "</srcset>"])
    with pytest.raises(UserError, match="SGML"):
        start(TRANSLATE, "data.train.source=file", "data.train.target=file")


@pytest.mark.parametrize(("member", "name"), [("content.xml", "OpenDocument"), ("xl/workbook.bin", "binary Excel")])
def test_a_spreadsheet_that_is_not_read_is_named(member, name):
    with zipfile.ZipFile("book", "w") as archive:
        for part in (member, "styles.xml"):
            archive.writestr(part, "<x/>")
    with pytest.raises(UserError, match=rf"{name}.*Save it as CSV or \.xlsx"):
        classify("book")


@pytest.mark.parametrize(
    ("target", "is_doubted"), [(["A tall house.", "The house is tall."], True), (["New York", "is", "tall"], False)]
)
def test_several_references_in_a_list_are_pointed_out_and_tokens_are_not(target, is_doubted, capsys):
    write_lines("file", [json.dumps({"source": "Ein Haus", "target": target})] * 3)
    read_split(DataConfig({"source": FieldConfig(), "target": FieldConfig(answer=True)}, {"path": "file"}), "train")
    assert ("several references" in capsys.readouterr().err) == is_doubted


def test_several_references_between_tabs_are_pointed_out(capsys):
    write_lines("source", texts(20))
    write_lines("target", [f"{text.upper()}\t{text.title()}" for text in texts(20)])
    start(TRANSLATE, "data.train.source=source", "data.train.target=target")
    assert "several references" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("input.csv", ["review", "I loved it", '"dull, too long"']),
        ("input.csv", ["id,tweet", "1234567890123456789,I loved it", '1234567890123456790,"dull, too long"']),
        ("input.json", [json.dumps(["I loved it", "dull, too long"])]),
        ("input.txt", ["I loved it", "dull, too long"]),
    ],
)
def test_prediction_answers_each_text_once_or_asks(name, lines):
    write_lines("train", ["text,label", *CSV])
    write_lines(name, lines)
    try:
        found = inputs(name, trained_on="train")
    except UserError as error:
        (setting,) = advice(error)
        assert setting == "data.fields.text.column=tweet"
        write_lines(name, ["id,text", *lines[1:]])
        found = inputs(name, trained_on="train")
    assert found == ["I loved it", "dull, too long"]


def test_prediction_finds_a_column_by_the_name_that_it_had_in_training():
    write_lines("train", ["Review Text,Star Rating", *CSV])
    write_lines("input", ["Author,Review Text", "a very long name of someone,so good"])
    assert inputs("input", trained_on="train") == ["so good"]


def test_a_dev_file_is_read_as_the_training_file_was_although_it_shows_less():
    write_lines("train", [f"{text} {label}" for text, label in ROWS])
    write_lines("dev", ["Our kettle is warm neg", "Our river is dull pos"])
    plan = classify("train", "data.dev.path=dev")
    assert values(plan.corpus.dev, plan.corpus.data) == [("our kettle is warm", "neg"), ("our river is dull", "pos")]


@pytest.mark.parametrize(
    ("lines", "odd_class"),
    [(["text,label", *CSV, "Total,100"], "100"), (["Review Text,Star Rating", *CSV], "Star Rating")],
)
def test_a_run_of_the_first_release_still_gets_the_examples_that_it_began_with(lines, odd_class):
    write_lines("file", lines)
    examples = read_split(DataConfig(CLASSES, {"path": "file"}, allow=["format"]), "train", Precedent(literal=True))
    assert (len(examples), set(examples.columns["label"].types)) == (41, {"pos", "neg", odd_class})


@pytest.mark.parametrize("form", ["{text}, {label}", "{text} {label}", "{text}\t{label}", "{text}"])
def test_trec_has_six_classes_wherever_they_stand_and_none_without_them(form, real_data):
    content = (real_data / "trec" / "TREC.train.all").read_text("latin-1")
    rows = [line.rstrip().split(" ", 1) for line in io.StringIO(content)]
    write_lines("file", (form.format(text=text, label=label) for label, text in rows))
    if "label" not in form:
        with pytest.raises(UserError, match="seems to have no labels"):
            classify("file")
    else:
        assert Counter(label for _, label in examples_of(classify("file"))) == Counter(int(row[0]) for row in rows)
