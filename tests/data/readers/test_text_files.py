import csv
import gzip
import io
import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.config.overrides import parse
from expframe.data.origins import Precedent
from expframe.data.readers.base import ReadRequest
from expframe.data.reading import read_records, read_split, read_stream

PAIR = {"source": FieldConfig(), "target": FieldConfig(answer=True)}
NUMBERED = {"source": FieldConfig(column=1), "target": FieldConfig(answer=True, column=2)}
CLASSES = {"text": FieldConfig(), "label": FieldConfig("label", answer=True)}
PAIRS = [("Un café, merci.", "A coffee, thanks."), ("Il dit non", "He says no")]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)


def rows(text, fields=PAIR, name="file", **settings):
    Path(name).write_bytes(text.encode())
    records = read_records(DataConfig(fields, **settings), "train", {"path": name}, list(fields))
    return [tuple(record.values()) for record in records]


def test_the_columns_are_chosen_by_name_number_or_dotted_key():
    fields = {"source": FieldConfig(column="text.fr"), "target": FieldConfig(column=1)}
    assert rows("en,id,text.fr\nyes,7,oui\n", fields) == [("oui", "yes")]
    assert rows('{"text": {"fr": "oui"}, "target": "yes"}\n', fields) == [("oui", "yes")]
    assert rows('["oui", "yes"]\n', NUMBERED) == [("oui", "yes")]


@pytest.mark.parametrize(
    "text",
    [
        TSV,
        "source\ttarget\n" + TSV,
        "My corpus\n\nSOURCE\t Target \n" + TSV + "\t\n",
        'source,target\n"Un café, merci.","A coffee, thanks."\nIl dit non,He says no\n',
        'Title,,\n,,\ntarget,source,\n"A coffee, thanks.", "Un café, merci.",\nHe says no,Il dit non,\n',
        'sep=,\nsource,target\n"Un café, merci.","A coffee, thanks."\nsource,target\nIl dit non,He says no\n',
        "source;target\n" + TSV.replace("\t", ";"),
        TSV.replace("\t", ";"),
        TSV.replace("\t", " ||| "),
        '"Un café, merci."\t"A coffee, thanks."\nIl dit non\tHe says no\n',
        '"Un café, merci."\t"A coffee, thanks."\n"Il dit non"\t"He says no"\n',
        "\n".join(json.dumps({"Target": target, "source": source}) for source, target in PAIRS),
    ],
)
def test_any_layout_gives_the_same_pairs(text):
    assert rows(text) == PAIRS


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": lambda text: text[:-1].encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "separators": lambda text: text.replace("dit ", "dit\u2028").replace("says ", "says\x85").encode(),
}
FORMS = {
    "parallel": {name: "".join(f"{pair[side]}\n" for pair in PAIRS) for side, name in enumerate(PAIR)},
    "tsv": {"path": TSV},
    "csv": {"path": "source,target\n" + "".join(f'"{source}","{target}"\n' for source, target in PAIRS)},
    "jsonl": {"path": "".join(f'{{"source": "{source}", "target": "{target}"}}\n' for source, target in PAIRS)},
}


def split(contents, fields=PAIR, **settings):
    for name, content in contents.items():
        Path(name).write_bytes(content)
    return read_split(DataConfig(fields, dev={name: name for name in contents}, **settings), "dev")


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_any_way_of_saving_gives_the_same_examples(form, saved):
    clean = split({name: text.encode() for name, text in FORMS["parallel"].items()})
    assert split({name: SAVED[saved](text) for name, text in FORMS[form].items()}).digest() == clean.digest()


def test_blank_lines_are_counted_and_a_half_empty_pair_is_kept(capsys):
    assert len(split({"source": b"a\n\n\nb\n\n\n", "target": b"a\n\nx\nb\n"})) == 3
    assert "skipped 1 of the lines" in capsys.readouterr().err


def test_a_tsv_loses_no_line_to_a_stray_quote():
    pairs = [('"Stop, he said.', "x y"), ("a b", '"c d'), ("e f", 'g"'), ('Now."', "z"), ('"Yes."', '"a" b')]
    assert rows("".join(f"{source}\t{target}\n" for source, target in pairs), NUMBERED) == pairs


