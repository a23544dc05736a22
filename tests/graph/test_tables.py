import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.graph import checkpoints as frozen_bundle
from expframe.sources import base as source
from tests.support import WORDS, built, changed, checkpoint, rows, write_lines, write_vectors

TABLE = "source_embedding/table"
FROZEN = "model.source_embedding.freeze=true"


def partitions(count):
    return f"model.source_embedding.partitions={count}"


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(frozen_bundle, "LARGE_BYTES", 1)


def shared_files(run):
    """The data files of checkpoints that are one file on disk with the frozen bundle."""
    folder = Path(getattr(run, "path", run)) / "checkpoints"
    return sorted(it for it in folder.glob("step-*.data-*") if it.samefile(folder / "frozen.data-00000-of-00001"))


@pytest.mark.parametrize("vectors", ["vectors.txt", "null"])
def test_first_values_do_not_depend_on_the_partitions(project, monkeypatch, vectors):
    monkeypatch.setattr(source, "_VALUES_IN_A_BLOCK", 30)
    settings = [f"model.source_embedding.init.vectors={vectors}", "model.source_embedding.dim=6", "train.steps=0"]
    whole, split = (project.embed(*settings, partitions(count), f"run_dir=in{count}") for count in (1, 5))
    assert not changed(checkpoint(whole), checkpoint(split))


def test_a_run_continues_under_another_number_of_partitions(project):
    settings = ["optimizer.clip_norm=null", "train.keep_last=9"]
    whole = project.embed(*settings, "train.steps=6", "run_dir=whole")
    for steps, count in ((2, 5), (4, 3), (6, 1)):
        moved = project.embed(*settings, f"train.steps={steps}", partitions(count))
    assert len(changed(checkpoint(moved, 0), checkpoint(moved))) > 4
    np.testing.assert_allclose(checkpoint(moved)[TABLE], checkpoint(whole)[TABLE], rtol=1e-6)
    np.testing.assert_allclose(checkpoint(moved)[f"{TABLE}/adam_v"], checkpoint(whole)[f"{TABLE}/adam_v"], rtol=1e-5)


def test_the_graph_is_no_larger_for_a_larger_table(project):
    sizes = []
    for count in (200, 10_000):
        write_vectors("vectors.txt", project.vectors | {f"w{row}": np.ones(6) for row in range(count)})
        with built([*project.EMBEDDING, "data.fields.source.vocab.from_vectors=all"]) as (model, session, _):
            assert model.variables[TABLE].spec.shape[0] > count
            sizes.append(session.graph.as_graph_def().ByteSize())
    assert sizes[0] == sizes[1]


def test_a_frozen_table_can_be_float16(project):
    for steps, count in ((1, 2), (2, 5), (3, 1)):
        run = project.embed(FROZEN, "model.source_embedding.dtype=float16", partitions(count), f"train.steps={steps}")
    assert rows(run, WORDS).dtype == np.float16
    np.testing.assert_array_equal(rows(run, WORDS), np.float16(list(project.vectors.values())))


@pytest.mark.parametrize("freeze", ["false", "{until_step: 9}"])
def test_a_table_that_ever_trains_cannot_be_float16(project, freeze):
    with pytest.raises(UserError, match="float16 is too coarse to train"):
        project.embed(f"model.source_embedding.freeze={freeze}", "model.source_embedding.dtype=float16")


def test_a_value_that_overflows_float16_is_refused_by_its_word(project):
    write_vectors("vectors.txt", project.vectors | {"dog": [0, 0, -70_000, 0, 0, 0]})
    with pytest.raises(UserError, match=r"\(dog\) of source_embedding/table holds -70000"):
        project.embed(FROZEN, "model.source_embedding.dtype=float16")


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


def test_bare_rows_need_their_word_list(project):
    np.save("rows.npy", list(project.vectors.values()))
    write_lines("words.txt", WORDS)
    bare = "model.source_embedding.init.vectors=rows.npy"
    with pytest.raises(UserError, match="words would get each other's rows"):
        project.embed(bare)
    for words in ("model.source_embedding.init.word_list", "data.fields.source.vocab.path"):
        run = project.embed(bare, f"{words}=words.txt", "train.steps=0")
        np.testing.assert_array_equal(rows(run, WORDS), list(project.vectors.values()))
