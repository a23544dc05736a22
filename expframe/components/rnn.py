"""An LSTM or GRU encoder."""

from dataclasses import dataclass
from functools import partial

from expframe.config.structure import Count, Fraction
from expframe.contract import Component, Features, Scope, zeros
from expframe.contract.wires import Stepper
from expframe.core import Tensor, tf
from expframe.layers.feed_forward import Depth
from expframe.layers.products import product
from expframe.layers.recurrent import CELLS, Cell, CellKind, CellState, swap_batch_and_time, unroll
from expframe.layers.stepping import stepwise


@dataclass(frozen=True)
class RNN(Component):
    """Recurrent layers over [batch, time, n].

    `output` is [batch, time, width], zero past each length, and `final` is [batch, width], each direction's last
    output. The width is `units`, or twice that when bidirectional.
    """

    cell: CellKind = "lstm"
    """The kind of cell."""
    units: Count = 128
    """The size of each cell's state, in each direction."""
    layers: Depth = 1
    """The number of stacked layers."""
    bidirectional: bool = False
    """Read in both directions, and concatenate the two after each layer."""
    dropout: Fraction = 0.0
    """The dropout rate on the input of each layer."""
    initial_state: bool = False
    """Learn the initial state (`layer0/forward/initial_h`, and `initial_c` in an LSTM) instead of using zeros."""

    def build(self, scope: Scope, x: Features) -> dict[str, Features]:
        width, x = x.width, x.as_sequence()
        mask = tf.cast(x.mask, tf.float32)[..., None]
        values = swap_batch_and_time(x.values)
        for layer in range(self.layers):
            inputs = scope.dropout(values, self.dropout)
            outputs = [self._run(scope, f"layer{layer}/forward", inputs, width)]
            values = outputs[0]
            if self.bidirectional:
                outputs.append(self._run(scope, f"layer{layer}/backward", _reverse(inputs, x.lengths), width))
                values = tf.concat([values, _reverse(outputs[1], x.lengths)], -1)
            width = self.units * len(outputs)
        last = tf.one_hot(tf.subtract(x.lengths, 1), tf.shape(values)[0], axis=0)[..., None]
        output = x.with_values(swap_batch_and_time(values) * mask)
        return {
            "output": output if self.bidirectional else stepwise(output, x, partial(self._stepper, scope, x)),
            "final": Features(tf.reduce_sum(tf.concat(outputs, -1) * last, 0)),
        }

    def _run(self, scope: Scope, name: str, inputs: Tensor, width: int) -> Tensor:
        cell, state = self._start(scope, name, width, tf.shape(inputs)[1])
        return unroll(scope, cell, inputs, state)

    def _start(self, scope: Scope, name: str, width: int, batch: Tensor) -> tuple[Cell, CellState]:
        cell = CELLS[self.cell](scope, name, width, self.units)
        state = tuple(tf.zeros([batch, self.units]) for _ in cell.state_parts)
        if self.initial_state:
            learned = (scope.variable(f"{name}/initial_{part}", [self.units], zeros) for part in cell.state_parts)
            state = tuple(map(tf.add, state, learned))
        return cell, state

    def _stepper(self, scope: Scope, x: Features) -> Stepper:
        widths, batch = [x.width, *[self.units] * (self.layers - 1)], tf.shape(x.values)[0]
        layers = [self._start(scope, f"layer{layer}/forward", width, batch) for layer, width in enumerate(widths)]

        def step(states: list[CellState], values: Tensor, is_token: Tensor) -> tuple[list[CellState], Tensor]:
            updated = []
            for (cell, _), old in zip(layers, states, strict=True):
                new = cell.step(old, cell.project(values), product)
                updated.append(tuple(map(partial(tf.where, is_token[:, None]), new, old)))
                values = new[-1]
            return updated, values

        return Stepper([state for _, state in layers], step)


def _reverse(values: Tensor, lengths: Tensor) -> Tensor:
    return tf.reverse_sequence(values, lengths, seq_axis=0, batch_axis=1)
