"""Loops inside the graph, and a loop over time whose weights get their gradients as large products."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from expframe.core import Tensor, tf, v1
from expframe.core.context import setting
from expframe.graft.gradients import v1_control_flow
from expframe.layers.gradients import with_gradient
from expframe.layers.products import product

MatMul = Callable[[Tensor, Tensor], Tensor]
"""`multiply`, `multiply_single_rows`, or the stand-in that `scan` provides."""

_ARRAY_OPS = ("TensorArrayReadV3", "TensorArrayWriteV3", "TensorArrayGatherV3", "TensorArrayScatterV3")
_IS_PORTABLE = ContextVar("is_portable", default=False)


def portable_loops() -> AbstractContextManager[None]:
    """Builds loops as TensorFlow 2 does, which is what the tools that load or convert a SavedModel expect."""
    return setting(_IS_PORTABLE, True)


@contextmanager
def lean_loops() -> Iterator[None]:
    """Builds loops as TensorFlow 1 does, unless they are to be portable.

    TensorFlow 2 hands every weight, and every value that the backward pass needs, from one iteration to the next. That
    takes five ops for each, which is most of a small loop's ops.
    """
    if _IS_PORTABLE.get():
        yield
        return
    overrides = dict.fromkeys(_ARRAY_OPS, _register_array_gradient())
    with v1_control_flow(), v1.get_default_graph().gradient_override_map(overrides):
        yield


@cache
def _register_array_gradient() -> str:
    """TensorFlow's gradients of these ops fail without its switch, which a user's `tf.gradients` does not set.

    They also tell one call of that from another by a part of its name scope that begins with "gradients".
    """
    from tensorflow.python.framework.ops import _gradient_registry

    def gradient(op: Any, *gradients: Tensor) -> Any:
        call = op.graph.get_name_scope().rpartition(f"{op.name}_grad")[0]
        if not call.rstrip("/").rpartition("/")[2].startswith("gradients"):
            with op.graph.name_scope(f"{call}gradients/"):
                gradients = tuple(map(tf.identity, gradients))
        with v1_control_flow():
            return _gradient_registry.lookup(op.type)(op, *gradients)

    tf.RegisterGradient(name := "ExpframeLeanArray")(gradient)
    return name


def multiply(values: Tensor, matrix: Tensor, transpose_b: bool = False) -> Tensor:
    """With a matrix of weights, or with a matrix for each example. Those are too small to gain from bfloat16."""
    return (product if matrix.shape.rank == 2 else tf.matmul)(values, matrix, transpose_b=transpose_b)


def multiply_single_rows(values: Tensor, matrix: Tensor, transpose_b: bool = False) -> Tensor:
    """As `multiply`, in less memory. It is as quick only where each example has one row of `values`."""
    if matrix.shape.rank == 2 or _IS_PORTABLE.get():
        return multiply(values, matrix, transpose_b)
    return _matmul_without_onednn(values, matrix, adj_y=transpose_b)


def scan(
    step: Callable[[Any, Any, MatMul], tuple[Any, Tensor]], inputs: Any, state: Any, matrices: Sequence[Tensor] = ()
) -> Tensor:
    """Runs `step(state, input, multiply) -> (state, output)` over a nest of [time, batch, ...], and stacks the outputs.

    Each of `matrices` gets a `DeferredGradient`. The step must call `multiply` exactly once with each of them, as
    [batch, n] x [n, m] or as [batch, 1, n] x [batch, n, m].
    """
    time, batch = tf.unstack(tf.shape(tf.nest.flatten(inputs)[0])[:2])
    deferred = [DeferredGradient(matrix, time, batch) for matrix in matrices]

    def body(position: Tensor, state: Any, written: list[Tensor]) -> tuple[Tensor, Any, list[Tensor]]:
        step_input, zeros = tf.nest.map_structure(lambda array: array.read(position), arrays)
        factors: dict[int, Tensor] = {}

        def multiply_once(values: Tensor, matrix: Tensor) -> Tensor:
            index = next((index for index, listed in enumerate(matrices) if listed is matrix), None)
            if index is None:
                return multiply_single_rows(values, matrix)
            assert index not in factors
            factors[index] = tf.stop_gradient(values)
            return deferred[index].multiply(values, zeros[index])

        state, output = step(state, step_input, multiply_once)
        rows = [output, *(factors[index] for index in range(len(deferred)))]
        return position + 1, state, [array.write(position, row) for array, row in zip(written, rows, strict=True)]

    with lean_loops():
        arrays = tf.nest.map_structure(_unstack_time, (inputs, [gradient.zeros for gradient in deferred]))
        empty = [tf.TensorArray(tf.float32, time) for _ in range(1 + len(deferred))]
        outputs, *factors = tf.while_loop(lambda position, *_: position < time, body, (0, state, empty))[2]
        for gradient, array in zip(deferred, factors, strict=True):
            gradient.factors = array.stack()
        return outputs.stack()


class DeferredGradient:
    """Computes the gradient of a matrix that a loop multiplies by as one large product, after the loop.

    The automatic gradient makes a thin product at each step, and adds a whole matrix to a running sum. Here each step
    hands the gradient of its product to a slice of `zeros`, whose gradient so collects those of all the products.
    """

    factors: Tensor
    """What the matrix was multiplied by at each step. Set once the loop is built, and read when gradients are."""

    def __init__(self, matrix: Tensor, time: Tensor, batch: Tensor) -> None:
        self._matrix, self._is_batched = matrix, matrix.shape.rank == 3
        width = matrix.shape[-1] or tf.shape(matrix)[-1]
        shape = [time, batch, 1, width] if self._is_batched else [time, batch, width]
        self.zeros = with_gradient(lambda matrix: (tf.zeros(shape), self._gradient))(matrix)

    def multiply(self, values: Tensor, zeros: Tensor) -> Tensor:
        """One step's product, given that step's slice of `zeros`."""

        def gradient(d_product: Tensor) -> tuple[Tensor, Tensor]:
            return multiply_single_rows(d_product, self._matrix, transpose_b=True), d_product

        return with_gradient(lambda values, _: (multiply_single_rows(values, self._matrix), gradient))(values, zeros)

    def _gradient(self, d_products: Tensor) -> Tensor:
        if self._is_batched:
            return _sum_of_outer_products(self.factors[:, :, 0], d_products[:, :, 0])
        left, right = (tf.reshape(part, [-1, tf.shape(part)[-1]]) for part in (self.factors, d_products))
        return product(left, right, transpose_a=True)


def _sum_of_outer_products(left: Tensor, right: Tensor) -> Tensor:
    """[time, batch, n] and [time, batch, m] -> [batch, n, m]. oneDNN would take over a transpose of floats, too."""
    x, y = (tf.bitcast(tf.transpose(tf.bitcast(part, tf.int32), [1, 0, 2]), tf.float32) for part in (left, right))
    return _matmul_without_onednn(x, y, adj_x=True)


def _matmul_without_onednn(x: Tensor, y: Tensor, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    """oneDNN compiles and keeps code for each shape. With sentences of many lengths, that is hundreds of megabytes."""
    return tf.raw_ops.BatchMatMulV3(x=x, y=y, adj_x=adj_x, adj_y=adj_y, Tout=tf.float32)


def _unstack_time(values: Tensor) -> Tensor:
    return tf.TensorArray(values.dtype, tf.shape(values)[0], element_shape=values.shape[1:]).unstack(values)