@pytest.mark.parametrize("separator", ",;")
@given(st.lists(st.tuples(*[st.text('ab ,;"\t\n').map("x{}".format)] * 2), min_size=1, max_size=5))
def test_whatever_the_csv_module_writes_is_read_back(separator, pairs):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([tuple(PAIR), *pairs])
    assert rows(text.getvalue()) == pairs


def test_a_tsv_that_a_program_quoted_is_unquoted():
    pairs = [('say "no"', "a\tb"), ("two\nlines", "c"), ("d", "three\n\nlines")]
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows([tuple(PAIR), *pairs])
    assert rows(text.getvalue()) == pairs


@pytest.mark.parametrize(
    "text",
    [
        "pos good , very good\nneg bad , bad\n",
        "pos\tgood , very good\nneg\tbad , bad\n",
        "good , very good\tpos\nbad , bad\tneg\n",
        'pos,"good , very good"\nneg,"bad , bad"\n',
        "label text\npos  good , very good\n\nneg bad , bad\n",
    ],
)
def test_labels_are_told_from_text(text):
    assert rows(text, CLASSES) == [("good , very good", "pos"), ("bad , bad", "neg")]


def test_a_row_that_may_be_names_is_pointed_out_and_can_be_settled(capsys):
    text = "Oui\tYes\n" + TSV
    assert rows(text, NUMBERED) == [("Oui", "Yes"), *PAIRS]
    assert "line 1 is taken as an example, but may be column names" in capsys.readouterr().err
    assert rows("Title\n" + text, NUMBERED, header=True) == PAIRS
    assert rows(text, NUMBERED, header=False) == [("Oui", "Yes"), *PAIRS]
    assert not capsys.readouterr().err.count("may be")


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        ("source,target\n\na,b\nc,d,e\n", PAIR, "line 4: 3 columns where the file has 2, separated by commas"),
        (TSV + "lonely\n", NUMBERED, "line 3: 1 column where the file has 2"),
        ('source,target\n"a,b\nc,d\n', PAIR, "line 2: a quoted cell is not closed"),
        ("sorce,target\na,b\n", PAIR, "no column is called source.* add data.fields.source.column=sorce"),
        ("a b\tc\td\n", PAIR, "data.fields.source.column=1 data.fields.target.column=2"),
        ("source,target,source\na,b,c\n", PAIR, "columns 1, 3 are all called source"),
        (TSV, NUMBERED | {"target": FieldConfig(column=3)}, "column is 3, and the columns end at 2"),
        ("just some text\n", PAIR, "cannot tell where the fields source, target are"),
        ("".join(f"word{n} and more\n" for n in range(30)), CLASSES, "set data.format"),
        ("mood,words\npos,so good\npos,very good\n", CLASSES, "line 1 may be column names or an example"),
        ("__label__a __label__b text\n", CLASSES, "line 1: there are several labels"),
        ('{"source": "a", "target": "b"}\n\n{"source": "a"}\n', PAIR, "line 3: there is no key target"),
        ('{"source": "a", "target": "b"}\n{"source\n', PAIR, "line 2: this is not JSON"),
        ('[\n  {\n    "source": "a"\n  }\n]\n', PAIR, "example 1: there is no key target"),
        ('[\n  {\n    "source": "a",\n]\n', PAIR, "line 4: this is not JSON"),
        ('{"source": "\\ud83d", "target": "b"}\n', PAIR, "line 1: field source .*surrogates"),
        ('x,y\n"a\nb",1\n\nc,"1,5"\n', {"x": FieldConfig(), "y": FieldConfig("number")}, "line 5: .*decimal point"),
        ('# Reviews\n{"label": "a", "text": "b"}\n', CLASSES, "line 1: this is not JSON"),
        ("Title\n" + TSV, NUMBERED, "line 1: .*if it is a title"),
        ("a\tb\0\n", NUMBERED, "line 1 holds a NUL"),
        ("source,target\n", PAIR, "holds no examples"),
        ("", PAIR, "holds no examples"),
    ],
)
def test_a_fault_is_named_with_its_line(text, fields, message):
    with pytest.raises(UserError, match=message):
        split({"path": text.encode()}, fields)


def test_a_row_that_may_be_a_title_is_pointed_out(capsys):
    assert rows("Title\t\n" + TSV, NUMBERED) == [("Title", ""), *PAIRS]
    assert "If it is a title" in capsys.readouterr().err


