from contextlib import nullcontext

import pytest

from expframe import UserError
from expframe.core.tensorflow import tf, v1
from tests.graft.support import GraftScope, freeze, random, recurrent, saved, weight


@pytest.mark.parametrize("options", [{}, {"back_prop": False}, {"batch": 2}], ids=str)
def test_gradients_through_a_loop_match_finite_differences(options):
    with saved():
        recurrent(**options)
    scope = GraftScope()
    scope.check_gradients(scope.graft(x=random(5, 3, 3)))
    assert scope.trainable.keys() == {"kernel", "readout"}


def test_gradients_through_chunks_without_a_loop_match_finite_differences():
    with saved():
        tf.tanh(v1.placeholder(tf.float32, [2, 3], "x") @ weight("w", 3, 2), name="y")
    scope = GraftScope()
    scope.check_gradients(scope.graft(x=random(5, 3)))


def test_gradients_through_two_grafts_of_one_loop_match_finite_differences():
    with saved():
        recurrent()
    scope = GraftScope()
    first = scope.graft(x=random(5, 3, 3), prefix="first/")
    with scope.graph.as_default():
        sequence = first.with_values(tf.stack([first.values[:, :3], first.values[:, 1:]], 1))
    scope.check_gradients(scope.graft(x=sequence, prefix="second/"))
    assert len(scope.trainable) == 4


@pytest.mark.parametrize("batch", [None, 2])
@pytest.mark.parametrize("path", ["model", "frozen.pb"])
def test_gradients_follow_the_live_branch_and_the_dead_one_does_not_learn(path, batch):
    with saved():
        hidden = v1.placeholder(tf.float32, [batch, 3], "x") @ weight("w", 3, 3)
        extra = weight("extra", 3)
        branches = lambda: hidden * extra, lambda: tf.tanh(hidden)
        tf.identity(tf.cond(v1.placeholder(tf.bool, [], "training"), *branches), name="y")
    freeze("model", "frozen.pb")
    scope = GraftScope()
    output = scope.graft(path, x=random(5, 3), settings={"constants": {"training": False}})
    with pytest.raises(UserError, match="cond/Merge") if batch and path == "frozen.pb" else nullcontext():
        scope.check_gradients(output)
    assert scope.trainable.keys() == {"w"}
