"""`vocab.extend`: forks and warm starts that add the words of new data after those of an earlier run."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.components import Component, Features, Loss, Scope, Table, initializers
from expframe.core import tf
from tests.data.support import advice, start, write
from tests.support import changed, checkpoint, rows, vocabulary, write_experiment, write_lines, write_vectors

EXTEND = "data.fields.text.vocab.extend=true"
TABLE = "embedding/table"
OLD_WORDS = ["<pad>", "<unk>", "<s>", "</s>", "ant", "bee", "cat"]
OLD = [("ant ant bee", "a"), ("ant bee cat", "b")] * 4
# The vectors have `Yak` in another case, and lack `zebu`. No example has their `wren`.
NEW = [("ant yak yak xenops", "a"), ("yak xenops zebu", "b")] * 3 + [("ant vole", "a")]
VECTORS = {
    word: np.arange(3, dtype=np.float32) + row for row, word in enumerate(["ant", "bee", "wren", "Yak", "xenops"])
}


@dataclass(frozen=True)
class TiedOutput(Component):
    """A decoder's output layer without its loop, which would take seconds to build."""

    def build(self, scope: Scope, table: Table, target: Features) -> Loss:
        bias = scope.variable("output/bias", [table.rows], initializers.zeros, rows=target.vocabulary)
        ids = tf.boolean_mask(target.values, target.mask)
        logits = tf.matmul(table.lookup(ids), table.matrix(), transpose_b=True) + bias
        return Loss(tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(ids, logits)), tf.size(ids))


def component(name, **settings):
    return {"_target_": f"expframe.components.{name}", **settings}


def write_project():
    write("old", OLD), write("new", NEW), write("dev", [("bee ant", "a"), ("cat", "b")])
    write_vectors("vectors.txt", VECTORS)
    write_experiment(
        "words",
        data={
            "fields": {"text": {"vocab": {"min_count": 2}}, "label": {"kind": "label", "answer": True}},
            "train": {"path": "old"},
            "dev": {"path": "dev"},
        },
        model={
            "embedding": component("Embedding", inputs={"ids": "data.text"}, init={"vectors": "vectors.txt"}),
            "pool": component("Pool", inputs={"x": "embedding"}),
            "classifier": component("Classifier", inputs={"x": "pool", "target": "data.label"}),
        },
        train={"steps": 3, "batch_size": 4},
    )


@pytest.fixture(scope="module")
def trained_folder(module_folder):
    with module_folder() as folder:
        write_project()
        train("run_dir=parent", "model.embedding.partitions=2")
        return folder


@pytest.fixture(autouse=True)
def _parent(trained_folder, _private_folders):
    """Each test has its own copy of the project, with the run `parent`."""
    shutil.copytree(trained_folder, ".", dirs_exist_ok=True)


def train(*overrides):
    return expframe.train(["+experiment=words", *overrides])


def fork(*overrides, parent="parent"):
    return expframe.train([f"fork_from={parent}", "data.train.path=new", *overrides])


def planned_words(*overrides, field="text"):
    return start(*overrides).fields[field].vocabulary.tokens


def forked_words(*overrides):
    return planned_words("fork_from=parent", "data.train.path=new", EXTEND, *overrides)[len(OLD_WORDS) :]


def vectors_of(run, *words):
    return rows(run, words, table=TABLE, field="text").tolist()


def grown_from(parent, child):
    """The tensors that have gained rows. Every tensor must begin with the parent's bits, and new slot rows be zero."""
    before, after = checkpoint(parent), checkpoint(child)
    grown = {name for name in before if np.shape(before[name]) != np.shape(after[name])}
    kept = after | {name: after[name][: len(before[name])] for name in grown}
    assert changed(before, kept) <= {"expframe/state"}
    for name in grown:
        if name.endswith(("adam_m", "adam_v", "adagrad_squares")):
            assert before[name].any() and not after[name][len(before[name]) :].any()
    return grown


def test_a_fork_appends_new_words_with_their_vectors_and_keeps_old_rows_and_their_optimizer_state(capsys):
    run = fork(EXTEND, "model.embedding.partitions=3")
    assert vocabulary(run, "text") == [*OLD_WORDS, "yak", "xenops", "zebu"]
    assert grown_from("parent", run) == {TABLE, f"{TABLE}/adam_m", f"{TABLE}/adam_v"}
    assert vectors_of(run, "yak", "xenops") == [[3, 4, 5], [4, 5, 6]]
    assert np.all(vectors_of(run, "zebu"))
    shown = capsys.readouterr()
    assert "3 words added to the 7 of parent: yak, xenops, zebu" in shown.out
    assert "new rows from vectors.txt: 2 of 3 words found" in shown.out
    assert "no effect" not in shown.err
    first, added = json.loads((run.path / "run.json").read_text())["sources"]["embedding"]
    assert (first["coverage"]["found"], added["new_words"]) == (2, {"words": 3, "found": 2, "missed": ["zebu"]})


