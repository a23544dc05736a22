"""Several references for one answer: how they are read, kept and scored."""

import csv
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sacrebleu

from expframe import UserError
from expframe.analysis.pairing import DifferentExamples, ScoredSet, align, plain
from expframe.cli import main
from expframe.config.data import DataConfig, FieldConfig
from expframe.config.structure import unstructure
from expframe.data import cache, reading
from expframe.data.corpus import Corpus
from expframe.data.fields import declare_fields
from expframe.data.given_tables import make_tables
from expframe.data.origins import Precedent
from expframe.data.reading import read_split
from expframe.data.references import all_references, as_answer
from expframe.runs import resolve
from tests.data.support import advice, data_config, texts
from tests.support import at, write_lines

FIELDS = {"source": FieldConfig(), "target": FieldConfig(answer=True)}
REFERENCES = [["A tall house.", "The house is tall."], ["Yes", "Sure", "Yeah"], ["It rains."], ["No way!", "Never."]]


def rows_of(targets):
    return [{"source": f"Satz {number}", "target": target} for number, target in enumerate(targets)]


def jsonl(targets, name="pairs.jsonl"):
    write_lines(name, map(json.dumps, rows_of(targets)))
    return DataConfig(FIELDS, {"path": name})


def files(*columns):
    names = [f"ref{number}" for number in range(len(columns))]
    write_lines("source", (row["source"] for row in rows_of(columns[0])))
    for name, lines in zip(names, columns, strict=True):
        write_lines(name, lines)
    return DataConfig(FIELDS, {"source": "source", "target": names})


def references(data, examples=None):
    answers = declare_fields(data)["target"].references(examples or read_split(data, "train"))
    return list(map(all_references, answers))


def from_python(targets):
    make_tables({"train": rows_of(targets)}, DataConfig(FIELDS))["train"].frame.write_parquet("given.parquet")
    return DataConfig(FIELDS, {"path": "given.parquet"})


def test_every_form_gives_the_same_references_and_digest():
    Path("pairs.json").write_text(json.dumps(rows_of(REFERENCES)))
    pl.DataFrame(rows_of(REFERENCES)).write_parquet("pairs.parquet")
    forms = [
        files(*zip(*([*some, "", ""][:3] for some in REFERENCES), strict=True)),
        jsonl(REFERENCES),
        jsonl([[text.split() for text in some] for some in REFERENCES], "tokens.jsonl"),
        *(DataConfig(FIELDS, {"path": name}) for name in ("pairs.json", "pairs.parquet")),
        from_python([some[0] if len(some) == 1 else tuple(some) for some in REFERENCES]),
    ]
    assert [references(data) for data in forms] == [REFERENCES] * len(forms)
    assert len({read_split(data, "train").digest() for data in forms}) == 1


@pytest.mark.parametrize("form", [jsonl, from_python])
def test_lists_of_lists_are_references_even_of_one_word(form):
    assert references(form([[["yes"], ["yeah"]], "no", [["not", "yet"]]])) == [["yes", "yeah"], ["no"], ["not yet"]]


def test_texts_without_spaces_are_references_and_their_words_are_tokens():
    assert references(jsonl([["两只狗在追球", "两条狗追着球"]])) == [["两只狗在追球", "两条狗追着球"]]
    assert references(jsonl([["两只", "狗", "在", "追球"]])) == [["两只 狗 在 追球"]]


def test_lists_of_tokens_stay_one_text_and_a_doubtful_one_is_pointed_out(capsys):
    tokens = [["New York", "is", "tall"], ["it", "rains"], ["Los Angeles", "New York"]]
    assert references(jsonl(tokens)) == [[" ".join(some)] for some in tokens]
    assert "a list of texts in 1 of the examples, such as ['Los Angeles'" in capsys.readouterr().err


def test_the_decision_holds_beyond_the_sample_and_errors_keep_their_line():
    targets = ["one text", *[REFERENCES[0]] * 250, ["Yes", "Sure"]]
    assert references(jsonl(targets)) == [["one text"], *targets[1:]]
    for line in (3, 240):
        with pytest.raises(UserError, match=f"line {line}: field target must be text"):
            references(jsonl([*targets[: line - 1], ["A house.", 5], *targets]))


def test_the_warning_says_how_to_join_sentences_instead(capsys):
    path = jsonl([["It rained.", "We left."]]).train["path"]
    fields = "data.fields={source: {}, target: {answer: true}}"
    assert references(data_config(path, fields)) == [["It rained.", "We left."]]
    assert references(data_config(path, fields, *advice(capsys.readouterr().err))) == [["It rained. We left."]]


def test_a_run_of_the_first_release_still_joins_its_lists():
    data = jsonl(REFERENCES)
    joined = read_split(data, "train", Precedent(literal=True))
    assert references(data, joined) == [[" ".join(some)] for some in REFERENCES]


def test_the_digest_changes_with_further_references_and_only_with_them():
    def digest(*columns):
        return read_split(files(*columns), "train").digest()

    assert digest(["a b", "c"]) == digest(["a b", ""], ["", "c"])
    assert digest(["a b", "c"]) == "89f79824d5bd5e46bee0ee060612698a546a4a33f10a382144ecdf1286fa2278"
    assert len({digest(["a b", "c"], other) for other in (["", ""], ["d", ""], ["", "d"], ["e", ""])}) == 4