def test_one_file_and_a_file_for_a_field_exclude_each_other():
    with pytest.raises(UserError, match=r"data.dev.source cannot be given too"):
        split({"path": b"", "source": b""})


def test_one_file_can_be_named_once_for_each_column():
    Path("file").write_text(TSV, "utf-8")
    records = read_records(DataConfig(NUMBERED), "train", dict.fromkeys(PAIR, "file"), list(PAIR))
    assert [tuple(record.values()) for record in records] == PAIRS


@pytest.mark.parametrize("name", ["my file.tsv", "données.tsv", "a=b.tsv", "~draft.tsv", "~/x.tsv", "a (1).tsv", "a,b"])
def test_an_odd_path_works_as_typed_or_as_the_message_quotes_it(name, monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    Path(name.removeprefix("~/")).write_text(TSV, "utf-8")
    argument = f"data.train.path={name}"
    if "," in name:
        with pytest.raises(UserError, match=r"data.train.path='a,b'"):
            parse([argument])
        argument = "data.train.path='a,b'"
    assert len(read_split(DataConfig(PAIR, {"path": parse([argument])[0].value}), "train")) == 2


@pytest.mark.parametrize(
    ("text", "fields", "inputs"),
    [
        ("so good\n\nbad, sad\n", CLASSES, ["so good", "", "bad, sad"]),
        ("pos so good\nneg bad\n", CLASSES, ["so good", "bad"]),
        ("pos\tso good\nneg\tbad\n", CLASSES, ["so good", "bad"]),
        ('id,Text\n1,"a, b"\n2,\n', CLASSES, ["a, b", ""]),
        ('text\n"a, b"\n""\nc, d\n', CLASSES, ["a, b", "", "c, d"]),
        ('{"text": "a"}\n', CLASSES, ["a"]),
        ("{laughs} a\n[1]\n", CLASSES, ["{laughs} a", "[1]"]),
        ("It is 1,000 euros\n", NUMBERED, ["It is 1,000 euros"]),
        ("Yes, I do\n" * 20, NUMBERED, ["Yes, I do"] * 20),
        ("a b\tc\tby Tom\n", NUMBERED, ["a b"]),
    ],
)
def test_prediction_takes_bare_lines_or_a_file_like_the_training_data(text, fields, inputs):
    data = DataConfig(fields, train={"path": "gone"})
    request = ReadRequest(data, "input", data.inputs, Precedent({"label": ("pos", "neg")}))
    assert [record[data.inputs[0]] for record in read_stream(request, io.BytesIO(text.encode()), "input")] == inputs


def test_tatoeba_is_read_line_for_line(real_data):
    text = (real_data / "tatoeba" / "cmn.txt").read_bytes().decode()
    assert rows(text, NUMBERED) == [tuple(line.split("\t")[:2]) for line in text.split("\n")[:-1]]


def test_trec_names_its_encoding_and_then_gives_every_question(real_data):
    files = {"path": str(real_data / "trec" / "TREC.train.all")}
    with pytest.raises(UserError, match=r"line 66: .*data.encoding=latin-1"):
        read_split(DataConfig(CLASSES, files), "train")
    examples = read_split(DataConfig(CLASSES, files, encoding="latin-1"), "train")
    assert (len(examples), sorted(examples.columns["label"].types)) == (5452, list("012345"))


def test_raw_multi30k_loses_no_line_to_its_tab_even_when_pasted_into_one_file(real_data):
    paths = [real_data / "multi30k" / "raw" / f"train.{language}.gz" for language in ("en", "de")]
    assert len(read_split(DataConfig(PAIR, dict(zip(PAIR, map(str, paths), strict=True))), "train")) == 29_000
    sides = [gzip.decompress(path.read_bytes()).decode().split("\n") for path in paths]
    pairs = list(zip(*sides, strict=True))[:-1]
    pasted = rows("\n".join(map("\t".join, pairs)), NUMBERED)
    # The corpus itself has quotes around the sentence that holds a tab.
    pairs[7365] = (pairs[7365][0], pairs[7365][1].strip('"'))
    assert [line for line, (a, b) in enumerate(zip(pasted, pairs, strict=True), 1) if a != b] == []
