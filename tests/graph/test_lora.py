"""`lora`: what learns, what it computes, and what later uses of the run make of the adapters."""

from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config.decode import DecodeConfig
from expframe.core import tf
from expframe.graph import fill_all
from expframe.runs.job import resolve
from tests.graft import support as grafts
from tests.graph.support import MODEL, own_class, train, weights
from tests.support import Project, at, built, changed, checkpoint, copy_project, export, vocabulary

LORA = (
    "model.middle.lora={rank: 2, alpha: 6, dropout: 0.25}",
    "model.source_embedding.lora={rank: 3, only: table}",
    "model.source_embedding.partitions=2",
)
KERNEL, TABLE = "middle/kernel", "source_embedding/table"


def factors(*matrices):
    return {f"{matrix}/lora_{factor}" for matrix in matrices for factor in "ab"}


def merged(stored, name):
    a, b, scale = (stored[f"{name}/lora_{part}"] for part in ("a", "b", "scale"))
    return stored[name] + scale * a @ b


@pytest.fixture(scope="module")
def original(module_folder):
    with module_folder() as folder:
        Project(folder)
        train(*LORA, "run_dir=run", "train.checkpoint_every=2", "train.keep_last=9")
        return folder


@pytest.fixture
def run(original):
    copy_project(original)
    return expframe.load("run")


def test_only_the_adapters_learn_and_they_begin_as_pefts_do(run):
    first, last = weights(run, 0), weights(run)
    assert changed(first, last) == factors(KERNEL, TABLE) | {"decoder/offset"}
    assert first[f"{KERNEL}/lora_scale"] == 3
    assert 0.2 < np.abs(first[f"{KERNEL}/lora_a"]).max() <= 6**-0.5
    assert not first[f"{KERNEL}/lora_b"].any()
    assert not first[f"{TABLE}/lora_a"].any()
    assert f"{KERNEL}/adam_m" not in checkpoint(run)


def test_the_base_is_stored_once(project):
    folder = train(*LORA, "train.steps=1").path / "checkpoints"
    assert (folder / "frozen.data-00000-of-00001").stat().st_nlink == 3
    assert {KERNEL, TABLE, "middle/bias"} <= dict(tf.train.list_variables(str(folder / "frozen"))).keys()


def test_a_stop_changes_nothing(run):
    train(*LORA, "run_dir=stopped", "train.steps=1")
    Path("vectors.txt").unlink()
    resumed = train(*LORA, "run_dir=stopped")
    assert changed(checkpoint(run), checkpoint(resumed)) <= {"expframe/state"}


def test_a_loaded_run_is_merged(run):
    assert run.evaluate()["loss"] == pytest.approx(run.metrics["dev"]["loss"], rel=1e-6)
    averaged = {name: (value + weights(run, 2)[name]) / 2 for name, value in weights(run).items()}
    for loaded, stored in (run, weights(run)), (expframe.load("run", ["checkpoint.average=2"]), averaged):
        vectors = loaded.vectors("source_embedding")
        rows = [vocabulary(run, "source").index(word) for word in vectors.words]
        np.testing.assert_allclose(vectors.matrix, merged(stored, TABLE)[rows], atol=1e-6)


def test_another_run_takes_merged_weights_and_begins_its_own_adapters(run):
    new = train(
        "model.middle={from_run: run}",
        "model.source_embedding.init.vectors=null",
        "model.source_embedding.init.checkpoint=run",
        "model.source_embedding.lora={rank: 1, only: table}",
        "train.steps=0",
    )
    taken = weights(new)
    for name in KERNEL, TABLE:
        np.testing.assert_allclose(taken[name], merged(weights(run), name), atol=1e-6)
    assert not taken[f"{TABLE}/lora_a"].any()
    assert not factors(KERNEL) & taken.keys()


@pytest.mark.parametrize("change", ["lora=null", "lora.rank=3", "lora.alpha=1", "lora.only=kernel"])
def test_neither_a_fork_nor_a_restore_may_misread_the_adapters(run, change):
    for start in "fork_from=run", "run_dir=run":
        with pytest.raises(UserError, match=r"(?s)middle\.lora.*model\.middle\.init\.checkpoint=") as refusal:
            expframe.train([start, f"model.middle.{change}"])
        assert "fork_from" not in str(refusal.value)


def test_a_fork_may_add_adapters_and_change_their_dropout(project):
    parent = train(LORA[0], "run_dir=parent", "train.steps=1")
    fork = expframe.train(["fork_from=parent", LORA[1], "model.middle.lora.dropout=0", "train.steps=3"])
    before, after = weights(fork, 1), weights(fork, 3)
    assert not changed(weights(parent), {name: before[name] for name in weights(parent)})
    assert changed(before, after) == factors(KERNEL, TABLE) | {"decoder/offset"}


def test_a_plan_an_inspection_and_a_report_show_it(run, capsys):
    for mode in ("mode=plan", at(run)), ("mode=inspect", "input=run"), ("mode=report", "input=run", "output=a.html"):
        assert main(list(mode)) == 0
    shown = capsys.readouterr()
    assert "LoRA of rank 2 on 1 matrix: 24 parameters learn" in shown.out + shown.err
    assert "{rank: 2, alpha: 6.0, dropout: 0.25}" in shown.out
    assert ">pretrained, LoRA<" in Path("a.html").read_text("utf-8")


