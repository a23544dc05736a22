"""The same examples, written in every form. Each gives them back or is refused, in training and in prediction."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from expframe import UserError
from expframe.config.data import DataConfig
from expframe.data.checks import check_corpus
from expframe.data.corpus import Corpus
from expframe.data.findings import report
from expframe.data.reading import collect
from expframe.sources.resources import fit_fields
from tests.data.support import CLASSES, advice, data_config, inputs, texts, values

TEXT_NAMES = ["text", "Text", "Review Text", "body", "what they wrote", "sentence_1", "X", "Beschreibung", "文本"]
LABEL_NAMES = ["label", " LABEL ", "Star Rating", "class", "y", "their verdict", "Urteil (final)", "标签"]
CLASS_SETS = [("pos", "neg"), ("0", "1"), ("1", "2", "3", "4"), ("LOC", "NUM", "HUM"), ("very good", "quite bad")]
ENDINGS = ["", ".", " ?", ", I think", ', or "so" they say', "; 3,5 times", " | really"]


def table(separator, quoting=csv.QUOTE_MINIMAL):
    def write(names, rows, has_header):
        text = io.StringIO()
        csv.writer(text, delimiter=separator, quoting=quoting).writerows([names, *rows] if has_header else rows)
        return text.getvalue()

    return write


def lines(separator):
    def write(names, rows, has_header):
        return "".join(separator.join(row) + "\n" for row in ([names, *rows] if has_header else rows))

    return write


def as_records(names, rows):
    return [dict(zip(names, row, strict=True)) for row in rows]


def as_columns(names, rows):
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def npz(names, rows, _):
    np.savez(content := io.BytesIO(), **as_columns(names, rows))
    return content.getvalue()


FORMS = {
    "csv": table(","),
    "csv with all quoted": table(",", csv.QUOTE_ALL),
    "semicolons": table(";"),
    "tsv by a program": table("\t"),
    "tsv by hand": lines("\t"),
    "three bars": lines(" ||| "),
    "spaces": lines(" "),
    "comma and space": lines(", "),
    "json lines": lambda names, rows, _: "".join(json.dumps(record) + "\n" for record in as_records(names, rows)),
    "json records": lambda names, rows, pretty: json.dumps(as_records(names, rows), indent=2 if pretty else None),
    "json columns": lambda names, rows, pretty: json.dumps(as_columns(names, rows), indent=2 if pretty else None),
    "npz": npz,
}
WITHOUT_COLUMNS = ("spaces", "comma and space")


@st.composite
def corpora(draw, form):
    """The examples, and a file's column names and rows."""
    count, seed = draw(st.sampled_from([24, 24, 60, 210])), draw(st.integers(0, 99))
    # Where nothing but a space ends it, a label is one word.
    classes = draw(st.sampled_from(CLASS_SETS[:-1] if form == "spaces" else CLASS_SETS))
    # Words that ended every text alike could as well be part of its label.
    endings = ["", *draw(st.lists(st.sampled_from(ENDINGS), max_size=3))][::-1]
    examples = [
        (text + endings[number % len(endings)], classes[(number + seed) % len(classes)])
        for number, text in enumerate(texts(count, seed))
    ]
    names = [draw(st.sampled_from(TEXT_NAMES)), draw(st.sampled_from(LABEL_NAMES))]
    rows = [list(example) for example in examples]
    if form not in WITHOUT_COLUMNS and (first_id := draw(st.sampled_from([None, None, 0, 10**18]))) is not None:
        names.append(draw(st.sampled_from(["", "id"])))
        rows = [[*row, str(first_id + number)] for number, row in enumerate(rows)]
    order = draw(st.permutations(range(len(names))))
    return examples, [names[at] for at in order], [[row[at] for at in order] for row in rows]


def write(path, content):
    note(f"{path}: {content[:300]!r}")
    Path(path).write_bytes(_encoded(content))


def following_advice(read, has_header):
    """What `read` gives with the overrides that its refusals advise, and those. None if they advise none."""
    overrides = []
    for _ in range(3):
        try:
            return read(overrides), overrides
        except UserError as error:
            note(str(error))
            columns = [setting for setting in advice(error) if ".column=" in setting]
            asks_for_header = "data.header=true or" in str(error)
            if not asks_for_header and (not columns or " or else " in str(error)):
                return None, overrides
            overrides += [f"data.header={has_header}"] if asks_for_header else columns
    raise AssertionError(f"the advice leads nowhere: {overrides}")


def read_and_check(overrides=()):
    corpus = Corpus.read(data_config("file", *overrides))
    report(check_corpus(corpus, fit_fields(corpus, None)), allow=())
    return values(corpus.usable, corpus.data)


def expected(examples):
    data = DataConfig(CLASSES)
    return values(collect(as_records(CLASSES, examples), data, list(CLASSES), "examples"), data)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=15)
@given(st.data(), st.booleans())
def test_a_file_gives_its_examples_or_a_refusal_and_one_answer_for_each(form, data, has_header):
    examples, names, rows = data.draw(corpora(form))
    write("file", FORMS[form](names, rows, has_header))
    found, overrides = following_advice(read_and_check, has_header)
    if found is not None:
        assert found == expected(examples)
        answered, _ = following_advice(lambda more: inputs("file", "file", overrides, more), has_header)
        assert answered in (None, [text for text, _ in examples])


@pytest.mark.parametrize("form", [form for form in FORMS if form not in WITHOUT_COLUMNS])
@settings(max_examples=15)
@given(st.data(), st.booleans(), st.booleans())
def test_prediction_finds_the_texts_in_another_form_than_it_was_trained_on(form, data, has_header, has_labels):
    examples, names, rows = data.draw(corpora(form))
    write("train", FORMS["csv"](list(CLASSES), examples, True))
    kept = [at for at, name in enumerate(names) if has_labels or name not in LABEL_NAMES]
    names, *rows = [[row[at] for at in kept] for row in (names, *rows[: data.draw(st.sampled_from([2, 24]))])]
    write("input.csv", FORMS[form](names, rows, has_header))
    found, _ = following_advice(lambda overrides: inputs("input.csv", "train", predicting=overrides), has_header)
    assert found in (None, [text for text, _ in examples[: len(rows)]])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("step", [1, -1])
def test_no_form_is_refused_where_it_names_the_fields(form, step):
    examples = [(text, ("pos", "neg")[number % 2]) for number, text in enumerate(texts(30))]
    Path("file").write_bytes(_encoded(FORMS[form](list(CLASSES)[::step], [row[::step] for row in examples], True)))
    assert read_and_check() == expected(examples)
    assert inputs("file", trained_on="file") == [text for text, _ in examples]


def _encoded(content):
    return content if isinstance(content, bytes) else content.encode()
