"""Recurrent cells, and a stack of them with attention. Variables are laid out as in TensorFlow 1's checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from expframe.contract import Features, Scope, ones, zeros
from expframe.core import Tensor, tf
from expframe.layers.feed_forward import matmul
from expframe.layers.gradients import with_gradient_in_training
from expframe.layers.loops import MatMul, multiply, scan
from expframe.layers.products import product

CellKind = Literal["lstm", "gru"]
CellState = tuple[Tensor, ...]
"""Parts of [batch, units], the last of which is the cell's output."""

# Rows whose length is a multiple of this compete for the same few lines of the processor's cache, which halves the
# speed of thin products. So an LSTM's gates then get some more columns, which stay zero.
_CLASHING_WIDTH = 256
_SPARE_COLUMNS = 16


class Cell(ABC):
    """One step of a recurrent layer, from an input of `width` to a state of `units`.

    `step` takes its input already projected, because one product for all time steps runs several times faster.
    """

    input_kernel: Tensor
    bias: Tensor
    state_parts: tuple[str, ...]
    recurrent_kernels: list[Tensor]

    def project(self, inputs: Tensor) -> Tensor:
        return tf.nn.bias_add(matmul(inputs, self.input_kernel), self.bias)

    @abstractmethod
    def step(self, state: CellState, projected: Tensor, multiply: MatMul) -> CellState: ...


class LSTMCell(Cell):
    """A long short-term memory cell, with gates in the order input, candidate, forget, output."""

    state_parts = ("c", "h")

    def __init__(self, scope: Scope, name: str, width: int, units: int) -> None:
        spare = [0, _SPARE_COLUMNS if 4 * units % _CLASHING_WIDTH == 0 else 0]
        kernel = tf.pad(scope.variable(f"{name}/kernel", [width + units, 4 * units]), [[0, 0], spare])
        self.input_kernel, *self.recurrent_kernels = tf.split(kernel, [width, units])
        self._apply_gates = with_gradient_in_training(scope, _apply_lstm_gates)
        forget_bias = tf.repeat([0.0, 0.0, 1.0, 0.0], units)
        self.bias = tf.pad(scope.variable(f"{name}/bias", [4 * units], zeros) + forget_bias, [spare])

    def step(self, state: CellState, projected: Tensor, multiply: MatMul) -> CellState:
        c, h = state
        # The gradient of `+` would work out at each step which axes were broadcast.
        return tuple(self._apply_gates(tf.add_n([projected, multiply(h, self.recurrent_kernels[0])]), c))


def _apply_lstm_gates(gates: Tensor, c: Tensor) -> tuple[CellState, Callable[..., CellState]]:
    """An LSTM's new state, and its gradient in a quarter of the ops of the automatic one."""
    i, j, f, o, spare_zeros = tf.split(gates, [c.shape[1]] * 4 + [-1], axis=1)
    i, j, f, o = tf.sigmoid(i), tf.tanh(j), tf.sigmoid(f), tf.sigmoid(o)
    new_c = f * c + i * j
    squashed = tf.tanh(new_c)

    def gradient(d_c: Tensor, d_h: Tensor) -> CellState:
        sigmoid, tanh = tf.raw_ops.SigmoidGrad, tf.raw_ops.TanhGrad
        d_c += tanh(y=squashed, dy=d_h * o)
        parts = sigmoid(y=i, dy=d_c * j), tanh(y=j, dy=d_c * i), sigmoid(y=f, dy=d_c * c)
        return tf.concat([*parts, sigmoid(y=o, dy=d_h * squashed), spare_zeros], 1), d_c * f

    return (new_c, o * squashed), gradient


class GRUCell(Cell):
    """A gated recurrent unit, which applies its reset gate before the recurrent product."""

    state_parts = ("h",)

    def __init__(self, scope: Scope, name: str, width: int, units: int) -> None:
        gates = scope.variable(f"{name}/gates/kernel", [width + units, 2 * units])
        candidate = scope.variable(f"{name}/candidate/kernel", [width + units, units])
        gates_input, self._gates = tf.split(gates, [width, units])
        candidate_input, self._candidate = tf.split(candidate, [width, units])
        self.input_kernel = tf.concat([gates_input, candidate_input], 1)
        gates_bias = scope.variable(f"{name}/gates/bias", [2 * units], ones)
        self.bias = tf.concat([gates_bias, scope.variable(f"{name}/candidate/bias", [units], zeros)], 0)
        self.recurrent_kernels = [self._gates, self._candidate]
        self._units = units

    def step(self, state: CellState, projected: Tensor, multiply: MatMul) -> CellState:
        (h,) = state
        gates, candidate = tf.split(projected, [2 * self._units, self._units], axis=1)
        reset, update = tf.split(tf.sigmoid(gates + multiply(h, self._gates)), 2, axis=1)
        return (update * h + (1 - update) * tf.tanh(candidate + multiply(reset * h, self._candidate)),)


CELLS: dict[CellKind, type[LSTMCell | GRUCell]] = {"lstm": LSTMCell, "gru": GRUCell}


def swap_batch_and_time(values: Tensor) -> Tensor:
    return tf.transpose(values, [1, 0, 2])


def unroll(scope: Scope, cell: Cell, inputs: Tensor, state: CellState) -> Tensor:
    """Runs a cell over time: [time, batch, width] -> [time, batch, units]."""

    def step(state: CellState, projected: Tensor, multiply: MatMul) -> tuple[CellState, Tensor]:
        state = cell.step(state, projected, multiply)
        return state, state[-1]

    return scan(step, cell.project(inputs), state, cell.recurrent_kernels if scope.path == "train" else ())


