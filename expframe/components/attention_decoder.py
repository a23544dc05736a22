"""A recurrent decoder with attention."""

from dataclasses import dataclass

from expframe.config.structure import Count, Fraction
from expframe.contract import Component, Features, Loss, Prediction, Scope, Table
from expframe.core import Tensor, tf
from expframe.layers.feed_forward import Depth
from expframe.layers.loops import multiply, multiply_single_rows
from expframe.layers.recurrent import CELLS, AttentionMemory, AttentionRNN, AttentionState, CellKind
from expframe.layers.search import StepDecoder, generate, length_limits
from expframe.layers.token_output import TokenOutput, target_vocabulary, teacher_forcing


@dataclass(frozen=True)
class AttentionDecoder(Component):
    """A recurrent head that generates the text `target`, with multiplicative attention over `memory` [batch, time, n].

    `embedding` is the table of the target's tokens. The initial state is computed from the mean of the memory.
    """

    cell: CellKind = "lstm"
    """The kind of cell."""
    units: Count = 256
    """The size of each cell's state."""
    layers: Depth = 1
    """The number of stacked layers."""
    input_feeding: bool = True
    """Feed each step's attention output into the next step."""
    tie_output: bool = False
    """Use the embedding's table as the output weights."""
    label_smoothing: Fraction = 0.0
    """The fraction of each label's probability that is spread over all tokens, in training."""
    dropout: Fraction = 0.0
    """The dropout rate on the memory, the input of each layer and the attention output."""

    def build(
        self, scope: Scope, memory: Features, embedding: Table, target: Features | None = None
    ) -> Loss | Prediction:
        vocabulary, units = target_vocabulary(embedding, target), self.units
        widths = [embedding.width + (units if self.input_feeding else 0), *[units] * (self.layers - 1)]
        cells = [CELLS[self.cell](scope, f"layer{layer}", width, units) for layer, width in enumerate(widths)]
        rnn = AttentionRNN(scope, memory, cells, embedding.width, units, self.dropout)
        output = TokenOutput.create(scope, units, vocabulary, embedding if self.tie_output else None)
        limits = length_limits(memory.as_sequence().lengths, vocabulary, scope.decode)
        if target:
            inputs, labels = teacher_forcing(target)
            vectors = rnn.run(embedding.lookup(tf.transpose(inputs)))
            return output.loss(vectors, labels, self.label_smoothing if scope.path == "train" else 0.0, limits)

        matmul = multiply_single_rows if scope.decode.hypotheses == 1 else multiply

        def step(state: AttentionState, ids: Tensor, memory: AttentionMemory) -> tuple[AttentionState, Tensor]:
            return rnn.step(state, rnn.project(embedding.lookup(ids)), memory, matmul)

        return generate(scope, StepDecoder.writing(vocabulary, step, output, rnn.initial_state, rnn.memory, limits))
