"""Tables of any size and dtype, and the devices that hold them."""

import numpy as np
import pytest

from expframe import UserError
from expframe.graph.variables import Placement
from expframe.sources import base as source
from tests.support import WORDS, built, changed, checkpoint, rows, write_lines, write_vectors

TABLE = "source_embedding/table"
FROZEN = "model.source_embedding.freeze=true"


@pytest.mark.parametrize("vectors", ["vectors.txt", "null"])
def test_initial_weights_do_not_depend_on_the_partitions(project, monkeypatch, vectors):
    monkeypatch.setattr(source, "_VALUES_IN_A_BLOCK", 30)
    settings = [f"model.source_embedding.init.vectors={vectors}", "model.source_embedding.dim=6", "train.steps=0"]
    whole = project.embed(*settings, "model.source_embedding.partitions=1", "run_dir=whole")
    split = project.embed(*settings, "model.source_embedding.partitions=5", "run_dir=split")
    assert not changed(checkpoint(whole), checkpoint(split))


def test_the_graph_is_no_larger_for_a_larger_table(project):
    sizes = []
    for count in (200, 10_000):
        write_vectors("vectors.txt", project.vectors | {f"w{row}": np.ones(6) for row in range(count)})
        with built([*project.EMBEDDING, "data.fields.source.vocab.from_vectors=all"]) as (model, session, _):
            assert model.variables[TABLE].spec.shape[0] > count
            sizes.append(session.graph.as_graph_def().ByteSize())
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("freeze", ["false", "{until_step: 9}"])
def test_a_table_that_ever_trains_cannot_be_float16(project, freeze):
    with pytest.raises(UserError, match="float16 is too coarse to train"):
        project.embed(f"model.source_embedding.freeze={freeze}", "model.source_embedding.dtype=float16")


def test_a_value_that_overflows_float16_is_refused_by_its_word(project):
    write_vectors("vectors.txt", project.vectors | {"dog": [0, 0, -70_000, 0, 0, 0]})
    with pytest.raises(UserError, match=r"\(dog\) of source_embedding/table holds -70000"):
        project.embed(FROZEN, "model.source_embedding.dtype=float16")


def test_bare_rows_need_their_word_list(project):
    np.save("rows.npy", list(project.vectors.values()))
    write_lines("words.txt", WORDS)
    bare = "model.source_embedding.init.vectors=rows.npy"
    with pytest.raises(UserError, match="words would get each other's rows"):
        project.embed(bare)
    for words in ("model.source_embedding.init.word_list", "data.fields.source.vocab.path"):
        run = project.embed(bare, f"{words}=words.txt", "train.steps=0")
        np.testing.assert_array_equal(rows(run, WORDS), list(project.vectors.values()))


def test_partitions_are_spread_over_the_servers_and_the_rest_goes_to_the_emptiest():
    placement = Placement(["/a", "/b"])
    assert placement.devices(300, 3, is_table=True) == ["/a/device:CPU:0", "/b/device:CPU:0", "/a/device:CPU:0"]
    assert [placement.devices(60, 1, is_table=False)[0][:2] for _ in range(3)] == ["/b", "/b", "/a"]


def test_tables_go_to_the_host_once_the_gpu_has_no_room_for_them_and_their_optimizer_state():
    placement = Placement(gpu_bytes=1000)
    assert [placement.devices(size, 1, is_table=True)[0] for size in (100, 100, 50)] == ["", "/device:CPU:0", ""]
    assert placement.devices(5000, 1, is_table=False) == [""]
