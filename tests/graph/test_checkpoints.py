"""Checkpoints under other partitions, and large frozen tables that they share."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config.overrides import assignment
from expframe.core import tf
from expframe.graph import checkpoints
from expframe.sources.checkpoint_reader import CheckpointReader
from tests.graph.support import train
from tests.support import WORDS, at, changed, checkpoint, rows

TABLE = "source_embedding/table"
FROZEN = "model.source_embedding.freeze=true"


def partitions(count):
    return f"model.source_embedding.partitions={count}"


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGE_BYTES", 1)


def shared_files(run):
    """The data files of checkpoints that are one file on disk with the frozen bundle."""
    folder = Path(getattr(run, "path", run)) / "checkpoints"
    return sorted(filter((folder / "frozen.data-00000-of-00001").samefile, folder.glob("step-*.data-*")))


def test_a_run_continues_under_another_number_of_partitions(project):
    settings = ["optimizer.clip_norm=null", "train.keep_last=9"]
    whole = project.embed(*settings, "train.steps=6", "run_dir=whole")
    for steps, count in ((2, 5), (4, 3), (6, 1)):
        moved = project.embed(*settings, f"train.steps={steps}", partitions(count))
    assert len(changed(checkpoint(moved, 0), checkpoint(moved))) > 4
    np.testing.assert_allclose(checkpoint(moved)[TABLE], checkpoint(whole)[TABLE], rtol=1e-6)
    np.testing.assert_allclose(checkpoint(moved)[f"{TABLE}/adam_v"], checkpoint(whole)[f"{TABLE}/adam_v"], rtol=1e-5)


def test_a_frozen_table_can_be_float16(project):
    for steps, count in ((1, 2), (2, 5), (3, 1)):
        run = project.embed(FROZEN, "model.source_embedding.dtype=float16", partitions(count), f"train.steps={steps}")
    assert rows(run, WORDS).dtype == np.float16
    np.testing.assert_array_equal(rows(run, WORDS), np.float16(list(project.vectors.values())))


def test_a_large_frozen_table_is_stored_once_and_outlives_pruning_and_restores(project, all_large):
    settings = [FROZEN, "train.checkpoint_every=1", "train.keep_last=2"]
    first = shared_files(project.embed(*settings, partitions(2)))[0].stat().st_ino
    run = project.embed(*settings, partitions(3), "train.steps=9")
    assert [file.name.partition(".")[0] for file in shared_files(run)] == ["step-5", "step-8", "step-9"]
    assert shared_files(run)[-1].stat().st_ino == first
    np.testing.assert_array_equal(rows(run, WORDS), list(project.vectors.values()))


def test_small_frozen_variables_count_together_and_a_run_that_did_not_share_them_continues(project, monkeypatch):
    settings = [FROZEN, "model.middle.freeze=true", "train.checkpoint_every=1", "train.keep_last=9"]
    before = checkpoint(train(*settings, "train.steps=1"))
    monkeypatch.setattr(checkpoints, "LARGE_BYTES", before[TABLE].nbytes + 1)
    run = train(*settings, "train.steps=3")
    assert [file.name.partition(".")[0] for file in shared_files(run)] == ["step-2", "step-3"]
    assert not changed(before, checkpoint(run)) & {TABLE, "middle/kernel", "middle/bias"}


def test_a_copied_run_shares_nothing_with_its_original(project, all_large):
    run = project.embed(FROZEN)
    shutil.copytree(run.path, "copy")
    shutil.rmtree(run.path)
    copy = expframe.train(["run_dir=copy", "train.steps=6", "train.checkpoint_every=1"])
    assert len(shared_files(copy)) == 2
    np.testing.assert_array_equal(rows(copy, WORDS), list(project.vectors.values()))


def test_without_hard_links_each_checkpoint_has_the_table(project, all_large, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    run = project.embed(FROZEN)
    for step in (0, 4):
        np.testing.assert_array_equal(rows(run, WORDS, step), list(project.vectors.values()))


def test_a_damaged_frozen_table_stops_the_run(project, all_large):
    shared = shared_files(project.embed(FROZEN))[0]
    with shared.open("r+b") as file:
        file.write(b"spoilt")
    with pytest.raises(UserError, match="no checkpoint in it can be read"):
        project.embed(FROZEN, "train.steps=5")


def test_a_run_under_a_path_with_wildcards_works_in_every_way(project, all_large, capsys):
    root = "a[1]*?\\b"
    run = project.embed(FROZEN, assignment("runs_root", root), "train.steps=1")
    run = expframe.train([at(run), "train.steps=2"])
    assert len(shared_files(run)) == 3
    assert expframe.load(run.path, ["checkpoint.average=2"]).evaluate()["loss"] > run.metrics["dev"]["loss"]
    fork = expframe.train([assignment("fork_from", str(run.path)), "train.steps=2"])
    warm = project.embed(assignment("model.decoder.init.checkpoint", str(run.path)), "train.steps=0")
    assert checkpoint(warm)["decoder/offset"].tolist() == checkpoint(fork)["decoder/offset"].tolist() != [0] * 6
    assert sorted(run.vectors("source_embedding").words) == WORDS
    assert main(["mode=report", assignment("input", root)]) == 0
    assert "damaged" not in capsys.readouterr().err


def test_a_foreign_checkpoint_may_have_wildcards_in_its_name():
    tf.raw_ops.SaveV2(prefix="model[1]", tensor_names=["w"], shape_and_slices=[""], tensors=[tf.constant(3)])
    assert CheckpointReader("model[1]").read("w") == 3
