import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from expframe.config.decode import DecodeConfig
from tests.support import built


def test_dropout_zeroes_its_share_and_keeps_the_mean_in_training_only(project):
    overrides = [
        *(override for override in project.EMBEDDING if "vectors" not in override),
        "model.drop={_target_: expframe.components.Dropout, rate: 0.25, inputs: {x: source_embedding}}",
    ]
    with built(overrides) as (model, session, batch):
        paths = [model.build(path, DecodeConfig()).outputs for path in ("train", "evaluate", "predict")]
        fetches = [paths[0]["source_embedding"]["output"].values, *(path["drop"]["output"].values for path in paths)]
        given, trained, evaluated, predicted = session.run(fetches, model.feed(batch) | {model.step: 0})
    assert np.mean(trained == 0) == pytest.approx(0.25, abs=0.02)
    assert_allclose(trained[trained != 0], given[trained != 0] / 0.75, rtol=1e-6)
    assert_array_equal(evaluated, given)
    assert_array_equal(predicted, given)