def test_training_drops_the_input_of_the_update_alone(project):
    with built([*MODEL, "model.middle.lora={rank: 6, alpha: 3, dropout: 0.5}"]) as (model, session, batch):
        fill_all(session, ((model.variables[name], iter([np.eye(6)])) for name in factors(KERNEL)))
        paths = model.evaluation.outputs, model.build("train", DecodeConfig()).outputs
        fetches = [paths[0]["source_embedding"]["output"].values, *(path["middle"]["output"].values for path in paths)]
        x, evaluated, trained = session.run(fetches, model.feed(batch) | {model.step: 0})
        base = x @ model.variables[KERNEL].read(session)
    np.testing.assert_allclose(evaluated, base + 0.5 * x, atol=1e-5)
    mask = ((trained - base) / (0.5 * x))[:, 0]
    np.testing.assert_allclose(mask, 2 * (mask > 1), atol=1e-3)
    assert len(np.unique(mask > 1, axis=0)) > 1  # Each example has its own.


def test_a_users_class_with_a_loop_is_adapted_and_its_adapters_can_thaw(project):
    settings = ["model.middle.lora={dropout: 0.1}", "model.middle.freeze={only: mix, until_step: 2}"]
    run = train(own_class("Mixer"), *settings, "train.checkpoint_every=2", "train.keep_last=9")
    first, thawed, last = (weights(run, step) for step in (0, 2, 4))
    assert first["middle/mix/lora_a"].shape == (6, 8)
    assert changed(first, thawed) == {TABLE, "decoder/offset"}
    assert changed(thawed, last) == {TABLE, "decoder/offset"} | factors("middle/mix")


@pytest.mark.slow
def test_recurrent_components_are_adapted_and_exported(project):
    run = project.train("model.encoder.lora={dropout: 0.1}", "model.decoder.lora={}", "optimizer.lr=0.05")
    learned = {name for name in changed(weights(run, 0), weights(run)) if "embedding" not in name}
    assert learned == {name for name in weights(run) if name.endswith(("lora_a", "lora_b"))} > set()
    assert run.evaluate()["loss"] == pytest.approx(run.metrics["dev"]["loss"], rel=1e-6)
    assert export(run)({"source": ["ant bee"]})["answer"] == run.predict(["ant bee"])


def test_a_graft_that_reads_handles_in_a_loop_is_adapted_and_exported_without_adapters():
    model = tf.Module()
    model.kernel = tf.Variable(grafts.random(3, 3), name="kernel")

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")], autograph=False)
    def serve(x):
        return {"y": tf.while_loop(lambda n, _: n < 2, lambda n, h: (n + 1, tf.tanh(h @ model.kernel)), (0, x))[1]}

    tf.saved_model.save(model, "model", signatures=serve)
    x = grafts.random(8, 3)
    run = grafts.train({"x": x}, "path: model", "model.base.freeze=false", "model.base.lora={}", "optimizer.lr=0.05")
    assert changed(weights(run, 0), weights(run)) == factors("base/kernel") | {"head/kernel", "head/bias"}
    assert run.evaluate()["loss"] == pytest.approx(run.metrics["dev"]["loss"], rel=1e-6)
    np.testing.assert_allclose(np.ravel(export(run)({"x": x})["answer"]), run.predict(list(x)), atol=1e-6)
    exported = dict(tf.train.list_variables(f"{run.path}.saved_model/variables/variables"))
    assert exported.keys() == {"base/kernel", "head/kernel", "head/bias"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.middle.lora.only=bias"], "bias does not match the full name of any matrix. They are: kernel"),
        (["model.decoder.lora={}"], "no trainable matrix to adapt. Set model.decoder.lora=null"),
        (["model.source_embedding.lora={}"], "Add model.source_embedding.lora.only=table"),
        ([LORA[1], "model.source_embedding.dtype=float16"], "LoRA adapts only float32"),
        ([LORA[0], "model.middle.freeze={except: bias}"], "only adapters learn, and bias matches none"),
        (["model.middle.lora.only='('"], "is not a regular expression"),
    ],
)
def test_a_mistake_is_refused(project, overrides, message):
    with pytest.raises(UserError, match=message):
        train(*overrides)
    assert not Path("outputs").exists()


def test_a_matrix_that_is_read_through_its_handle_is_refused(project):
    with pytest.raises(UserError, match=r"reads mix through the variable's handle.*lora\.only"):
        train(own_class("Mixer"), "model.middle.handle=true", "model.middle.lora={}")


def test_both_keys_yield_to_a_class_that_has_them(project):
    run = train(own_class("Homemade"), "model.middle.same_as=decoder", "model.middle.lora=3", "run_dir=run")
    assert weights(run)["middle/w/lora_a"].shape == (6, 3)
    taken = train("model.middle={from_run: run}", "train.steps=0")
    assert changed(weights(run), weights(taken)) == {TABLE, "decoder/offset"}
    middle = resolve(["run_dir=run", "model.middle.same_as=other"]).config.model["middle"]
    assert (middle.lora, middle.same_as, middle.arguments) == (None, None, {"lora": 3, "same_as": "other"})
    middle = resolve(["run_dir=run", own_class("Mixer")]).config.model["middle"]
    assert (middle.lora, middle.same_as) == (None, None)
