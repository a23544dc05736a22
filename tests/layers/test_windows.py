import numpy as np
import pytest

from expframe.components import Features
from expframe.core.tensorflow import tf, v1
from expframe.layers.windows import Windows

OPEN, CLOSE = 1000, 2000


@pytest.mark.parametrize(("size", "markers"), [(10, (1, 1)), (9, (1, 1)), (3, (1, 1)), (8, (0, 1))])
def test_each_token_comes_back_from_a_marked_window_that_has_context_on_both_sides(size, markers):
    texts = [[OPEN] * markers[0] + list(range(1, words + 1)) + [CLOSE] for words in range(30)]
    with tf.Graph().as_default(), v1.Session() as session:
        ids = Features(tf.ragged.constant(texts).to_tensor(), tf.constant(list(map(len, texts))))
        windows = Windows(ids, size, markers)
        # A token's vector is its id and its place in the window.
        values = tf.cast(windows.ids.values, tf.float32)
        vectors = tf.stack([values, tf.cumsum(tf.ones_like(values), 1, exclusive=True)], -1)
        cut, lengths, joined, first = session.run(
            [windows.ids.values, windows.ids.lengths, windows.join(vectors), windows.of_first(values)]
        )
    for window, length in zip(cut.tolist(), lengths, strict=True):
        words = window[markers[0] : length - 1]
        assert length <= size
        assert window[:length] == [OPEN] * markers[0] + words + [CLOSE]
        assert (np.diff(words) == 1).all()
    room = size - sum(markers)
    for text, row, window in zip(texts, joined, first, strict=True):
        assert row[:, 0].tolist() == text + [0] * (len(row) - len(text))
        assert window[: min(len(text), size) - 1].tolist() == text[: min(len(text), size) - 1]
        words = len(text) - sum(markers)
        for at, place in enumerate(row[markers[0] :][:words, 1] - markers[0]):
            assert place >= min(at, room // 4)
            assert room - 1 - place >= min(words - 1 - at, room // 4)
