import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.data.fields import FieldBatch
from expframe.demo import demo_path
from tests.support import WORDS, built, changed, checkpoint, rows, sentences, vocabulary, write_lines

THEIRS = np.arange(24, dtype=np.float32).reshape(8, 3)


@pytest.fixture
def foreign(project):
    """A checkpoint with a partitioned table, and a variable that is not trainable."""
    with tf.Graph().as_default(), v1.Session() as session:
        table = v1.get_variable("net/words", THEIRS.shape, partitioner=v1.fixed_size_partitioner(3))
        v1.get_variable("net/top/shift", initializer=np.float32([7, 8, 9]), trainable=False)
        session.run(v1.global_variables_initializer())
        session.run([part.assign(rows) for part, rows in zip(table, np.array_split(THEIRS, 3), strict=True)])
        v1.train.Saver().save(session, "theirs/model", global_step=5)
    write_lines("words.txt", reversed(WORDS))
    init = "{checkpoint: theirs, scope: net, rename: {table: words}, word_list: words.txt}"
    return f"model.source_embedding.init={init}", "model.source_embedding.init.vectors=null"


def test_scopes_and_renames_reach_any_variable_under_any_partitions(project, foreign):
    head = r"model.decoder.init={checkpoint: theirs/model-5.index, rename: {'off(.*)': 'net/top/shift'}}"
    run = project.embed(*foreign, head, "model.source_embedding.partitions=2", "train.steps=0")
    np.testing.assert_array_equal(rows(run, WORDS[::-1]), THEIRS)
    assert checkpoint(run)["decoder/offset"].tolist() == [7, 8, 9]
    shutil.rmtree("theirs")
    assert project.embed(*foreign, head, "train.steps=1").step == 1


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ("{checkpoint: theirs}", r"decoder/offset \(3\) has no source.*It has: net/top/shift \(3\), net/words"),
        ("{checkpoint: theirs, scope: nett}", "nothing in theirs lies in scope nett. It has: net"),
        ("{checkpoint: theirs, rename: {off: x}}", "does not match the full name of any variable: offset"),
        ("{checkpoint: theirs, rename: {offset: net/words}}", "decoder/offset is 3, and net/words in theirs is 8 x 3"),
        ("{checkpoint: theirs, allow_missing: true}", "has no source"),
        ("{checkpoint: theirs, rename: {offset: net/top/shift}, arrays: {offset: a.npy}}", "two sources"),
        ("{arrays: {offset: b.npy}}", "decoder/offset is 3, and b.npy is 4"),
        ("{arrays: {ofset: a.npy}}", "Did you mean offset"),
        ("{checkpoint: nowhere}", "model.decoder.init.checkpoint: nowhere does not exist"),
    ],
)
def test_a_source_that_does_not_fit_is_refused_with_both_sides(project, foreign, init, message):
    np.save("a.npy", np.ones(3))
    np.save("b.npy", np.ones(4))
    with pytest.raises(UserError, match=message):
        project.embed(*foreign, f"model.decoder.init={init}")
    assert not Path("outputs").exists()


def test_a_foreign_table_is_refused_ids_from_a_vocabulary_built_here(project, foreign):
    with pytest.raises(UserError, match="words would get each other's rows"):
        project.embed(*foreign, "model.source_embedding.init.word_list=null")


def test_rows_are_matched_by_word_between_vocabularies_and_allowed_variables_begin_anew(project, trained):
    write_lines("train.tgt", ["NEW HEN ANT HEN"] * 80)
    small = ["model.decoder.units=32", "model.decoder.tie_output=false", "train.steps=0", "metrics=null"]
    warm = [f"model.{name}.init.checkpoint={trained.path}" for name in ("target_embedding", "decoder")]
    with pytest.raises(UserError, match=r"decoder/output/kernel .* has no source"):
        project.train(*small, *warm, "train.monitor=loss")
    run = project.train(*small, *warm, "train.monitor=loss", "model.decoder.init.allow_missing=output/kernel")
    assert vocabulary(run, "target")[4:] == ["HEN", "ANT", "NEW"]
    for table in ("target_embedding/table", "decoder/output/bias"):
        ours, theirs = (rows(side, ["</s>", "HEN", "ANT"], table=table, field="target") for side in (run, trained))
        np.testing.assert_array_equal(ours, theirs)


