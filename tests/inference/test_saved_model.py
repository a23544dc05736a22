"""Every kind of model is served here, and exported to be called in one process that cannot import expframe."""

import io
import json
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

import expframe
from expframe.cli import main
from expframe.demo import demo_path
from tests.graft.support import recurrent, saved
from tests.serving.support import server
from tests.support import CHECKOUT, TINY_MODELS, WORDS, Project, at, padded_ids, sentences, snapshot, write_lines

PART = "_target_: expframe.components"
SMALL = ["model.encoder.units=8", "model.decoder.units=8", "model.target_embedding.dim=8"]
SHALLOW = ["model.encoder.layers=1", "model.decoder.layers=1"]
LOCAL_MULTI30K = ["data.root=multi30k", "model.source_embedding.init.vectors=vectors.txt"]
SUBWORD_INPUT = "multi30k_transformer"
SUBWORD_OUTPUT = (SUBWORD_INPUT, "multi30k_glove", "multi30k_fast", "multi30k_best")
WITH_LISTS = ("seq2seq_w2v", "classify_w2v")
ODD = ["", " \t", "zebra <unk> <s>", 'The  MAN\u00a0(a "Horse"), sees!', "ant,bee Cat. é"]
TEXTS = [*sentences(6, "served"), *ODD]
STEPS = np.random.default_rng(0).normal(size=(40, 3, 2)).round(3)
SCORED = ["decode.scores=true"]


@dataclass
class Case:
    train: list
    inputs: dict
    """The values of each field. A `demo:` file stands for some of its lines."""
    options: list = field(default_factory=lambda: SCORED)
    heads: dict = field(default_factory=dict)
    """Further heads, and the options with which they predict."""
    wrong: dict = field(default_factory=dict)
    """Inputs to be refused, by the message."""