def test_training_sees_the_first_reference_and_a_split_off_dev_set_keeps_all():
    first = texts(20)
    corpus = Corpus.read(data := files(first, [f"{text} {'again ' * 200}".strip() for text in first]))
    assert len(corpus.train) == 18
    assert "again" not in corpus.counts("target")
    assert [(len(some), some[1].startswith(some[0])) for some in references(data, corpus.dev)] == [(2, True)] * 2


def test_the_cache_keeps_references_and_notices_a_change_in_any_file(monkeypatch):
    monkeypatch.setattr(cache, "_SMALLEST_BYTES", 0)
    digest = read_split(data := files(["a b", "c"], ["", "d e"]), "train").digest()
    with monkeypatch.context() as patch:
        patch.setattr(reading, "_parse", None)
        assert (references(data), read_split(data, "train").digest()) == ([["a b"], ["c", "d e"]], digest)
    assert references(files(["a b", "c"], ["f", "d e"])) == [["a b", "f"], ["c", "d e"]]


def test_each_reference_can_be_a_pattern_of_shards():
    for part in "12":
        for name in "sab":
            write_lines(f"{name}-{part}", [f"{name} {part}"])
    data = DataConfig(FIELDS, {"source": "s-*", "target": ["a-*", "b-*"]})
    assert references(data) == [["a 1", "b 1"], ["a 2", "b 2"]]


def test_a_list_of_files_is_stored_as_a_list():
    stored = unstructure(files(["a"], ["b"]).with_absolute_paths())["train"]
    assert stored == {"source": str(Path.cwd() / "source"), "target": [str(Path.cwd() / f"ref{n}") for n in "01"]}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"target": ["ref0", "short"]}, "short has 1 lines. They must match line for line"),
        ({"target": ["ref0", "absent"]}, r"data.train.target\[1\]: .*absent"),
        ({"target": ["ref0", "words.npy"]}, "each file of references must be text"),
        ({"target": []}, "data.train.target is an empty list"),
        ({"source": ["source", "ref0"]}, "data.train.source takes one file.*name a pattern"),
        ({"targe": ["ref0", "ref1"]}, "data.train.targe is not a field"),
    ],
)
def test_a_wrong_list_of_files_is_refused(entries, message):
    data = files(["a", "b"], ["c", "d"])
    write_lines("short", ["a"])
    np.save("words.npy", ["a", "b"])
    with pytest.raises(UserError, match=message):
        read_split(replace(data, train=data.train | entries), "train")


def test_an_answer_is_its_first_reference_to_code_that_knows_of_one():
    answer = as_answer(["A b", "C"])
    assert (answer.split(), json.dumps(answer), {"A b": 1}[answer]) == (["A", "b"], '"A b"', 1)
    assert pickle.loads(pickle.dumps(answer)).others == ("C",)
    assert all_references(plain(answer)) == ["a b", "c"]


def test_runs_with_other_further_references_are_not_compared():
    def scored(name, second):
        data = files(["a b"], [second])
        return ScoredSet(name, read_split(data, "train"), declare_fields(data))

    assert len(align(scored("A", "c"), scored("B", "C"))) == 1
    with pytest.raises(DifferentExamples, match="target = 'a b' or 'd'"):
        align(scored("A", "c"), scored("B", "d"))


def test_a_command_names_a_list_of_files_from_its_working_folder(project):
    run = project.count("data.root=.", "data.dev.target=[dev.tgt,dev.src]", "train.steps=1")
    Path("new").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("new")
        files(["a"], ["b"])
        data = resolve(
            ["mode=evaluate", at(run), "data.test.source=source", "data.test.target=[ref0,ref1]"]
        ).config.data
    assert references(data, read_split(data, "test")) == [["a", "b"]]
    assert references(data, read_split(data, "dev")) == [[text.upper(), text] for text in project.sources["dev"]]


def test_evaluation_scores_and_writes_every_reference(project, capsys):
    run = project.train("train.steps=1", "decode.max_length=4")
    sources = project.sources["test"]
    predicted = run.predict(sources)
    second = [f"{text} A" if number % 2 else None for number, text in enumerate(predicted)]
    rows = [
        {"source": one, "target": [f"{one.upper()} B", other or ""]} for one, other in zip(sources, second, strict=True)
    ]
    write_lines("test.jsonl", map(json.dumps, rows))
    arguments = [at(run), "data.test={path: test.jsonl}", "predictions=out.csv", "output=out.json"]
    assert main(["mode=evaluate", *arguments, "metrics.chrf._target_=expframe.metrics.ChrF"]) == 0
    expected = sacrebleu.CHRF().corpus_score(predicted, [[row["target"][0] for row in rows], second])
    assert json.loads(Path("out.json").read_text())["chrf"] == expected.score > 10
    assert "nrefs:var|" in capsys.readouterr().out
    header, *written = csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["source", "answer", "prediction", "score", "answer_2"]
    assert [row[4] for row in written] == [(text or "").strip() for text in second]