class AttentionMemory(NamedTuple):
    """The encoded source, projected once for all decoding steps."""

    keys: Tensor  # [batch, units, time]
    values: Tensor  # [batch, time, units]
    mask: Tensor  # [batch, 1, time], added to the scores

    def attend(self, queries: Tensor, multiply: MatMul) -> Tensor:
        """The context vector of each query: [batch, queries, units] -> the same."""
        return multiply(tf.nn.softmax(multiply(queries, self.keys) + self.mask), self.values)


class AttentionState(NamedTuple):
    """The state of each cell of an `AttentionRNN`, and its last output of [batch, units]."""

    layers: tuple[CellState, ...]
    output: Tensor


class AttentionRNN:
    """Stacked cells with Luong's multiplicative attention over one batch of `source`, for embedded tokens of `width`.

    A first cell whose input is wider than that gets the previous step's output too, which is called input feeding.
    """

    def __init__(
        self, scope: Scope, source: Features, cells: Sequence[Cell], width: int, units: int, dropout: float
    ) -> None:
        self._scope, self._cells, self._units, self._dropout = scope, cells, units, dropout
        feed_width = cells[0].input_kernel.shape[0] - width
        self._input_feeding = feed_width > 0
        self._token_kernel, self._feed_kernel = tf.split(cells[0].input_kernel, [width, feed_width])

        key_kernel = scope.variable("attention/key", [source.width, units])
        mask = tf.cast(source.mask, tf.float32)
        encoded = scope.dropout(source.values, dropout) * mask[..., None]
        keys = tf.transpose(matmul(encoded, key_kernel), [0, 2, 1])
        # The output's projection of the context is linear in the source, so it is applied before the loop.
        values = matmul(encoded, scope.variable("attention/value", [source.width, units]))
        self.memory = AttentionMemory(keys, values, (mask[:, None] - 1) * 1e9)
        self._query_kernel = scope.variable("attention/query", [units, units])

        mean = tf.reduce_sum(encoded, 1) / tf.maximum(tf.reduce_sum(mask, 1, keepdims=True), 1.0)
        layers = tuple(
            tuple(self._bridge(f"layer{layer}/bridge_{part}", mean) for part in cell.state_parts)
            for layer, cell in enumerate(cells)
        )
        self.initial_state = AttentionState(layers, tf.zeros([tf.shape(mean)[0], units]))

    def run(self, embedded: Tensor) -> Tensor:
        """All steps, under teacher forcing: [time, batch, width] -> [batch, time, units]."""
        scope, rate = self._scope, self._dropout
        if not self._input_feeding:
            for cell, state in zip(self._cells, self.initial_state.layers, strict=True):
                embedded = unroll(scope, cell, scope.dropout(embedded, rate), state)
            queries = swap_batch_and_time(embedded)
            output = tf.tanh(self.memory.attend(queries, multiply) + matmul(queries, self._query_kernel))
            return scope.dropout(output, rate)
        all_ones = tf.ones([*tf.unstack(tf.shape(embedded)[:2]), self._units])
        masks = tuple(scope.dropout(all_ones, rate) for _ in self._cells)
        inputs = (self.project(scope.dropout(embedded, rate)), masks)
        matrices = [self._feed_kernel, self._query_kernel, self.memory.keys, self.memory.values]
        matrices += [kernel for cell in self._cells for kernel in cell.recurrent_kernels]
        matrices += [cell.input_kernel for cell in self._cells[1:]]

        def step(state: AttentionState, inputs: Any, multiply: MatMul) -> tuple[AttentionState, Tensor]:
            return self.step(state, inputs[0], self.memory, multiply, masks=inputs[1])

        return swap_batch_and_time(scan(step, inputs, self.initial_state, matrices if scope.path == "train" else ()))

    def project(self, embedded: Tensor) -> Tensor:
        return tf.nn.bias_add(matmul(embedded, self._token_kernel), self._cells[0].bias)

    def step(
        self,
        state: AttentionState,
        projected: Tensor,
        memory: AttentionMemory,
        multiply: MatMul,
        masks: Sequence[Tensor] = (),
    ) -> tuple[AttentionState, Tensor]:
        """One step's new state and output. `masks` has a dropout mask for what follows each layer."""

        def drop(values: Tensor, layer: int) -> Tensor:
            return values * masks[layer] if masks else values

        if self._input_feeding:
            projected = tf.add_n([projected, multiply(state.output, self._feed_kernel)])
        layers = [self._cells[0].step(state.layers[0], projected, multiply)]
        for below, cell in enumerate(self._cells[1:]):
            projected = tf.nn.bias_add(multiply(drop(layers[below][-1], below), cell.input_kernel), cell.bias)
            layers.append(cell.step(state.layers[below + 1], projected, multiply))
        query, units = layers[-1][-1], self._units
        # A sentence's hypotheses query its memory together, so beam search never copies the memory.
        context = memory.attend(tf.reshape(query, [tf.shape(memory.keys)[0], -1, units]), multiply)
        output = drop(tf.tanh(tf.add_n([tf.reshape(context, [-1, units]), multiply(query, self._query_kernel)])), -1)
        return AttentionState(tuple(layers), output), output

    def _bridge(self, name: str, mean: Tensor) -> Tensor:
        kernel = self._scope.variable(f"{name}/kernel", [mean.shape[-1], self._units])
        return tf.tanh(product(mean, kernel) + self._scope.variable(f"{name}/bias", [self._units], zeros))
