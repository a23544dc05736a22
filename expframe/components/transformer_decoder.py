"""A Transformer decoder."""

from collections.abc import Sequence
from dataclasses import dataclass

from expframe.config.structure import Fraction
from expframe.contract import Features, Loss, Prediction, Scope, Table
from expframe.core import Tensor, tf
from expframe.layers.search import StepDecoder, generate, length_limits
from expframe.layers.token_output import TokenOutput, target_vocabulary, teacher_forcing
from expframe.layers.transformer import KeyValues, TransformerBlocks, TransformerSettings, causal_mask, padding_mask

_Memory = tuple[list[KeyValues], Tensor]
"""The memory's keys and values for each layer, and its padding mask."""


@dataclass(frozen=True)
class TransformerDecoder(TransformerSettings):
    """A Transformer head that generates the text `target`, with attention over `memory` [batch, time, n].

    `embedding` is the table of the target's tokens. Beam search caches the keys and values of earlier positions.
    """

    tie_output: bool = True
    """Use the embedding's table as the output weights."""
    label_smoothing: Fraction = 0.0
    """The fraction of each label's probability that is spread over all tokens, in training."""

    def build(
        self, scope: Scope, memory: Features, embedding: Table, target: Features | None = None
    ) -> Loss | Prediction:
        vocabulary, blocks = target_vocabulary(embedding, target), TransformerBlocks(self, scope)
        memory = memory.as_vectors_over_time()
        projected = [blocks.project_memory(f"layer{layer}/attention", memory.values) for layer in range(self.layers)]
        source = projected, padding_mask(memory)
        output = TokenOutput.create(scope, self.units, vocabulary, embedding if self.tie_output else None)
        limits = length_limits(memory.lengths, vocabulary, scope.decode)
        if target:
            inputs, labels = teacher_forcing(target)
            x = blocks.input_layer(embedding.lookup(inputs))
            vectors, _ = self._run_layers(blocks, x, causal_mask(tf.shape(inputs)[1]), [None] * self.layers, source)
            return output.loss(vectors, labels, self.label_smoothing if scope.path == "train" else 0.0, limits)

        def step(past: list[KeyValues], ids: Tensor, source: _Memory) -> tuple[list[KeyValues], Tensor]:
            x = blocks.input_layer(embedding.lookup(ids)[:, None], tf.shape(past[0].keys)[2])
            vectors, past = self._run_layers(blocks, x, 0.0, past, source)
            return past, vectors[:, 0]

        empty = tf.zeros([tf.shape(memory.values)[0], self.heads, 0, self.units // self.heads])
        start = [KeyValues(empty, empty)] * self.layers
        return generate(scope, StepDecoder.writing(vocabulary, step, output, start, source, limits))

    def _run_layers(
        self, blocks: TransformerBlocks, x: Tensor, mask: Tensor, past: Sequence[KeyValues | None], source: _Memory
    ) -> tuple[Tensor, list[KeyValues]]:
        (memories, padding), caches = source, []
        rows, time = tf.unstack(tf.shape(x)[:2])
        for layer, memory in enumerate(memories):
            x, cache = blocks.self_attention(f"layer{layer}/self_attention", x, mask, past[layer])
            caches.append(cache)
            # A sentence's hypotheses query its memory together, so beam search never copies the memory.
            x = tf.reshape(x, [tf.shape(padding)[0], -1, self.units])
            x = blocks.cross_attention(f"layer{layer}/attention", x, memory, padding)
            x = blocks.feed_forward(f"layer{layer}/feed_forward", tf.reshape(x, [rows, time, self.units]))
        return blocks.norm("norm", x), caches
