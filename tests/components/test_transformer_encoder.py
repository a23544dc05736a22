import numpy as np
import pytest

from expframe import UserError
from expframe.graph.variables import fill_all
from tests.support import built

ENCODER = ("model.encoder._target_=expframe.components.TransformerEncoder", "model.encoder.layers=2")


@pytest.mark.parametrize("distance", [0, 2])
def test_the_encoder_follows_its_equations_for_each_sentence_whatever_its_padding(project, distance):
    settings = ["model.encoder.heads=2", f"model.encoder.relative_distance={distance}"]
    with built([*project.SEQ2SEQ, *ENCODER, *settings]) as (model, session, batch):
        random = np.random.default_rng(0)
        fill_all(
            session, ((variable, [random.normal(0, 0.5, variable.spec.shape)]) for variable in model.variables.values())
        )
        weights = {
            name.partition("/")[2]: variable.read(session)
            for name, variable in model.variables.items()
            if "tar" not in name
        }
        outputs = session.run(model.evaluation.outputs["encoder"]["output"].values, model.feed(batch))

    def affine(name, x):
        return x @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[f"{name}/gain"] + weights[f"{name}/bias"]

    for ids, length, output in zip(*batch["source"], outputs, strict=True):
        angles = np.arange(length)[:, None] / 10_000 ** (np.arange(0, 8, 2) / 8)
        x = norm("input/norm", affine("input/projection", weights["table"][ids[:length]]))
        x = x + np.stack([np.sin(angles), np.cos(angles)], 2).reshape(length, 8)
        for layer in ("layer0", "layer1"):
            name = f"{layer}/self_attention"
            parts = np.split(affine(f"{name}/query_key_value", norm(f"{name}/norm", x)), 6, axis=1)
            offsets = np.clip(np.arange(length) - np.arange(length)[:, None], -distance, distance)
            bias = 8 * weights.get(f"{name}/relative_bias", np.zeros(2)).reshape(2, -1)[:, offsets + distance]
            scores = [np.exp(parts[head] @ parts[2 + head].T / 2 + bias[head]) for head in (0, 1)]
            heads = [
                score / score.sum(1, keepdims=True) @ values for score, values in zip(scores, parts[4:], strict=True)
            ]
            x = x + affine(f"{name}/output", np.hstack(heads))
            name = f"{layer}/feed_forward"
            x = x + affine(f"{name}/output", np.maximum(affine(f"{name}/inner", norm(f"{name}/norm", x)), 0))
        np.testing.assert_allclose(output[:length], norm("norm", x), atol=1e-4)
        assert not output[length:].any()


def test_heads_must_divide_the_units(project):
    with pytest.raises(UserError, match="3 does not divide 8"):
        project.train(*ENCODER, "model.encoder.heads=3")
