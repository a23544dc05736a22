import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.demo import demo_path
from expframe.sources.checkpoint_reader import CheckpointReader
from tests.graft.support import freeze, random, recurrent, saved, train, weight
from tests.support import at, changed, checkpoint

XY = "path: model, output_tensors: {y: y}"


def test_b_learns_ten_and_one_while_a_stays_as_it_was_even_after_it_is_deleted():
    shutil.copytree(demo_path("demo:graft/model_a"), "a")
    original = {f"base/{name}": CheckpointReader("a").read(name) for name in "wb"}
    assert np.allclose(list(original.values()), [2, -1], atol=1e-4)

    run = expframe.train(["+experiment=graft", "model.base.path=a"])
    weights = checkpoint(run)
    assert abs(weights["head/kernel"].item() - 10) < 0.01
    assert abs(weights["head/bias"].item() - 1) < 0.01
    assert not changed(original, {name: value for name, value in weights.items() if name.startswith("base/")})

    shutil.rmtree("a")
    longer = expframe.train([at(run), "train.steps=140"])
    assert longer.step == 140
    assert not changed(
        original, {name: value for name, value in checkpoint(longer).items() if name.startswith("base/")}
    )
    shutil.move(run.path, "moved")
    assert np.allclose(expframe.load("moved").predict([0.5, 1.0]), [1, 11], atol=0.02)


def test_freeze_chooses_what_is_fine_tuned_and_a_stop_changes_nothing():
    with saved():
        recurrent()
        v1.train.AdamOptimizer().minimize(v1.get_default_graph().get_tensor_by_name("y:0"))
    data, tuned = {"x": random(10, 3, 3)}, "model.base.freeze={except: kernel}"
    unbroken = checkpoint(train(data, XY, tuned, "train.steps=4", "run_dir=unbroken"))
    assert {name for name in unbroken if "readout" in name or "Adam" in name} == {"base/readout"}
    assert (unbroken["base/readout"] == CheckpointReader("model").read("readout")).all()
    assert (unbroken["base/kernel"] != CheckpointReader("model").read("kernel")).all()

    train(data, XY, tuned, "train.steps=2", "run_dir=stopped")
    shutil.rmtree("model")
    resumed = checkpoint(train(data, XY, tuned, "train.steps=4", "run_dir=stopped"))
    assert not {name for name in changed(unbroken, resumed) if name.startswith(("base", "head"))}
    assert v1.control_flow_v2_enabled()

    with pytest.raises(UserError, match="keeps the graph that its run stored"):
        expframe.train(["fork_from=stopped", "model.base.output_tensors={y: x}"])


def test_a_frozen_loop_refuses_gradients_and_lets_what_follows_it_learn():
    with saved():
        recurrent(batch=3)
    freeze("model", "frozen.pb")
    data, graft = {"x": random(10, 3, 3)}, "path: frozen.pb, output_tensors: {y: y}"
    with pytest.raises(UserError, match=r"base/kernel cannot learn.*only a \.meta or a SavedModel"):
        train(data, graft, "model.base.freeze=false")
    weights = checkpoint(train(data, graft, "model.base.freeze={only: kernel}"))
    assert (weights["base/readout"] != CheckpointReader("model").read("readout")).all()


def test_an_op_without_a_gradient_is_named():
    with saved():
        mixed = v1.placeholder(tf.float32, [None, 3], "x") @ weight("w", 3, 3)
        tf.raw_ops.AdjustHue(images=mixed[:, None], delta=0.1, name="y")
    with pytest.raises(UserError, match=r"AdjustHue.*Freeze the variables before it"):
        train({"x": random(10, 3)}, XY, "model.base.freeze=false")


def test_the_stored_graph_holds_no_weights():
    with saved():
        x = v1.placeholder(tf.float32, [None, 300], "x")
        tf.matmul(x @ tf.constant(random(300, 200), name="fixed"), weight("w", 200, 100), name="y")
    freeze("model", "frozen.pb")
    for path in ("model", "frozen.pb"):
        run = train({"x": random(10, 300)}, f"path: {path}, output_tensors: {{y: y}}")
        assert sum(file.stat().st_size for file in Path(run.path, "components/base").iterdir()) < 5000
        assert (checkpoint(run)["base/fixed"] == random(300, 200)).all()


@pytest.mark.parametrize("use_resource", [False, True])
def test_ids_are_checked_against_the_graphs_own_table_and_it_still_learns(use_resource):
    with saved():
        table = weight("table", 5, 2, use_resource=use_resource)
        # The second gather takes a column, so its index says nothing about rows.
        columns = tf.gather(weight("wide", 2, 9), [8, 7], axis=1)
        tf.matmul(tf.gather(table, v1.placeholder(tf.int64, [None, 3], "x") - 1), columns, name="y")
    run = train({"x": np.array([[1, 2, 5]] * 4)}, XY, "model.base.freeze=false")
    assert (checkpoint(run)["base/table"] != random(5, 2) / 2).any(1).tolist() == [True, True, False, False, True]
    for given, looked_up in ((0, -1), (6, 5)):
        with pytest.raises(UserError, match=rf"model\.base.*id {looked_up} is not in table, a table of 5 rows"):
            run.predict([[1, 2, given]])