SHIPPED = {
    "seq2seq_w2v": Case(SMALL, {"source": "demo:translation/test.source"}, [*SCORED, "decode.n_best=3"]),
    "multi30k_glove": Case([*SMALL, *LOCAL_MULTI30K], {"source": TEXTS}),
    "multi30k_fast": Case([*SMALL, *SHALLOW, *LOCAL_MULTI30K], {"source": TEXTS}),
    "multi30k_best": Case([*SMALL, *SHALLOW, *LOCAL_MULTI30K], {"source": TEXTS}),
    "multi30k_reference": Case([*SMALL, "data.root=multi30k"], {"source": TEXTS}),
    "seq2seq_transformer": Case([*SMALL, *SHALLOW], {"source": "demo:translation/test.source"}),
    SUBWORD_INPUT: Case([*SMALL[:2], *SHALLOW, "data.root=multi30k"], {"source": TEXTS}),
    "classify_w2v": Case([], {"text": "demo:classification/test.txt"}, [*SCORED, "decode.n_best=2"]),
    "frozen_rnn": Case([], {"text": "demo:walks/test.txt"}),
    "graft": Case([], {"x": [-1.5, 0, 2]}, []),
    "classify_hf": Case([f"model.encoder.path={TINY_MODELS}/modernbert", "tuning=lora"], {"text": TEXTS}),
    "similarity_hf": Case([f"model.encoder.path={TINY_MODELS}/xlm-roberta"], {"text": TEXTS, "other": TEXTS[::-1]}, []),
    "multilabel_w2v": Case([], {"text": TEXTS}),
    "multilabel_hf": Case([f"model.encoder.path={TINY_MODELS}/distilbert"], {"text": TEXTS}),
    "tag_w2v": Case([SMALL[0], SHALLOW[0]], {"text": TEXTS}),
    "tag_hf": Case([f"model.encoder.path={TINY_MODELS}/bert"], {"text": TEXTS}),
    "seq2seq_hf": Case([f"model.translator.path={TINY_MODELS}/marian", "tuning=lora"], {"source": TEXTS}),
    "language_model": Case(SMALL[:1], {"text": TEXTS}, [*SCORED, "decode.top_k=3", "decode.no_repeat_ngram_size=2"]),
}
PUNCTUATED = [
    *Project.SEQ2SEQ,
    "data.train.target=marks.tgt",
    "optimizer.lr=0.05",
    "train.steps=30",
    "train.eval_every=30",
]
CASES = {name: replace(case, train=[f"+experiment={name}", *case.train]) for name, case in SHIPPED.items()} | {
    "punctuation": Case(PUNCTUATED, {"source": TEXTS}),
    "heads": Case(
        [
            "data.train.path=heads.jsonl",
            "data.fields={text: {lowercase: true, vocab: {path: words.txt, specials: {unk: UNK}}},"
            " kind: {kind: label}, marks: {kind: tags}, size: {kind: number}, opener: {kind: label, answer: true},"
            " cats: {kind: number, answer: true}, initials: {kind: tags, answer: true}}",
            f"model.words={{{PART}.Embedding, dim: 8, dtype: float16, freeze: true, partitions: 3,"
            " inputs: {ids: data.text}}",
            f"model.kinds={{{PART}.Embedding, dim: 4, inputs: {{ids: data.kind}}}}",
            f"model.marks={{{PART}.Embedding, dim: 4, partitions: 2, inputs: {{ids: data.marks}}}}",
            f"model.total={{{PART}.Pool, kind: sum, inputs: {{x: words}}}}",
            f"model.marked={{{PART}.Pool, inputs: {{x: marks}}}}",
            f"model.all={{{PART}.Concat, inputs: {{a: total, b: kinds, c: marked, d: data.size}}}}",
            f"model.classifier={{{PART}.Classifier, inputs: {{x: all, target: data.opener}}}}",
            f"model.counter={{{PART}.Regressor, inputs: {{x: all, target: data.cats}}}}",
            f"model.tagger={{{PART}.Classifier, inputs: {{x: words, target: data.initials}}}}",
            "head=classifier",
            "train.checkpoint_every=1",
        ],
        {
            "text": TEXTS,
            "kind": ["1", "2", "3", "2.0", " 1 ", "", "unseen", "<unk>", "4", "1", "2"],
            "marks": [" ".join(word[-1] for word in line.split()) for line in TEXTS],
            "size": [index / 4 for index in range(len(TEXTS))],
        },
        [*SCORED, "checkpoint={average: 2}"],
        heads={"counter": ["checkpoint={average: 2}"], "tagger": [*SCORED, "checkpoint={average: 2}"]},
    ),
    "old_loop": Case(
        [
            "data.train.path=sequences.npz",
            "data.fields={x: {kind: array}, y: {kind: number, answer: true}}",
            f"model.base={{{PART}.Graft, path: old_loop, inputs: {{x: data.x}}, output_tensors: {{y: y}}}}",
            f"model.head={{{PART}.Regressor, inputs: {{x: base, target: data.y}}}}",
        ],
        {"x": STEPS[:3].swapaxes(1, 2).tolist()},
        [],
    ),
    "arrays": Case(
        [
            "data.train.path=arrays.npz",
            "data.fields={x: {kind: array, length: n}, n: {kind: number}, y: {kind: array, answer: true}}",
            f"model.rnn={{{PART}.RNN, units: 4, inputs: {{x: data.x}}}}",
            f"model.head={{{PART}.Regressor, inputs: {{x: rnn.final, target: data.y}}}}",
        ],
        {"x": STEPS[:4].tolist(), "n": [3, 0, 1, 2]},
        [],
        wrong={
            "n must be from 0 to 3": {"x": STEPS[:1].tolist(), "n": [4]},
            "x holds a value that is not finite": {"x": (STEPS[:1] * np.nan).tolist(), "n": [3]},
        },
    ),
}