def test_a_run_gives_its_rows_by_word_without_its_config(project, trained):
    shutil.copytree(trained.path, "copy", ignore=shutil.ignore_patterns("config.yaml"))
    write_lines("train.tgt", ["NEW HEN ANT HEN"] * 80)
    run = project.train("model.target_embedding.init.checkpoint=copy", "train.steps=0")
    ours, theirs = (rows(side, ["HEN"], table="target_embedding/table", field="target") for side in (run, trained))
    np.testing.assert_array_equal(ours, theirs)


def test_a_translations_encoder_goes_frozen_under_a_new_classifier(trained):
    shutil.copytree(trained.path, "translation")
    write_lines("labelled.txt", (f"{text.split()[0].upper()} {text}" for text in sentences(400, 0)))
    arguments = [
        "data.fields={source: {from_run: translation}, label: {kind: label, answer: true}}",
        "model.source_embedding={from_run: translation, freeze: true}",
        "model.rnn={from_run: {path: translation, name: encoder}, freeze: true}",
        "model.head={_target_: expframe.components.Classifier, inputs: {x: rnn.final, target: data.label}}",
        *["data.train.path=labelled.txt", "data.format=labelled", "optimizer.lr=0.1"],
    ]
    expframe.train([*arguments, "train.steps=20"])
    shutil.rmtree("translation")
    run = expframe.train([*arguments, "train.steps=60"])
    assert run.predict(["cat dog", "hen ant ant"]) == ["CAT", "HEN"]
    assert vocabulary(run, "source") == vocabulary(trained, "source")
    theirs = {name.replace("encoder/", "rnn/"): value for name, value in checkpoint(trained).items()}
    ours = {name: value for name, value in checkpoint(run).items() if name.startswith(("rnn/", "source_embedding/"))}
    assert len(ours) == 5
    assert not changed(ours, {name: theirs[name] for name in ours})


def test_a_part_that_the_other_run_lacks_is_named(project, trained):
    with pytest.raises(UserError, match=r"has no model\.encodr\. Did you mean encoder"):
        project.embed(f"model.encodr={{from_run: '{trained.path}'}}")


def test_our_embedding_and_rnn_reproduce_a_tensorflow_1_encoder(real_data):
    folder = real_data / "checkpoints" / "seq2seq_lstm_attention"
    ids, lengths = np.random.default_rng(0).integers(20, size=(4, 7), dtype=np.int32), np.int32([7, 3, 1, 5])
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(f"{folder}/trained_model.ckpt.meta").restore(session, f"{folder}/trained_model.ckpt")
        expected = session.run("rnn/transpose_1:0", {"inputs:0": ids, "source_sequence_length:0": lengths})
    np.savez("data.npz", ids=ids, n=lengths, y=np.zeros(4))
    source = f"checkpoint: '{folder}'"
    overrides = [
        "data.fields={ids: {kind: array, length: n}, n: {kind: number}, y: {kind: number, answer: true}}",
        "data.train.path=data.npz",
        "model.embedding={_target_: expframe.components.Embedding, inputs: {ids: data.ids}}",
        f"model.embedding.init={{{source}, rename: {{table: EmbedSequence/embeddings}}}}",
        "model.rnn={_target_: expframe.components.RNN, inputs: {x: embedding}, units: 50, layers: 2}",
        rf"model.rnn.init={{{source}, rename: {{'layer(.)/forward/(.*)': 'multi_rnn_cell/cell_\1/lstm_cell/\2'}}}}",
        "model.head={_target_: expframe.components.Regressor, inputs: {x: rnn.final, target: data.y}}",
    ]
    with built(overrides) as (model, session, _):
        ours = session.run(
            model.evaluation.outputs["rnn"]["output"].values, model.feed({"ids": FieldBatch(ids, lengths)})
        )
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(ours, expected, atol=1e-5, rtol=0)


def test_a_graft_is_taken_from_its_run_though_its_source_is_gone():
    shutil.copytree(demo_path("demo:graft/model_a"), "model_a")
    first = expframe.train(["+experiment=graft", "model.base.path=model_a", "train.steps=0", "run_dir=first"])
    shutil.rmtree("model_a")
    second = expframe.train(["+experiment=graft", "model.base={from_run: first, freeze: true}", "train.steps=0"])
    assert not changed(checkpoint(first), checkpoint(second))