def test_a_fork_continues_exactly_without_parent_or_vectors_and_can_be_forked_again():
    command = ["fork_from=parent", "data.train.path=new", EXTEND]
    unbroken = train(*command, "train.steps=8", "run_dir=unbroken")
    train(*command, "train.steps=5")
    shutil.rmtree("parent")
    Path("vectors.txt").rename("moved.txt")
    run = train(*command, "train.steps=8")
    assert changed(checkpoint(unbroken), checkpoint(run)) <= {"expframe/state"}
    assert vectors_of(run, "yak") != [[3, 4, 5]]
    # The key is inherited. The same data adds nothing, so it needs no vectors.
    assert not grown_from(run, fork("optimizer.lr=0.5", parent=run.path))
    newer = f"data.train.path={write('newer', [('wren ant', 'a'), ('wren', 'b')])}"
    second = expframe.train([f"fork_from={run.path}", newer, "model.embedding.init.vectors=moved.txt"])
    assert vocabulary(second, "text") == [*vocabulary(run, "text"), "wren"]
    assert TABLE in grown_from(run, second) and vectors_of(second, "wren") == [[2, 3, 4]]


def test_without_the_key_a_fork_needs_no_vectors_and_says_what_is_unknown(capsys):
    Path("vectors.txt").unlink()
    assert vocabulary(fork(), "text") == OLD_WORDS
    shown = capsys.readouterr().out
    assert "82.6% of the training tokens are unknown to parent, which lacks 4 words: yak, xenops, zebu, vole" in shown
    assert f"{EXTEND} adds the 3 that vocab.min_count and max_size admit" in shown


def test_the_vocabularys_settings_choose_the_new_words():
    key = "data.fields.text.vocab"
    assert forked_words(f"{key}.min_count=1") == ["yak", "xenops", "zebu", "vole"]
    assert forked_words(f"{key}.max_size=2") == ["yak", "xenops"]
    assert forked_words(f"{key}.from_vectors=3") == ["yak", "xenops", "zebu", "wren"]
    with pytest.raises(UserError, match=rf"cannot change {key}\.min_count.*{EXTEND}"):
        start("fork_from=parent", f"{key}.min_count=1")


def test_vectors_that_are_gone_or_of_another_width_are_refused_with_a_way_on(capsys):
    write_vectors("wide.txt", {"yak": [1, 2, 3, 4], "ant": [1, 2, 3, 5]})
    Path("vectors.txt").unlink()
    command = ["mode=plan", "fork_from=parent", "data.train.path=new", EXTEND]
    for given, problem in ("vectors.txt", "does not exist"), ("wide.txt", "has vectors of 4 values"):
        assert main([*command, f"model.embedding.init.vectors={given}"]) == 2
        message = capsys.readouterr().err
        assert problem in message and "model.embedding.init.vectors=null" in message
    assert main([*command, "model.embedding.init.vectors=null"]) == 0
    assert "3 words added" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "grown"),
    [
        (["model.embedding.freeze=true", "model.embedding.dtype=float16"], {TABLE}),
        (
            ["model.embedding.lora={rank: 2, only: table}", "optimizer=adagrad"],
            {TABLE, f"{TABLE}/lora_a", f"{TABLE}/lora_a/adagrad_squares"},
        ),
    ],
    ids=["frozen", "lora"],
)
def test_a_frozen_table_grows_too_and_its_adapter_adds_nothing_to_new_rows(settings, grown):
    parent = train(*settings)
    run = fork(EXTEND, parent=parent.path)
    assert grown_from(parent, run) == grown
    assert vectors_of(run, "yak") == [[3, 4, 5]]
    assert not any(checkpoint(run)[name][len(OLD_WORDS) :].any() for name in grown - {TABLE})


def test_a_shared_vocabulary_gains_the_words_of_both_fields_in_a_tied_output_layer():
    for name, lines in {
        "a": ["ant bee", "bee"],
        "b": ["bee cat", "ant"],
        "c": ["yak", "ant"],
        "d": ["zebu"] * 2,
    }.items():
        write_lines(name, lines)
    write_experiment(
        "tied",
        data={
            "fields": {"source": {}, "target": {"answer": True, "vocab": {"same_as": "source"}}},
            "train": {"source": "a", "target": "b"},
            "dev": {"source": "b", "target": "a"},
        },
        model={
            "embedding": component("Embedding", inputs={"ids": "data.source"}, dim=4),
            "decoder": {"_target_": "tests.training.test_extend.TiedOutput", "inputs": {"table": "embedding.table"}},
        },
        train={"steps": 2},
    )
    parent = expframe.train(["+experiment=tied", "model.decoder.inputs.target=data.target"])
    command = [f"fork_from={parent.path}", "data.train.source=c", "data.train.target=d"]
    with pytest.raises(UserError, match="set `extend` on that field"):
        start(*command, "data.fields.target.vocab.extend=true")
    run = expframe.train([*command, "data.fields.source.vocab.extend=true"])
    assert vocabulary(run, "target") == vocabulary(run, "source") == [*vocabulary(parent, "source"), "zebu", "yak"]
    weights = {name for name in grown_from(parent, run) if "adam" not in name}
    assert weights == {TABLE, "decoder/output/bias"}