def write_inputs(folder):
    Project(folder)
    Path("multi30k").mkdir()
    for ours, published in (("train", "train"), ("dev", "val"), ("test", "test_2016_flickr")):
        shutil.copy(f"{ours}.src", f"multi30k/{published}.lc.norm.tok.en")
        shutil.copy(f"{ours}.tgt", f"multi30k/{published}.lc.norm.tok.de")
    write_lines("marks.tgt", ['"Oh," (it\'s) so!'] * 80)
    write_lines("words.txt", ["cat", *WORDS, "UNK", "man", "é"])
    records = (
        {"text": " ".join(words), "kind": len(words), "marks": [word[-1] for word in words], "size": len(words)}
        | {"opener": WORDS.index(words[0]), "cats": words.count("cat"), "initials": [word[0] for word in words]}
        for words in map(str.split, sentences(40, 0))
    )
    write_lines("heads.jsonl", map(json.dumps, records))
    np.savez("arrays.npz", x=STEPS, n=np.arange(40) % 4, y=STEPS.sum(1))
    np.savez("sequences.npz", x=STEPS.swapaxes(1, 2), y=STEPS.sum((1, 2)))
    with saved("old_loop"):
        recurrent(batch=2)


def spelt_out(values):
    return [*demo_path(values).read_text("utf-8").splitlines()[:6], *ODD] if isinstance(values, str) else values


def predicted(run, inputs, options):
    """The columns of each line of mode=predict."""
    rows = zip(*inputs.values(), strict=True)
    write_lines("in.jsonl", (json.dumps(dict(zip(inputs, row, strict=True))) for row in rows))
    assert main(["mode=predict", at(run), "input=in.jsonl", "output=out", *options]) == 0
    return [line.split("\t") for line in Path("out").read_text("utf-8").split("\n")[:-1]]


def word_starts(folder, texts):
    """The position of each word's first id, padded with -1."""
    encodings = Tokenizer.from_file(f"{folder}/tokenizer.json").encode_batch(texts)
    rows = [
        [encoding.char_to_token(word.start()) for word in re.finditer(r"\S+", text)]
        for text, encoding in zip(texts, encodings, strict=True)
    ]
    return [row + [-1] * (max(map(len, rows)) - len(row)) for row in rows]


def export(name, case):
    """What the stranger is to do, and for each signature what mode=predict and mode=serve give."""
    run = expframe.train(["train.steps=3", "logging.samples=0", *case.train, "data.test=null"])
    inputs, before = {key: spelt_out(values) for key, values in case.inputs.items()}, snapshot(run.path)
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["mode=export", at(run), f"output={Path('exported', name).absolute()}", *case.options]) == 0
    assert snapshot(run.path) == before
    expected = {"serving_default": predicted(run, inputs, case.options)}
    expected |= {head: predicted(run, inputs, [f"head={head}", *options]) for head, options in case.heads.items()}
    with server(run, *case.options) as client:
        over_http = {key: client.predict(inputs=inputs, signature_name=key)["outputs"] for key in expected}
    if name == SUBWORD_INPUT:
        model = SentencePieceProcessor(f"exported/{name}/assets/source.model")
        rows = [model.encode(" ".join(line.split()), out_type=str) for line in inputs["source"]]
        inputs = {"source": [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]}
    if name.endswith("_hf"):
        # A blank text is an empty one.
        inputs = {key: [text if text.strip() else "" for text in texts] for key, texts in inputs.items()}
        assets = f"exported/{name}/assets"
        starts = {"text_word_starts": word_starts(assets, inputs["text"])} if name == "tag_hf" else {}
        inputs = {key: padded_ids(assets, texts) for key, texts in inputs.items()} | starts
    calls = {signature: (signature, inputs) for signature in expected}
    calls |= {"n_best": ("n_best", inputs)} if name in WITH_LISTS else {}
    calls |= {message: ("serving_default", wrong) for message, wrong in case.wrong.items()}
    usage = dedent(printed.getvalue().partition("To call it:\n")[2])
    return {"folder": f"exported/{name}", "calls": calls, "usage": usage}, expected, over_http


