import re
from dataclasses import replace
from pathlib import Path

import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.data.inspection import describe
from expframe.data.reading import read_split
from tests.data.readers.support import config, prediction_input, read, rows
from tests.support import write_lines

COLUMNS = ["Ann NNP B-PER", "runs VBZ O", "", "# # O", "1 CD O", '" QUOTE O', ""]
SENTENCES = [("Ann runs", ["B-PER", "O"]), ('# 1 "', ["O", "O", "O"])]


def universal(number, form, tag="_", lemma="_"):
    return "\t".join([number, form, lemma, tag, *"_" * 6])


UNIVERSAL = [
    "# sent_id = 1",
    "# text = zum Haus",
    universal("1-2", "zum"),
    universal("1", "zu", "ADP", "zu"),
    universal("2", "dem", "DET", "der"),
    universal("2.1", "geht", "VERB"),
    universal("3", "#", "SYM", "#"),
    "",
    universal("1", "10 000", "NUM", "n"),
    "",
]


@pytest.mark.parametrize(
    "lines",
    [
        COLUMNS,
        COLUMNS[:-1],
        [line.replace(" ", "\t") for line in COLUMNS],
        [line.replace(" ", "   ") + " \r" for line in COLUMNS],
        [line.replace(" ", "\t") or "\t" for line in COLUMNS],
        ["-DOCSTART- -X- O", "", *COLUMNS[:3], "", "-DOCSTART-", *COLUMNS[3:]],
        ["# id = 1", "# Made by a script on Monday", *COLUMNS],
        ["word pos tag", *COLUMNS],
    ],
)
def test_a_sentence_is_an_example_however_the_file_is_laid_out(lines):
    write_lines("file", lines)
    assert rows("file", "tags") == rows("file", "tags", format="conll") == SENTENCES


def test_columns_are_chosen_by_number_or_by_the_names_in_a_header():
    write_lines("file", ["Word POS Tag", *COLUMNS])
    assert rows("file", "tags", label=2)[0] == rows("file", "tags", label="pos")[0] == ("Ann runs", ["NNP", "VBZ"])
    with pytest.raises(UserError, match=r"data\.fields\.tags\.column is 4, and the columns end at 3"):
        read("file", "tags", label=4)


def test_a_first_column_of_numbers_is_not_taken_for_the_words():
    write_lines("file", ["#\tnews.example\t[2009]", "1\tAnn\tB-PER\tO", "2\truns\tO\tO", ""] * 9)
    with pytest.raises(UserError, match=r"holds numbers.*data\.fields\.text\.column=2"):
        read("file", "tags")
    assert rows("file", "tags", text=2, label=3) == SENTENCES[:1] * 9


def test_two_fields_never_share_a_column_by_default():
    write_lines("file", COLUMNS)
    data = config("file", "tags")
    with pytest.raises(UserError, match="both be column 3"):
        read_split(replace(data, fields=data.fields | {"speech": FieldConfig("tags")}), "train")


@pytest.mark.parametrize("row", ["runs O", "runs VBZ x O", "# O"])
@pytest.mark.parametrize("place", [1, 3])
def test_a_row_of_another_width_names_its_line(row, place):
    write_lines("file", [*COLUMNS[:place], row, *COLUMNS[place:]])
    with pytest.raises(UserError, match=rf"file, line {place + 1}: \d columns where the file has 3"):
        read("file", "tags")


def test_sentences_with_their_tags_on_one_line_stay_a_table():
    write_lines("file", ["text\ttags", "Ann runs\tB-PER O", "", "Go\tO", "Bo runs\tB-PER O"])
    assert rows("file", "tags") == [SENTENCES[0], ("Go", ["O"]), ("Bo runs", ["B-PER", "O"])]


def test_conllu_gives_words_without_ranges_or_empty_nodes(capsys):
    write_lines("file", UNIVERSAL)
    assert rows("file", "tags") == [("zu dem #", ["ADP", "DET", "SYM"]), ("10_000", ["NUM"])]
    warnings = capsys.readouterr().err
    assert "field tags is UPOS" in warnings
    assert "line 9: in tokens such as '10 000'" in warnings
    assert rows("file", "tags", text="lemma", label="Form", format="conllu")[0] == ("zu der #", ["zu", "dem", "#"])
    with pytest.raises(UserError, match=r"no column pos\. Did you mean [UX]POS"):
        read("file", "tags", label="pos")


def test_conllu_plus_names_its_own_columns():
    write_lines("file", ["# global.columns = ID FORM NE", "1\tAnn\tB-PER", "2\truns\tO"])
    assert rows("file", "tags", label="NE") == SENTENCES[:1]


@pytest.mark.parametrize("lines", [COLUMNS, UNIVERSAL])
def test_an_experiment_without_tags_is_told_of_the_taggers_and_inspect_needs_none(lines):
    write_lines("file", lines)
    with pytest.raises(UserError, match=re.escape("+experiment=tag_w2v or +experiment=tag_hf")):
        read("file")
    assert re.search(r"CoNLL.*; 2 examples", describe("file", DataConfig()))


@pytest.mark.parametrize(
    ("lines", "form", "texts"),
    [
        (COLUMNS, "auto", [["Ann", "runs"], ["#", "1", '"']]),
        (COLUMNS[:2], "auto", [["Ann", "runs"]]),
        (["Ann", "runs"], "conll", [["Ann", "runs"]]),
        (["Ann", "runs", "", "#", "1"], "auto", [["Ann", "runs"], ["#", "1"]]),
        (["Ann runs fast", "Bo walks home"], "conll", ["Ann runs fast", "Bo walks home"]),
        (["He works at IBM"], "conll", ["He works at IBM"]),
        (
            ["Ann joined NATO", "Bo left IBM", "She is in Rome"],
            "conll",
            ["Ann joined NATO", "Bo left IBM", "She is in Rome"],
        ),
        (
            ["play some jazz", "book a flight", "", "turn it off"],
            "conll",
            ["play some jazz", "book a flight", "", "turn it off"],
        ),
        (["Ann NNP", "runs VBZ", "", "Bo NNP", "too RB"], "conll", [["Ann", "runs"], ["Bo", "too"]]),
    ],
)
def test_prediction_takes_tagged_tokens_bare_tokens_or_sentences(lines, form, texts):
    write_lines("train", COLUMNS)
    write_lines("input", lines)
    assert [record["text"] for record in prediction_input("input", config("train", "tags", format=form))] == texts


def written_back(lines):
    write_lines("file", lines)
    sentences = prediction_input("file", config("file", "tags"))
    return [line for sentence in sentences for line in sentence.with_tags(["X"] * len(sentence["text"]))]


def test_predictions_are_written_back_as_a_last_column():
    lines = ["-DOCSTART- -X- O", "", "# id = 1", *COLUMNS]
    assert written_back(lines) == ["-DOCSTART- -X- O O", "", "# id = 1", *(line and f"{line} X" for line in COLUMNS)]


def test_predictions_take_the_place_of_the_tags_in_conllu():
    assert written_back(UNIVERSAL) == [re.sub("ADP|DET|SYM|NUM", "X", line) for line in UNIVERSAL]


def test_too_few_predicted_tags_name_the_sentence():
    Path("file").write_text("\n".join(COLUMNS))
    with pytest.raises(UserError, match="line 4: the sentence has 3 tokens"):
        prediction_input("file", config("file", "tags"))[1].with_tags(["O"])