def test_new_tags_get_rows_in_a_crf_and_the_old_transitions_stay():
    write_lines("tagged", ["text\tlabel", "ant bee\tA B", "bee ant\tB A"])
    write_lines("new", ["text\tlabel", "yak bee\tY B", "yak ant\tY A"])
    crf = "model.classifier={_target_: expframe.components.CRF, rank: 2, inputs: {x: embedding, target: data.label}}"
    files = ["data.train.path=tagged", "data.dev.path=tagged"]
    parent = train(crf, *files, "model.pool=null", "data.fields.label.kind=tags")
    run = fork(EXTEND, parent=parent.path)
    assert vocabulary(run, "label") == ["A", "B", "Y"]
    weights = {name.removeprefix("classifier/") for name in grown_from(parent, run) if "adam" not in name}
    assert weights == {TABLE, "kernel", "bias", "start", "end", "leaving", "entering"}


@pytest.mark.parametrize(
    "source",
    [
        ["model.embedding.init.checkpoint=parent", "model.classifier.init.checkpoint=parent"],
        [
            "data.fields.text.from_run=parent",
            "model.embedding={from_run: parent, init: {vectors: vectors.txt}}",
            "model.classifier={from_run: parent}",
        ],
    ],
    ids=["checkpoint", "from_run"],
)
def test_a_warm_start_appends_words_and_classes_and_takes_only_new_rows_from_the_vectors(source, capsys):
    write("new", [(text, "A0" if label == "b" else label) for text, label in NEW])
    command = [*source, "data.train.path=new", "train.steps=0"]
    with pytest.raises(UserError, match="two sources") as refusal:
        train(*command)
    run = train(*command, *advice(refusal.value), "data.fields.label.vocab.extend=true")
    assert vocabulary(run, "text") == [*OLD_WORDS, "yak", "xenops", "zebu"]
    assert vocabulary(run, "label") == ["a", "b", "A0"]
    for name, kept in (TABLE, 7), ("classifier/kernel", 2), ("classifier/bias", 2):
        assert checkpoint(run)[name][:kept].tobytes() == checkpoint("parent")[name].tobytes()
    assert vectors_of(run, "yak", "xenops") == [[3, 4, 5], [4, 5, 6]]
    shown = capsys.readouterr().out
    assert "1 class added to the 2 of parent: A0" in shown and "2 of 3 words found" in shown


def test_a_field_from_a_run_or_a_word_list_is_extended_and_two_candidates_are_refused():
    command = ["+experiment=words", "data.train.path=new"]
    taken = [*command, "data.fields.text.from_run=parent"]
    assert EXTEND in start(*taken).field_notes["text"]
    assert planned_words(*taken, EXTEND, "data.fields.text.vocab.from_vectors=3")[7:] == [
        "yak",
        "xenops",
        "zebu",
        "wren",
    ]
    write_lines("list", ["UNK", "zebu"])
    listed = ["data.fields.text.vocab.path=list", "data.fields.text.vocab.specials.unk=UNK"]
    assert planned_words(*command, *listed, EXTEND) == ["UNK", "zebu", "<pad>", "<s>", "</s>", "yak", "xenops", "ant"]
    train("data.train.path=new", "train.steps=0", "run_dir=other")
    second = "model.second={from_run: {path: other, name: embedding}}"
    with pytest.raises(UserError, match="several vocabularies: text of parent, text of other"):
        start(*command, EXTEND, "model.embedding.init.checkpoint=parent", second)


def test_with_nothing_to_extend_a_typed_key_is_refused_and_that_of_a_file_is_pointed_out(capsys):
    with pytest.raises(UserError, match=r"no earlier vocabulary to extend\. Name a run in fork_from"):
        start("+experiment=words", EXTEND)
    file = Path("conf/experiment/words.yaml")
    file.write_text(file.read_text().replace("min_count: 2", "extend: true"))
    assert planned_words("+experiment=words") == OLD_WORDS
    assert "so this run builds its own" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("data.fields.text.tokenizer=sentencepiece", "spells new words with the subwords"),
        ("data.fields.text.tokenizer={pretrained: model}", "spells new words with the subwords"),
        ("model.embedding={_target_: expframe.components.Graft, path: x, inputs: {ids: data.text}}", "is a graft"),
    ],
)
def test_subwords_and_grafts_cannot_gain_words(setting, reason):
    with pytest.raises(UserError, match=reason):
        start("+experiment=words", setting, EXTEND)


def test_a_run_from_before_the_key_continues_and_one_that_is_given_the_key_is_offered_a_fork():
    config, manifest = Path("parent/config.yaml"), Path("parent/run.json")
    config.write_text("".join(line for line in config.read_text().splitlines(True) if "extend:" not in line))
    manifest.write_text("".join(line for line in manifest.read_text().splitlines(True) if "vocab.extend" not in line))
    assert not start("run_dir=parent").first_run
    with pytest.raises(UserError, match=f"in a new run:\n.*{EXTEND} .fork_from="):
        start("run_dir=parent", "data.train.path=new", EXTEND)
