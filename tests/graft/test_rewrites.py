import numpy as np
import pytest

from expframe.core.tensorflow import tf, v1
from tests.graft.support import GraftScope, grafted, random, saved, weight

X = random(5, 3)
HIDDEN = X @ (0.5 * random(3, 3))


def hidden():
    return v1.placeholder(tf.float32, [None, 3], "x") @ weight("w", 3, 3)


def uniform(x):
    return tf.random.uniform(tf.shape(x))


DROPOUTS = {
    "until 1.13": lambda x, keep: x / keep * tf.floor(keep + uniform(x)),
    "1.14": lambda x, keep: x * (1 / (1 - (rate := 1 - keep))) * tf.cast(uniform(x) >= rate, tf.float32),
    "2": lambda x, keep: tf.nn.dropout(x, 1 - keep),
}


@pytest.mark.parametrize("version", DROPOUTS)
def test_dropout_is_off_whether_its_rate_is_built_in_or_fed_and_also_in_a_loop(version):
    with saved():
        values = DROPOUTS[version](DROPOUTS[version](hidden(), 0.6), v1.placeholder(tf.float32, [], "keep"))
        step = lambda i, x: (i + 1, DROPOUTS[version](x, 0.7))  # noqa: E731
        tf.identity(v1.while_loop(lambda i, _: i < 2, step, [0, values])[1], name="y")
    assert np.allclose(grafted(x=X), HIDDEN, atol=1e-6)
    assert np.allclose(grafted(x=X, settings={"constants": {"keep:0": 1.0}}), HIDDEN, atol=1e-6)
    with pytest.raises(ValueError, match="dropout is always off"):
        grafted(x=X, settings={"constants": {"keep:0": 0.5}})


def test_other_randomness_is_reported_with_the_setting_that_fixes_it():
    with saved():
        values = hidden()
        tf.multiply(values * 3, tf.cast(uniform(values) >= 0.5, tf.float32), name="y")
    with pytest.raises(ValueError, match=r'constants: \{"random_uniform/RandomUniform:0"'):
        grafted(x=X)
    assert np.allclose(grafted(x=X, settings={"constants": {"random_uniform/RandomUniform:0": 0.9}}), 3 * HIDDEN)
    assert 0 < np.count_nonzero(grafted(x=np.tile(X, (9, 1)), settings={"allow_ops": ["RandomUniform"]})) < 9 * X.size


def test_a_switch_that_defaults_to_training_must_be_set_and_then_disables_noise():
    with saved():
        values, training = hidden(), v1.placeholder_with_default(True, [], "training")
        tf.identity(tf.cond(training, lambda: values + tf.random.normal([3]), lambda: values), name="y")
    with pytest.raises(ValueError, match=r'constants: \{"training:0": false\}'):
        grafted(x=X)
    assert np.allclose(grafted(x=X, settings={"constants": {"training:0": False}}), HIDDEN)


@pytest.mark.parametrize("use_resource", [False, True])
def test_moving_statistics_on_the_way_to_the_output_do_not_move(use_resource):
    with saved():
        values, mean = hidden(), weight("mean", 3, trainable=False, use_resource=use_resource)
        with tf.control_dependencies([mean.assign_sub(0.1 * (mean - tf.reduce_mean(values, 0)))]):
            tf.subtract(values, mean, name="y")
    scope = GraftScope()
    output = scope.graft(x=X).values
    with scope.session() as session:
        assert np.allclose(session.run(output, scope.feed), HIDDEN - 0.5 * random(3), atol=1e-6)
        assert (session.run(scope.variables["mean"]) == 0.5 * random(3)).all()
    assert scope.trainable.keys() == {"w"}


def test_normalising_by_each_batch_draws_a_warning(capsys):
    with saved():
        images = v1.placeholder(tf.float32, [None, 2, 2, 3], "x")
        v1.nn.fused_batch_norm(images, weight("scale", 3), weight("offset", 3), name="y")
    GraftScope().graft(x=random(5, 2, 2, 3))
    assert "y normalises by the statistics of each batch" in capsys.readouterr().err


def test_constants_reach_into_loops_and_fill_a_state_for_each_example():
    with saved():
        start = hidden() + v1.placeholder(tf.float32, [None, 3], "state")
        step = lambda i, x: (i + 1, x * tf.constant(5.0, name="factor"))  # noqa: E731
        tf.identity(v1.while_loop(lambda i, _: i < 2, step, [0, start])[1], name="y")
    constants = {"while/factor:0": 2, "state:0": 1}
    assert np.allclose(grafted(x=X, settings={"constants": constants}), 4 * (HIDDEN + 1), atol=1e-5)
