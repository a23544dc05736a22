"""Hand-written gradients: for any function, and for the weights of a loop over time."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from expframe.contract import Scope
from expframe.core import Tensor, tf

FunctionWithGradient = Callable[..., tuple[Any, Callable[..., Any]]]
"""Returns its result, and a function from the gradients of that result to the gradients of its arguments."""
MatMul = Callable[[Tensor, Tensor], Tensor]
"""`tf.matmul`, or the stand-in for it that `scan` provides."""


def with_gradient(function: FunctionWithGradient) -> Callable[..., Any]:
    """Like `tf.custom_gradient`, whose process-wide registry would keep the graph of every job in a sweep alive."""

    def forward(*arguments: Tensor) -> Any:
        result, gradient = function(*arguments)
        parts = tf.nest.flatten(result)
        with parts[0].graph.gradient_override_map({"IdentityN": _register_gradient()}):
            copies = tf.identity_n([*parts, *arguments])

        def backward(*d_copies: Tensor) -> list[Tensor]:
            return [None] * len(parts) + tf.nest.flatten(gradient(*d_copies[: len(parts)]))

        copies[0].op.expframe_backward = backward
        return tf.nest.pack_sequence_as(result, copies[: len(parts)])

    return forward


def with_gradient_in_training(scope: Scope, function: FunctionWithGradient) -> Callable[..., Any]:
    """Attaches the gradient on the training path only, because a SavedModel cannot hold one."""
    return with_gradient(function) if scope.path == "train" else lambda *arguments: function(*arguments)[0]


@cache
def _register_gradient() -> str:
    name = "ExpframeByHand"
    tf.RegisterGradient(name)(lambda op, *gradients: op.expframe_backward(*gradients))
    return name


def scan(
    step: Callable[[Any, Any, MatMul], tuple[Any, Tensor]], inputs: Any, state: Any, matrices: Sequence[Tensor] = ()
) -> Tensor:
    """Runs `step(state, input, multiply) -> (state, output)` over a nest of [time, batch, ...], and stacks the outputs.

    Each of `matrices` gets a `DeferredGradient`. The step must call `multiply` exactly once with each of them, as
    [batch, n] x [n, m] or as [batch, 1, n] x [batch, n, m].
    """
    time, batch = tf.unstack(tf.shape(tf.nest.flatten(inputs)[0])[:2])
    deferred = [DeferredGradient(matrix, time, batch) for matrix in matrices]
    arrays = tf.nest.map_structure(_unstack_time, (inputs, [gradient.zeros for gradient in deferred]))

    def body(position: Tensor, state: Any, written: list[Tensor]) -> tuple[Tensor, Any, list[Tensor]]:
        step_input, zeros = tf.nest.map_structure(lambda array: array.read(position), arrays)
        factors: dict[int, Tensor] = {}

        def multiply(values: Tensor, matrix: Tensor) -> Tensor:
            index = next((index for index, listed in enumerate(matrices) if listed is matrix), None)
            if index is None:
                return tf.matmul(values, matrix)
            assert index not in factors
            factors[index] = tf.stop_gradient(values)
            return tf.add_n([tf.matmul(values, tf.stop_gradient(matrix)), zeros[index]])

        state, output = step(state, step_input, multiply)
        rows = [output, *(factors[index] for index in range(len(deferred)))]
        return position + 1, state, [array.write(position, row) for array, row in zip(written, rows, strict=True)]

    empty = [tf.TensorArray(tf.float32, time) for _ in range(1 + len(deferred))]
    outputs, *factors = tf.while_loop(lambda position, *_: position < time, body, (0, state, empty))[2]
    for gradient, array in zip(deferred, factors, strict=True):
        gradient.factors = array.stack()
    return outputs.stack()


class DeferredGradient:
    """Computes the gradient of a matrix that a loop multiplies by as one large product, after the loop.

    The automatic gradient makes a thin product at each step, and adds a whole matrix to a running sum. Here each step
    adds a slice of `zeros` to its product, so the gradient of `zeros` collects the gradients of all the products.
    """

    factors: Tensor
    """What the matrix was multiplied by at each step. Set once the loop is built, and read when gradients are."""

    def __init__(self, matrix: Tensor, time: Tensor, batch: Tensor) -> None:
        self._is_batched = matrix.shape.rank == 3
        width = matrix.shape[-1] or tf.shape(matrix)[-1]
        shape = [time, batch, 1, width] if self._is_batched else [time, batch, width]
        self.zeros = with_gradient(lambda matrix: (tf.zeros(shape), self._gradient))(matrix)

    def _gradient(self, d_products: Tensor) -> Tensor:
        def rows(values: Tensor) -> Tensor:
            if self._is_batched:
                return tf.transpose(values[:, :, 0], [1, 0, 2])
            return tf.reshape(values, [-1, tf.shape(values)[-1]])

        return tf.matmul(rows(self.factors), rows(d_products), transpose_a=True)


def _unstack_time(values: Tensor) -> Tensor:
    return tf.TensorArray(values.dtype, tf.shape(values)[0], element_shape=values.shape[1:]).unstack(values)
