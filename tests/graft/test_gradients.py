from contextlib import nullcontext

import pytest

from expframe import UserError
from expframe.core.tensorflow import tf, v1
from tests.graft.support import Bench, freeze, random, recurrent, saved, weight


@pytest.mark.parametrize("options", [{}, {"back_prop": False}, {"batch": 2}], ids=str)
def test_gradients_through_a_loop_match_finite_differences(options):
    with saved():
        recurrent(**options)
    bench = Bench()
    bench.check_gradients(bench.graft(x=random(5, 3, 3)))
    assert bench.trainable.keys() == {"kernel", "readout"}


def test_gradients_through_chunks_without_a_loop_match_finite_differences():
    with saved():
        tf.tanh(v1.placeholder(tf.float32, [2, 3], "x") @ weight("w", 3, 2), name="y")
    bench = Bench()
    bench.check_gradients(bench.graft(x=random(5, 3)))


def test_gradients_through_two_grafts_of_one_loop_match_finite_differences():
    with saved():
        recurrent()
    bench = Bench()
    first = bench.graft(x=random(5, 3, 3), prefix="first/")
    with bench.graph.as_default():
        sequence = first.with_values(tf.stack([first.weights[:, :3], first.weights[:, 1:]], 1))
    bench.check_gradients(bench.graft(x=sequence, prefix="second/"))
    assert len(bench.trainable) == 4


@pytest.mark.parametrize("batch", [None, 2])
@pytest.mark.parametrize("path", ["model", "frozen.pb"])
def test_gradients_take_the_open_branch_and_the_shut_one_does_not_learn(path, batch):
    with saved():
        hidden = v1.placeholder(tf.float32, [batch, 3], "x") @ weight("w", 3, 3)
        extra = weight("extra", 3)
        branches = lambda: hidden * extra, lambda: tf.tanh(hidden)
        tf.identity(tf.cond(v1.placeholder(tf.bool, [], "training"), *branches), name="y")
    freeze("model", "frozen.pb")
    bench = Bench()
    output = bench.graft(path, x=random(5, 3), settings={"constants": {"training": False}})
    with pytest.raises(UserError, match="cond/Merge") if batch and path == "frozen.pb" else nullcontext():
        bench.check_gradients(output)
    assert bench.trainable.keys() == {"w"}
