import numpy as np
import pytest

from expframe.components import Features
from expframe.core.tensorflow import tf, v1
from expframe.data.vocabulary import SPECIALS, Vocabulary
from tests.graft.support import GraftScope, grafted, random, saved, weight

WORDS = [*SPECIALS.values(), "ant", "bee"]
IDS, LENGTHS = np.array([[4, 5, 4], [5, 0, 0]], np.int32), [3, 1]


@pytest.mark.parametrize("count", [1, 4, 9])
@pytest.mark.parametrize("declared", [4, None])
def test_a_fixed_batch_size_takes_batches_of_any_size(count, declared):
    with saved():
        x = v1.placeholder(tf.float32, [declared, 3], "x")
        tf.matmul(tf.reshape(x, [4, 3]), weight("w", 3, 2), name="y")
    assert np.allclose(grafted(x=random(count, 3)), random(count, 3) @ (0.5 * random(3, 2)), atol=1e-6)


def test_any_tensor_can_be_an_input_or_an_output():
    with saved():
        first = tf.matmul(v1.placeholder(tf.float32, [None, 3], "x"), weight("w", 3, 2), name="first")
        tf.matmul(tf.tanh(first, name="middle"), weight("v", 2, 2), name="y")
    assert np.allclose(grafted(output="middle:0", first=random(5, 2)), np.tanh(random(5, 2)), atol=1e-6)


def test_axes_of_size_one_and_types_are_fitted_but_no_value_is_rounded():
    with saved():
        pixels = tf.cast(v1.placeholder(tf.uint8, [None, 2, 2, 1], "x"), tf.float32)
        tf.add(tf.reduce_sum(pixels, [1, 2, 3]), weight("b") * 0, name="y")
    assert grafted(x=np.full((3, 2, 2), 200, np.float32)).tolist() == [[800]] * 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="x:0 is uint8, which cannot hold"):
        grafted(x=np.full((3, 2, 2), 0.5, np.float32))


def test_an_output_of_unknown_shape_asks_for_it():
    with saved():
        x = v1.placeholder(tf.float32, [None, 3], "x") * weight("w", 3)
        v1.placeholder_with_default(x, None, "y")
    with pytest.raises(ValueError, match=r"output_shapes: \{y: "):
        grafted(x=random(5, 3))
    for shape in ([None, 3], [3]):
        assert GraftScope().graft(x=random(5, 3), settings={"output_shapes": {"y": shape}}).width == 3


def reader(length=None):
    with saved():
        ids, lengths = v1.placeholder(tf.int64, [None, length], "ids"), v1.placeholder(tf.int32, [None], "lengths")
        tf.stack([ids, tf.cast(lengths, tf.int64)[:, None] + 0 * ids], 2, name="y")
        weight("unused")


def read(vocabulary, **settings):
    scope = GraftScope()
    text = scope.wire(IDS, LENGTHS, vocabulary)
    output = scope.graft(ids=text, lengths=Features(text.lengths), settings=settings)
    values, lengths = scope.run([output.values, output.lengths])
    assert (values[:, 0, 1] == lengths).all()
    return values[..., 0].tolist(), lengths.tolist()


@pytest.mark.parametrize(
    ("length", "markers", "ids", "lengths"),
    [
        (None, [], [[4, 5, 4], [5, 0, 0]], [3, 1]),
        (None, ["bos", "eos"], [[2, 4, 5, 4, 3], [2, 5, 3, 0, 0]], [5, 3]),
        (4, [], [[4, 5, 4, 0], [5, 0, 0, 0]], [3, 1]),
        (3, ["eos"], [[4, 5, 3], [5, 3, 0]], [3, 2]),
    ],
)
def test_text_gets_the_graphs_markers_and_length(length, markers, ids, lengths):
    reader(length)
    assert read(Vocabulary("text", WORDS, SPECIALS, len(WORDS)), markers=markers) == (ids, lengths)


def test_ids_that_the_graph_does_not_know_are_refused():
    reader()
    with pytest.raises(ValueError, match=r"built here.*data\.fields\.text\.vocab\.path"):
        read(Vocabulary("text", WORDS, SPECIALS))
    with pytest.raises(ValueError, match=r"has no <unk>.*data\.fields\.text\.vocab\.specials\.unk"):
        read(Vocabulary("text", ["<pad>", "ant", "<unk>"], {"pad": "<pad>", "unk": "<unk>"}, 2))
