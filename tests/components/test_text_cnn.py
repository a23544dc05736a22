import numpy as np
import pytest
from numpy.testing import assert_allclose

from expframe.components import TextCNN
from tests.components.support import RandomScope, apply, padded, random


@pytest.mark.parametrize("lengths", [[7, 1, 0, 3], [1], [0, 0]])
def test_a_text_cnn_gives_each_sentence_what_it_would_alone(lengths):
    scope, (x, _) = RandomScope(), padded(lengths, 2)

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
        (TextCNN(), {"x": random(2, 3)}, "needs a sequence"),
        (TextCNN(), {"x": padded([2, 1], 3, 3)}, "a vector at each position"),
    ],
)
def test_inputs_of_the_wrong_shape_or_type_are_refused(component, ports, message):
    with pytest.raises(ValueError, match=message):
        apply(component, **ports)


@pytest.mark.parametrize("widths", [(), (3, 3)])
def test_filter_widths_must_differ(widths):
    with pytest.raises(ValueError, match="one or more different"):
        TextCNN(widths)
