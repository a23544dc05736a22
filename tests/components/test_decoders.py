import numpy as np
import pytest

from expframe.components import Loss, Prediction
from expframe.config.decode import DecodeConfig
from expframe.core.tensorflow import tf
from expframe.data.fields import FieldBatch
from expframe.graph.variables import fill_all
from tests.support import built


@pytest.mark.parametrize(
    ("settings", "end_bias"),
    [
        ("input_feeding=true layers=2 tie_output=true units=7", 0.5),
        ("input_feeding=false layers=2 tie_output=false cell=gru", 0.5),
        ("_target_=expframe.components.TransformerDecoder layers=2 heads=3 inner_units=5", 0.5),
        ("_target_=expframe.components.TransformerDecoder layers=2 heads=3 inner_units=5 relative_distance=2", 2),
    ],
)
def test_a_decoder_scores_its_own_answer_alike_in_search_and_under_teacher_forcing(project, settings, end_bias):
    with built([*project.SEQ2SEQ, *(f"model.decoder.{setting}" for setting in settings.split())]) as (
        model,
        session,
        batch,
    ):
        bias = model.variables["decoder/output/bias"]
        fill_all(session, [(bias, [np.eye(bias.spec.shape[0])[3] * end_bias])])  # So that answers end.
        found = model.build("predict", DecodeConfig(beam_size=4, length_penalty=3)).of_kind(Prediction)["decoder"]
        ids, lengths, scores = session.run([found.values, found.lengths, found.scores], model.feed(batch))
        ended = lengths < 2 * batch["source"].lengths + 10
        assert lengths[ended].any()
        forced = {
            "source": FieldBatch(*(part[ended] for part in batch["source"])),
            "target": FieldBatch(ids[ended], lengths[ended]),
        }
        loss = session.run(model.evaluation.of_kind(Loss)["decoder"].total, model.feed(forced))
    assert loss == pytest.approx(-scores[ended].sum(), rel=1e-4)


@pytest.mark.parametrize("cell", ["lstm", pytest.param("gru", marks=pytest.mark.slow)])
def test_the_hand_written_gradients_equal_the_automatic_ones(project, cell):
    settings = [
        f"model.{part}.{setting}" for part in ("encoder", "decoder") for setting in (f"cell={cell}", "dropout=0")
    ]
    overrides = [*project.SEQ2SEQ, *settings, "model.decoder.layers=2", "model.decoder.label_smoothing=0"]
    overrides.append("model.decoder.units=64")  # Its gates have spare columns, and the encoder's have none.
    with built(overrides) as (model, _, batch):
        variables = [variable.shards[0].variable for variable in model.variables.values()]
        # Only the training path has them.
        paths = model.evaluation, model.build("train", DecodeConfig())
        # A user's call may have any name.
        gradients = (tf.gradients(path.of_kind(Loss)["decoder"].total, variables, name="saliency") for path in paths)
        fetches = [list(map(tf.convert_to_tensor, path_gradients)) for path_gradients in gradients]
        # A gradient rewrites its loop, and a session keeps the graph that it has seen.
        with tf.compat.v1.Session() as later:
            fill_all(later, [(variable, variable.initial_weights(0)) for variable in model.variables.values()])
            plain, fast = later.run(fetches, model.feed(batch))
    for name, expected, found in zip(model.variables, plain, fast, strict=True):
        assert expected.any(), name
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5, err_msg=name)
