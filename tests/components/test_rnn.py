import numpy as np
import pytest

from expframe.layers import recurrent
from tests.support import built


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(weights, name, inputs):
    c = h = np.zeros(8)
    for x in inputs:
        i, j, f, o = np.split(np.r_[x, h] @ weights[f"{name}/kernel"] + weights[f"{name}/bias"], 4)
        c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j)
        yield (h := sigmoid(o) * np.tanh(c))


def gru(weights, name, inputs):
    h = np.zeros(8)
    for x in inputs:
        r, u = np.split(sigmoid(np.r_[x, h] @ weights[f"{name}/gates/kernel"] + weights[f"{name}/gates/bias"]), 2)
        candidate = np.r_[x, r * h] @ weights[f"{name}/candidate/kernel"] + weights[f"{name}/candidate/bias"]
        yield (h := u * h + (1 - u) * np.tanh(candidate))


@pytest.mark.parametrize(("cell", "clashing_width"), [(lstm, 256), (lstm, 32), (gru, 256)])
def test_stacked_bidirectional_layers_follow_the_equations_of_tensorflow_1(project, monkeypatch, cell, clashing_width):
    monkeypatch.setattr(recurrent, "_CLASHING_WIDTH", clashing_width)  # At 32, these gates get spare columns.
    overrides = [*project.SEQ2SEQ, f"model.encoder.cell={cell.__name__}", "model.encoder.layers=2"]
    with built(overrides) as (model, session, batch):
        weights = {name: variable.read(session) for name, variable in model.variables.items()}
        encoder = model.evaluation.outputs["encoder"]
        outputs, finals = session.run([encoder["output"].values, encoder["final"].values], model.feed(batch))
    for ids, length, output, final in zip(*batch["source"], outputs, finals, strict=True):
        values = weights["source_embedding/table"][ids[:length]]
        for layer in ("encoder/layer0", "encoder/layer1"):
            forward = list(cell(weights, f"{layer}/forward", values))
            backward = list(cell(weights, f"{layer}/backward", values[::-1]))
            values = np.c_[forward, backward[::-1]]
        np.testing.assert_allclose(output[:length], values, atol=1e-5)
        np.testing.assert_allclose(final, np.r_[forward[-1], backward[-1]], atol=1e-5)
        assert not output[length:].any()
