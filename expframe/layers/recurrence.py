"""A loop over time whose weight gradients are each one product, made after the loop.

Left alone, the backward loop would make a thin product for each matrix at each step, and add a matrix's worth of
values to a running sum.
"""

from collections.abc import Callable, Sequence
from typing import Any

from expframe.core.tensorflow import Tensor, tf
from expframe.layers.gradients import with_gradient

Times = Callable[[Tensor, Tensor], Tensor]
"""`tf.matmul`, or something that gives the same."""


def scan(
    step: Callable[[Any, Any, Times], tuple[Any, Tensor]], inputs: Any, state: Any, matrices: Sequence[Tensor] = ()
) -> Tensor:
    """The outputs of `step(state, input, times) -> (state, output)`, over a nest of inputs of [time, batch, ...].

    The step must use `times` once with each of `matrices`: [batch, n] x [n, m], or [batch, 1, n] x [batch, n, m].
    """
    time, batch = tf.unstack(tf.shape(tf.nest.flatten(inputs)[0])[:2])
    taps = [_Tap(matrix, time, batch) for matrix in matrices]
    arrays = tf.nest.map_structure(_unstacked, (inputs, [tap.zeros for tap in taps]))

    def body(at: Tensor, state: Any, written: list[Tensor]) -> tuple[Tensor, Any, list[Tensor]]:
        now, zeros = tf.nest.map_structure(lambda array: array.read(at), arrays)
        factors: dict[int, Tensor] = {}

        def times(values: Tensor, matrix: Tensor) -> Tensor:
            index = next((index for index, it in enumerate(matrices) if it is matrix), None)
            if index is None:
                return tf.matmul(values, matrix)
            assert index not in factors
            factors[index] = tf.stop_gradient(values)
            return tf.add_n([tf.matmul(values, tf.stop_gradient(matrix)), zeros[index]])

        state, output = step(state, now, times)
        results = [output, *(factors[index] for index in range(len(taps)))]
        return at + 1, state, [array.write(at, it) for array, it in zip(written, results, strict=True)]

    empty = [tf.TensorArray(tf.float32, time) for _ in range(1 + len(taps))]
    outputs, *factors = tf.while_loop(lambda at, *_: at < time, body, (0, state, empty))[2]
    for tap, array in zip(taps, factors, strict=True):
        tap.factors = array.stack()
    return outputs.stack()


class _Tap:
    """Zeros to add to each step's product. Their gradient is the products', from which the matrix's follows."""

    factors: Tensor
    """What the matrix was multiplied by at each step. The loop comes after the tap, and the gradient after both."""

    def __init__(self, matrix: Tensor, time: Tensor, batch: Tensor) -> None:
        self._is_batched = matrix.shape.rank == 3
        width = matrix.shape[-1] or tf.shape(matrix)[-1]
        shape = [time, batch, 1, width] if self._is_batched else [time, batch, width]
        self.zeros = with_gradient(lambda matrix: (tf.zeros(shape), self._gradient))(matrix)

    def _gradient(self, products: Tensor) -> Tensor:
        def rows(values: Tensor) -> Tensor:
            if self._is_batched:
                return tf.transpose(values[:, :, 0], [1, 0, 2])
            return tf.reshape(values, [-1, tf.shape(values)[-1]])

        return tf.matmul(rows(self.factors), rows(products), transpose_a=True)


def _unstacked(values: Tensor) -> Tensor:
    return tf.TensorArray(values.dtype, tf.shape(values)[0], element_shape=values.shape[1:]).unstack(values)
