from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from expframe.config.structure import Count, Fraction
from expframe.contract.component import Component, Scope
from expframe.contract.initializers import zeros
from expframe.contract.wires import Features, Loss, Prediction, Table
from expframe.core.tensorflow import Tensor, tf
from expframe.layers.cells import CellKind, State, make_cell, matmul, swap_batch_and_time, unroll
from expframe.layers.recurrence import Times, scan
from expframe.layers.search import Search, length_limits
from expframe.layers.token_output import TokenOutput, teacher_forcing, vocabulary_of


@dataclass(frozen=True)
class AttentionDecoder(Component):
    """A recurrent head with multiplicative attention over `memory` [batch, time, n], that writes the text `target`.

    `embedding` is the table of the target's tokens. The first state is computed from the mean of the memory.
    """

    cell: CellKind = "lstm"
    """The kind of cell."""
    units: Count = 256
    """The size of a cell."""
    layers: Count = 1
    """How many are stacked."""
    input_feeding: bool = True
    """Give each step the attention's result from the step before."""
    tie_output: bool = False
    """Use the embedding's table as the output weights."""
    label_smoothing: Fraction = 0.0
    """The share of each label that is spread over all tokens, in training."""
    dropout: Fraction = 0.0
    """On the memory, the input of each layer and the attention's result."""

    def build(
        self, scope: Scope, memory: Features, embedding: Table, target: Features | None = None
    ) -> Loss | Prediction:
        vocabulary = vocabulary_of(embedding, target)
        network = _Network(self, scope, memory, embedding.width)
        output = TokenOutput(scope, self.units, vocabulary, embedding if self.tie_output else None)
        if target:
            inputs, labels = teacher_forcing(target)
            vectors = network.read(embedding.lookup(tf.transpose(inputs)))
            return output.loss(vectors, labels, self.label_smoothing if scope.path == "train" else 0.0)

        def step(state: _State, ids: Tensor, source: _Source) -> tuple[_State, Tensor]:
            state = network.step(state, network.project(embedding.lookup(ids)), source, tf.matmul)
            return state, state.attended

        limits = length_limits(memory.as_sequence().lengths, vocabulary, scope.decode)
        return Search(step, output.logits, network.start, network.source, limits, vocabulary).best(scope.decode)


class _State(NamedTuple):
    layers: tuple[State, ...]
    attended: Tensor


class _Source(NamedTuple):
    keys: Tensor
    """[batch, units, time]."""
    values: Tensor
    """[batch, time, units]."""
    padding: Tensor


class _Network:
    """The decoder's layers, attending over one batch."""

    def __init__(self, config: AttentionDecoder, scope: Scope, memory: Features, width: int) -> None:
        self._config, self._scope, units = config, scope, config.units
        widths = [width + units * config.input_feeding, *[units] * (config.layers - 1)]
        self._cells = [make_cell(config.cell, scope, f"layer{i}", n, units) for i, n in enumerate(widths)]
        self._token_kernel, self._feed_kernel = tf.split(self._cells[0].input_kernel, [width, widths[0] - width])

        key_kernel = scope.variable("attention/key", [memory.width, units])
        mask = tf.cast(memory.mask, tf.float32)
        values = scope.dropout(memory.values, config.dropout) * mask[..., None]
        keys = tf.transpose(matmul(values, key_kernel), [0, 2, 1])
        # The context's share of the output is linear in the memory, so it is computed before the loop.
        shares = matmul(values, scope.variable("attention/value", [memory.width, units]))
        self.source = _Source(keys, shares, (mask[:, None] - 1) * 1e9)
        self._query_kernel = scope.variable("attention/query", [units, units])

        mean = tf.reduce_sum(values, 1) / tf.maximum(tf.reduce_sum(mask, 1, keepdims=True), 1.0)
        self.start = _State(
            tuple(
                tuple(self._bridge(f"layer{i}/bridge_{part}", mean) for part in cell.state_parts)
                for i, cell in enumerate(self._cells)
            ),
            tf.zeros([tf.shape(mean)[0], units]),
        )

    def read(self, embedded: Tensor) -> Tensor:
        """Teacher forcing: [time, batch, width] -> [batch, time, units]."""
        config, dropout = self._config, self._scope.dropout
        if not config.input_feeding:
            for cell, state in zip(self._cells, self.start.layers, strict=True):
                embedded = unroll(self._scope, cell, dropout(embedded, config.dropout), state)
            queries = swap_batch_and_time(embedded)
            attended = tf.tanh(_context(queries, self.source, tf.matmul) + matmul(queries, self._query_kernel))
            return dropout(attended, config.dropout)
        ones = tf.ones([*tf.unstack(tf.shape(embedded)[:2]), config.units])
        masks = tuple(dropout(ones, config.dropout) for _ in self._cells)
        steps = (self.project(dropout(embedded, config.dropout)), masks)
        matrices = [self._feed_kernel, self._query_kernel, self.source.keys, self.source.values]
        matrices += [kernel for cell in self._cells for kernel in cell.kernels]

        def step(state: _State, now: tuple[Tensor, Sequence[Tensor]], times: Times) -> tuple[_State, Tensor]:
            state = self.step(state, now[0], self.source, times, now[1])
            return state, state.attended

        return swap_batch_and_time(scan(step, steps, self.start, matrices if self._scope.path == "train" else ()))

    def project(self, embedded: Tensor) -> Tensor:
        return tf.nn.bias_add(matmul(embedded, self._token_kernel), self._cells[0].bias)

    def step(
        self, state: _State, projected: Tensor, source: _Source, times: Times, masks: Sequence[Tensor] = ()
    ) -> _State:
        """`masks` has a dropout mask for what follows each layer."""

        def drop(values: Tensor, layer: int) -> Tensor:
            return values * masks[layer] if masks else values

        if self._config.input_feeding:
            projected = tf.add_n([projected, times(state.attended, self._feed_kernel)])
        layers = [self._cells[0].step(state.layers[0], projected, times)]
        for below, cell in enumerate(self._cells[1:]):
            layers.append(cell.step(state.layers[below + 1], cell.project(drop(layers[below][-1], below)), times))
        query, units = layers[-1][-1], self._config.units
        # A sentence's hypotheses query its memory together, so beam search never copies the memory.
        context = _context(tf.reshape(query, [tf.shape(source.keys)[0], -1, units]), source, times)
        attended = tf.tanh(tf.add_n([tf.reshape(context, [-1, units]), times(query, self._query_kernel)]))
        return _State(tuple(layers), drop(attended, -1))

    def _bridge(self, name: str, mean: Tensor) -> Tensor:
        kernel = self._scope.variable(f"{name}/kernel", [mean.shape[-1], self._config.units])
        return tf.tanh(mean @ kernel + self._scope.variable(f"{name}/bias", [self._config.units], zeros))


def _context(queries: Tensor, source: _Source, times: Times) -> Tensor:
    """[batch, queries, units] -> the same."""
    return times(tf.nn.softmax(times(queries, source.keys) + source.padding), source.values)
