"""Recurrent cells, with the variable layout of TensorFlow 1's so that old checkpoints load as they are.

A step takes its input already multiplied by `input_kernel`. That product is then made for all of time at once,
outside the loop, where it runs several times faster.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

from expframe.contract.component import Scope
from expframe.contract.initializers import ones, zeros
from expframe.core.tensorflow import Tensor, tf
from expframe.layers.gradients import in_training
from expframe.layers.recurrence import Times, scan

CellKind = Literal["lstm", "gru"]
State = tuple[Tensor, ...]
"""Its last part is the cell's output."""


def matmul(values: Tensor, kernel: Tensor) -> Tensor:
    """[..., n] x [n, m] as one product of matrices. `@` would make a product for each leading index."""
    if values.shape.rank == 2:
        return values @ kernel
    product = tf.reshape(values, [-1, kernel.shape[0]]) @ kernel
    shaped = tf.reshape(product, tf.concat([tf.shape(values)[:-1], [kernel.shape[1]]], 0))
    shaped.set_shape([*values.shape[:-1], kernel.shape[1]])
    return shaped


class Cell(ABC):
    input_kernel: Tensor
    bias: Tensor
    state_parts: tuple[str, ...]
    kernels: list[Tensor]
    """What a step multiplies by."""

    def project(self, inputs: Tensor) -> Tensor:
        return tf.nn.bias_add(matmul(inputs, self.input_kernel), self.bias)

    @abstractmethod
    def step(self, state: State, projected: Tensor, times: Times) -> State: ...


class LSTMCell(Cell):
    state_parts = ("c", "h")

    def __init__(self, scope: Scope, name: str, width: int, units: int) -> None:
        kernel = scope.variable(f"{name}/kernel", [width + units, 4 * units])
        self.input_kernel, self._kernel = tf.split(kernel, [width, units])
        self.kernels = [self._kernel]
        self._gated = in_training(scope, _gated)
        forget_bias = tf.repeat([0.0, 0.0, 1.0, 0.0], units)
        self.bias = scope.variable(f"{name}/bias", [4 * units], zeros) + forget_bias

    def step(self, state: State, projected: Tensor, times: Times) -> State:
        c, h = state
        # The gradient of `+` would work out at each step which axes were broadcast.
        return tuple(self._gated(tf.add_n([projected, times(h, self._kernel)]), c))


def _gated(gates: Tensor, c: Tensor) -> tuple[State, Callable[..., State]]:
    """An LSTM's new state, and its gradient in a quarter of the ops of the automatic one."""
    i, j, f, o = tf.split(gates, 4, axis=1)
    i, j, f, o = tf.sigmoid(i), tf.tanh(j), tf.sigmoid(f), tf.sigmoid(o)
    new_c = f * c + i * j
    squashed = tf.tanh(new_c)

    def gradient(of_c: Tensor, of_h: Tensor) -> State:
        sigmoid, tanh = tf.raw_ops.SigmoidGrad, tf.raw_ops.TanhGrad
        of_c += tanh(y=squashed, dy=of_h * o)
        parts = sigmoid(y=i, dy=of_c * j), tanh(y=j, dy=of_c * i), sigmoid(y=f, dy=of_c * c)
        return tf.concat([*parts, sigmoid(y=o, dy=of_h * squashed)], 1), of_c * f

    return (new_c, o * squashed), gradient


class GRUCell(Cell):
    state_parts = ("h",)

    def __init__(self, scope: Scope, name: str, width: int, units: int) -> None:
        gates = scope.variable(f"{name}/gates/kernel", [width + units, 2 * units])
        candidate = scope.variable(f"{name}/candidate/kernel", [width + units, units])
        gates_input, self._gates = tf.split(gates, [width, units])
        candidate_input, self._candidate = tf.split(candidate, [width, units])
        self.input_kernel = tf.concat([gates_input, candidate_input], 1)
        gates_bias = scope.variable(f"{name}/gates/bias", [2 * units], ones)
        self.bias = tf.concat([gates_bias, scope.variable(f"{name}/candidate/bias", [units], zeros)], 0)
        self.kernels = [self._gates, self._candidate]
        self._units = units

    def step(self, state: State, projected: Tensor, times: Times) -> State:
        (h,) = state
        gates, candidate = tf.split(projected, [2 * self._units, self._units], axis=1)
        reset, update = tf.split(tf.sigmoid(gates + times(h, self._gates)), 2, axis=1)
        return (update * h + (1 - update) * tf.tanh(candidate + times(reset * h, self._candidate)),)


def make_cell(kind: CellKind, scope: Scope, name: str, width: int, units: int) -> Cell:
    return LSTMCell(scope, name, width, units) if kind == "lstm" else GRUCell(scope, name, width, units)


def swap_batch_and_time(values: Tensor) -> Tensor:
    return tf.transpose(values, [1, 0, 2])


def unroll(scope: Scope, cell: Cell, inputs: Tensor, state: State) -> Tensor:
    """[time, batch, width] -> [time, batch, units]."""

    def step(state: State, projected: Tensor, times: Times) -> tuple[State, Tensor]:
        state = cell.step(state, projected, times)
        return state, state[-1]

    return scan(step, cell.project(inputs), state, cell.kernels if scope.path == "train" else ())
