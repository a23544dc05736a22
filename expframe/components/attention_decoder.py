from dataclasses import dataclass
from typing import NamedTuple

from expframe.components.base import Component, Scope
from expframe.components.cells import CellKind, State, make_cell, matmul, swap_batch_and_time, unroll
from expframe.components.initializers import zeros
from expframe.components.search import Search, length_limits
from expframe.components.token_output import TokenOutput, teacher_forcing
from expframe.components.wires import Features, Loss, Prediction, Table
from expframe.config.structure import Count, Fraction
from expframe.core.tensorflow import Tensor, tf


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
        vocabulary = embedding.vocabulary
        if vocabulary is None or (target and target.vocabulary is not vocabulary):
            raise ValueError("`embedding` must be a table of the tokens of `target`. Check its `vocabulary`.")
        network = _Network(self, scope, memory, embedding.width)
        output = TokenOutput(scope, self.units, vocabulary, embedding if self.tie_output else None)
        if target:
            inputs, labels = teacher_forcing(target)
            vectors = network.read(embedding.lookup(tf.transpose(inputs)))
            return output.loss(vectors, labels, self.label_smoothing if scope.path == "train" else 0.0)

        def step(state: _State, ids: Tensor) -> tuple[_State, Tensor]:
            state = network.step(state, network.project(embedding.lookup(ids)))
            return state, output.logits(state.attended)

        limits = length_limits(memory.as_sequence().lengths, scope.decode)
        return Search(step, network.start, limits, vocabulary).best(scope.decode)


class _State(NamedTuple):
    layers: tuple[State, ...]
    attended: Tensor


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
        self._keys = matmul(values, key_kernel)
        self._padding = (mask[:, None] - 1) * 1e9
        # The context's share of the output is linear in the memory, so it is computed before the loop.
        self._values = matmul(values, scope.variable("attention/value", [memory.width, units]))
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
                embedded = unroll(cell, dropout(embedded, config.dropout), state)
            return dropout(self._attend(swap_batch_and_time(embedded)), config.dropout)
        ones = tf.ones([*tf.unstack(tf.shape(embedded)[:2]), config.units])
        masks = tuple(dropout(ones, config.dropout) for _ in self._cells)
        steps = (self.project(dropout(embedded, config.dropout)), masks)
        return swap_batch_and_time(tf.scan(lambda state, at: self.step(state, *at), steps, self.start).attended)

    def project(self, embedded: Tensor) -> Tensor:
        return matmul(embedded, self._token_kernel) + self._cells[0].bias

    def step(self, state: _State, projected: Tensor, masks: tuple[Tensor, ...] | None = None) -> _State:
        """`masks` has a dropout mask for what follows each layer."""

        def drop(values: Tensor, layer: int) -> Tensor:
            return values if masks is None else values * masks[layer]

        if self._config.input_feeding:
            projected += state.attended @ self._feed_kernel
        layers = [self._cells[0].step(state.layers[0], projected)]
        for below, cell in enumerate(self._cells[1:]):
            layers.append(cell.step(state.layers[below + 1], cell.project(drop(layers[below][-1], below))))
        # A sentence's hypotheses query its memory together, so beam search never copies the memory.
        queries = tf.reshape(layers[-1][-1], [tf.shape(self._keys)[0], -1, self._config.units])
        return _State(tuple(layers), drop(tf.reshape(self._attend(queries), [-1, self._config.units]), -1))

    def _attend(self, queries: Tensor) -> Tensor:
        """[batch, queries, units] -> the same."""
        weights = tf.nn.softmax(tf.matmul(queries, self._keys, transpose_b=True) + self._padding)
        return tf.tanh(weights @ self._values + matmul(queries, self._query_kernel))

    def _bridge(self, name: str, mean: Tensor) -> Tensor:
        kernel = self._scope.variable(f"{name}/kernel", [mean.shape[-1], self._config.units])
        return tf.tanh(mean @ kernel + self._scope.variable(f"{name}/bias", [self._config.units], zeros))
