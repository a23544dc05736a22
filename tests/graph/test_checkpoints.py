"""Checkpoints under other partitions, and large frozen tables that they share."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.graph import checkpoints
from tests.support import WORDS, changed, checkpoint, rows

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


def test_a_copied_run_shares_nothing_with_its_original(project, all_large):
    run = project.embed(FROZEN)
    shutil.copytree(run.path, "copy")
    shutil.rmtree(run.path)
    copy = expframe.train(["run_dir=copy", "train.steps=6", "train.checkpoint_every=1"])
    assert len(shared_files(copy)) == 2
    np.testing.assert_array_equal(rows(copy, WORDS), list(project.vectors.values()))


def test_without_hard_links_each_checkpoint_has_the_table(project, all_large, monkeypatch):
    def refuse(*_):
        raise PermissionError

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
