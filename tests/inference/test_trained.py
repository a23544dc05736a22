"""Which weights the key `checkpoint` loads, alone or averaged."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.components import Component, initializers
from expframe.graph.checkpoints import Restorer
from expframe.inference import trained as trained_module
from expframe.inference.trained import TrainedModel
from expframe.runs.folder import RunFolder
from expframe.runs.job import resolve
from tests.support import WORDS, Project, at, changed, checkpoint, rows

COUNTED = ("model.counter.best_at=3", "train.eval_every=1", "train.checkpoint_every=1", "train.steps=7")


@dataclass(frozen=True)
class Clock(Component):
    """Variables that arithmetic would spoil."""

    def build(self, scope, x):
        ticks = scope.variable("ticks", [], initializers.zeros, dtype="int32", trainable=False)
        scope.assign("ticks", ticks + 1)
        scope.variable("mask", [2], lambda random, shape: np.array([-0.0, -np.inf]), trainable=False)
        return x


@pytest.fixture(scope="module")
def counted(module_folder):
    """Its table reads step + 1, and its dev loss is the distance from 3. It keeps steps 2 (best), 5, 6 and 7."""
    with module_folder() as folder:
        return Project(folder).count(*COUNTED)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("best", {"step": 2, "loss": 0}),
        ("last", {"step": 7, "loss": 5}),
        ("5", {"step": 5, "loss": 3}),
        ("{average: 1}", {"step": 7, "loss": 5}),
        ("{average: 3}", {"step": 7, "averaged_steps": [5, 6, 7], "loss": 4}),
    ],
)
def test_evaluation_takes_the_chosen_weights(counted, choice, expected):
    assert main(["mode=evaluate", at(counted), f"checkpoint={choice}", "output=metrics.json"]) == 0
    assert json.loads(Path("metrics.json").read_text()) == {"split": "dev", **expected}


@pytest.mark.parametrize("choice", ["checkpoint=3", "checkpoint.average=5"])
def test_a_choice_that_cannot_be_met_lists_the_steps(counted, choice):
    with pytest.raises(UserError, match=r"It has steps: 2 \(best\), 5, 6, 7\."):
        expframe.load(counted.path, [choice]).evaluate()


def test_training_refuses_the_key(project):
    with pytest.raises(UserError, match="no effect in mode=train"):
        project.count("checkpoint=last")


def test_an_average_is_the_mean_of_what_learned_and_leaves_all_else_bit_for_bit(project):
    fixed = "{_target_: expframe.components.Embedding, vocabulary: source, dim: 3, dtype: float16, freeze: true}"
    run = project.embed(
        f"model.fixed={fixed}",
        f"model.clock={{_target_: {__name__}.Clock, inputs: {{x: data.source}}}}",
        "model.source_embedding.partitions=3",
        "train.checkpoint_every=1",
        "optimizer.lr=0.1",
    )
    config = resolve(
        ["mode=evaluate", at(run), "checkpoint.average=3", "model.source_embedding.partitions=2"]
    ).raw_config
    with TrainedModel(config, RunFolder(run.path)) as trained:
        found = {name: variable.read(trained.session) for name, variable in trained.model.variables.items()}
    last = {name: value for name, value in checkpoint(run, 4).items() if name in found}
    assert last["clock/ticks"] == 4
    assert changed(found, last) == {"source_embedding/table", "decoder/offset"}
    for name in changed(found, last):
        np.testing.assert_allclose(
            found[name], np.mean([checkpoint(run, step)[name] for step in (2, 3, 4)], 0), atol=1e-6
        )

    assert main(["mode=export", at(run), "component=source_embedding", "output=t.bin", "checkpoint.average=3"]) == 0
    vectors = expframe.vectors.load("t.bin")
    np.testing.assert_allclose(
        vectors.matrix, np.mean([rows(run, vectors.words, step) for step in (2, 3, 4)], 0), atol=1e-6
    )
    np.testing.assert_array_equal(vectors.matrix, found["source_embedding/table"][-len(WORDS) :])
    frozen = expframe.load(run.path, ["checkpoint.average=3"]).vectors("fixed")
    np.testing.assert_array_equal(frozen.matrix, rows(run, frozen.words, 4, table="fixed/table"))
    assert frozen.matrix.dtype == np.float32
    vectors = expframe.load(run.path, ["checkpoint=2"]).vectors("source_embedding")
    np.testing.assert_array_equal(vectors.matrix, rows(run, vectors.words, 2))


def before_first_call(monkeypatch, owner, name, action):
    original = getattr(owner, name)

    def intercepted(*arguments):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, intercepted)


@pytest.mark.parametrize(("choice", "loss"), [("best", 993), ("last", 993), ("{average: 2}", 993.5)])
def test_the_choice_is_made_again_when_a_trainer_prunes_it(project, monkeypatch, choice, loss):
    often = ("train.eval_every=1", "train.checkpoint_every=1", "train.keep_last=2")
    run = project.count(*often, "train.steps=2")
    before_first_call(monkeypatch, Restorer, "restore", lambda: project.count(*often, "train.steps=6"))
    assert run.evaluate([f"checkpoint={choice}"]) == {"loss": loss}


def test_the_choice_of_a_table_is_made_again_too(project, monkeypatch):
    run = project.embed("train.keep_last=1", "train.steps=1")
    before_first_call(monkeypatch, trained_module, "CheckpointReader", lambda: project.embed("train.keep_last=1"))
    vectors = expframe.load(run.path, ["checkpoint=last"]).vectors("source_embedding")
    assert sorted(vectors.words) == WORDS
    np.testing.assert_array_equal(vectors.matrix, rows(run, vectors.words, 4))


def test_damage_is_reported_and_no_other_checkpoint_stands_in(counted):
    shutil.copytree(counted.path, "copy")
    next(Path("copy/checkpoints").glob("step-5.data*")).write_bytes(b"cut")
    with pytest.raises(UserError, match="step-5 is damaged"):
        expframe.load("copy", ["checkpoint.average=3"]).evaluate()


@pytest.mark.parametrize("file", ["tuned.vec", "tuned.bin"])
def test_gensim_reads_the_fine_tuned_table(trained, file):
    assert main(["mode=export", at(trained), "component=source_embedding", f"output={file}"]) == 0
    read = KeyedVectors.load_word2vec_format(file, binary=file.endswith(".bin"))
    assert sorted(read.index_to_key) == WORDS
    np.testing.assert_array_equal(read[WORDS], rows(trained, WORDS))


def test_a_loaded_run_offers_its_tables(trained):
    vectors = trained.vectors("source_embedding")
    np.testing.assert_array_equal(vectors.matrix, rows(trained, vectors.words))
    with pytest.raises(UserError, match="Did you mean source_embedding"):
        trained.vectors("src_embedding")