@pytest.fixture(scope="module")
def served(module_folder):
    """For each case, what mode=predict, the SavedModel and mode=serve gave."""
    with module_folder() as folder:
        write_inputs(folder)
        exported = {name: export(name, case) for name, case in CASES.items()}
        shutil.rmtree("outputs")
        Path("calls.json").write_text(json.dumps({name: calls for name, (calls, *_) in exported.items()}))
        child = [sys.executable, "-I", "-B", Path(__file__).with_name("stranger.py"), "calls.json"]
        done = subprocess.run(child, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        results = json.loads(Path("results.json").read_text("utf-8"))
        outputs = results["seq2seq_hf"]["serving_default"]
        outputs["answer"] = Tokenizer.from_file("exported/seq2seq_hf/assets/target.tokenizer.json").decode_batch(
            outputs["answer"]
        )
    return {name: (expected, results[name], over_http) for name, (_, expected, over_http) in exported.items()}


def assert_same(served, printed):
    if np.asarray(served).dtype.kind == "U":
        assert served == list(printed)
    else:
        numbers = np.float32([line.split() for line in printed]).reshape(np.shape(served))
        np.testing.assert_allclose(served, numbers, rtol=1e-4, atol=1e-5)


def test_every_shipped_experiment_is_among_the_cases():
    assert set(SHIPPED) == {file.stem for file in (CHECKOUT / "conf/experiment").rglob("*.yaml")}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_saved_model_agrees_with_prediction(served, name):
    expected, results, _ = served[name]
    for signature, lines in expected.items():
        outputs, columns = dict(results[signature]), list(zip(*lines, strict=True))
        if name in SUBWORD_OUTPUT:
            outputs["answer"] = [" ".join("".join(row).replace("▁", " ").split()) for row in outputs["answer"]]
        if len(columns) == 3:
            assert [str(index + 1) for index in outputs["n_best_input"]] == list(columns[0])
            assert_same(outputs["n_best_score"], columns[1])
            assert_same(outputs["n_best_answer"], columns[2])
            firsts = {number: rest for number, *rest in reversed(lines)}
            columns = list(zip(*reversed(firsts.values()), strict=True))
        assert_same(outputs["answer"], columns[-1])
        if len(columns) == 2:
            assert_same(outputs["score"], columns[0])


def listed(outputs):
    """Lists that have a row for each input, as the columns of mode=predict."""
    rows = zip(outputs["n_best_count"], outputs["n_best_score"], outputs["n_best_answer"], strict=True)
    lines = [
        (str(number), scores[rank], answers[rank])
        for number, (count, scores, answers) in enumerate(rows, 1)
        for rank in range(count)
    ]
    return [list(column) for column in zip(*lines, strict=True)]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_server_takes_raw_values_and_agrees_with_prediction(served, name):
    expected, _, over_http = served[name]
    for signature, lines in expected.items():
        outputs = over_http[signature]
        columns = listed(outputs) if name in WITH_LISTS else [outputs.get("score"), outputs["answer"]]
        for column, printed in zip(filter(None, columns), zip(*lines, strict=True), strict=True):
            assert_same(column, printed)


@pytest.mark.parametrize("name", WITH_LISTS)
@pytest.mark.slow
def test_the_n_best_signature_has_a_row_for_each_input(served, name):
    expected, results, over_http = served[name]
    outputs, lines = results["n_best"], expected["serving_default"]
    assert outputs.keys() == over_http["serving_default"].keys()
    assert {len(values) for values in outputs.values()} == {int(lines[-1][0])}
    assert np.isfinite(outputs["n_best_score"]).all()
    for column, printed in zip(listed(outputs), zip(*lines, strict=True), strict=True):
        assert_same(column, printed)


@pytest.mark.slow
def test_text_comes_out_detokenised(served):
    assert served["punctuation"][1]["serving_default"]["answer"][0] == '"Oh," (it\'s) so!'


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_the_code_that_export_prints_runs(served, name):
    assert served[name][1]["usage"].startswith("tf.Tensor(")


@pytest.mark.parametrize("message", CASES["arrays"].wrong)
@pytest.mark.slow
def test_what_prediction_refuses_is_refused(served, message):
    assert message in served["arrays"][1][message]
