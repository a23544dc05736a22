import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from expframe.components import Concat, Dense, Flatten, Pool, TextCNN
from expframe.config.schema import DecodeConfig
from expframe.core.tensorflow import tf
from tests.components.alone import Weights, apply, padded, random
from tests.support import built

ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": np.vectorize(lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
POOLS = {
    "mean": lambda x: x.mean(0),
    "max": lambda x: x.max(0),
    "sum": lambda x: x.sum(0),
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_dense_maps_the_last_axis_and_keeps_the_lengths(activation):
    scope, x = Weights(), random(2, 3, 4)
    result = apply(Dense(5, activation), scope, x=(x, [3, 1]))
    assert_allclose(result["values"], ACTIVATIONS[activation](x @ scope["kernel"] + scope["bias"]), atol=1e-5)
    assert result["lengths"].tolist() == [3, 1]


def test_dropout_zeroes_its_share_and_keeps_the_mean_in_training_only(project):
    overrides = [
        *(it for it in project.EMBEDDING if "vectors" not in it),
        "model.drop={_target_: expframe.components.Dropout, rate: 0.25, inputs: {x: source_embedding}}",
    ]
    with built(overrides) as (model, session, batch):
        paths = [model.build(path, DecodeConfig()).outputs for path in ("train", "evaluate", "predict")]
        fetches = [paths[0]["source_embedding"]["output"].values, *(it["drop"]["output"].values for it in paths)]
        given, trained, evaluated, predicted = session.run(fetches, model.feed(batch) | {model.step: 0})
    assert np.mean(trained == 0) == pytest.approx(0.25, abs=0.02)
    assert_allclose(trained[trained != 0], given[trained != 0] / 0.75, rtol=1e-6)
    assert_array_equal(evaluated, given)
    assert_array_equal(predicted, given)


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize("lengths", [[4, 1, 0, 2], [0, 0]])
@pytest.mark.parametrize("inner", [(3,), (2, 3)])
def test_pooling_sees_real_positions_only_and_gives_zeros_without_any(kind, lengths, inner):
    x, _ = padded(lengths, *inner)
    expected = [POOLS[kind](row[:n]) if n else np.zeros(inner) for row, n in zip(x, lengths, strict=True)]
    assert_allclose(apply(Pool(kind), x=(x, lengths))["values"], expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["mean", "max", "sum"])
@pytest.mark.parametrize("inner", [(4,), (4, 5), (2, 4, 5)])
def test_pooling_an_array_covers_all_its_inner_axes(kind, inner):
    x = random(2, *inner, 3)
    assert_allclose(apply(Pool(kind), x=x)["values"], [POOLS[kind](it.reshape(-1, 3)) for it in x], atol=1e-5)


@pytest.mark.parametrize("shape", [(2,), (2, 3), (2, 3, 4, 5)])
def test_flatten_gives_a_vector_an_example(shape):
    assert_array_equal(apply(Flatten(), x=random(*shape))["values"], random(*shape).reshape(2, -1))


def test_concat_orders_by_port_name_however_the_ports_were_written():
    a, b = random(2, 3), random(2, 4)
    assert_array_equal(apply(Concat(), b=b, a=a)["values"], np.c_[a, b])
    assert_array_equal(apply(Concat(), a=a, b=b)["values"], np.c_[a, b])


def test_concat_joins_sequences_of_equal_lengths_only():
    a, b = random(2, 3, 1), random(2, 3, 2)
    result = apply(Concat(), a=(a, [3, 1]), b=(b, [3, 1]))
    assert_array_equal(result["values"], np.concatenate([a, b], -1))
    assert result["lengths"].tolist() == [3, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in length"):
        apply(Concat(), a=(a, [3, 1]), b=(b, [3, 2]))


@pytest.mark.parametrize("lengths", [[7, 1, 0, 3], [1], [0, 0]])
def test_a_text_cnn_gives_each_sentence_what_it_would_alone(lengths):
    scope, (x, _) = Weights(), padded(lengths, 2)

    def strongest(sentence, width):
        kernel, bias = scope[f"width{width}/kernel"], scope[f"width{width}/bias"]
        wide = np.pad(sentence, [(width - 1, width - 1), (0, 0)])
        windows = [np.tensordot(wide[at : at + width], kernel) for at in range(len(wide) - width + 1)]
        return np.maximum((np.max(windows, 0) if len(sentence) else 0) + bias, 0)

    results = apply(TextCNN((1, 4), filters=6), scope, x=(x, lengths))["values"]
    for row, length, result in zip(x, lengths, results, strict=True):
        assert_allclose(result, np.r_[strongest(row[:length], 1), strongest(row[:length], 4)], atol=1e-5)


@pytest.mark.parametrize(
    ("component", "ports", "message"),
    [
        (Dense(2), {"x": np.ones((2, 3), np.int32)}, "dtype=float32"),
        (Dense(2), {"x": (random(2, 3), [3, 1])}, r"not a number. Store the array as \[time, 1\]"),
        (Pool(), {"x": random(2, 3)}, "needs a sequence"),
        (Pool("last"), {"x": random(2, 3, 3, 1)}, "no last position. Use mean, max or sum"),
        (Flatten(), {"x": padded([2, 1], 3)}, "Use a Pool"),
        (Concat(), {}, "nothing to join"),
        (Concat(), {"a": random(2, 3), "b": padded([2, 1], 3)}, r"a is \(None, 3\), b is \(None, None, 3\)"),
        (Concat(), {"a": random(2, 3), "b": np.ones((2, 3), np.int32)}, "port b: .*int32"),
        (TextCNN(), {"x": random(2, 3)}, "needs a sequence"),
        (TextCNN(), {"x": padded([2, 1], 3, 3)}, "a vector at each position"),
    ],
)
def test_inputs_of_the_wrong_form_are_refused(component, ports, message):
    with pytest.raises(ValueError, match=message):
        apply(component, **ports)


@pytest.mark.parametrize("widths", [(), (3, 3)])
def test_filter_widths_must_differ(widths):
    with pytest.raises(ValueError, match="one or more different"):
        TextCNN(widths)
