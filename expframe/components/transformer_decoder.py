from collections.abc import Sequence
from dataclasses import dataclass

from expframe.config.structure import Fraction
from expframe.contract.component import Scope
from expframe.contract.wires import Features, Loss, Prediction, Table
from expframe.core.tensorflow import Tensor, tf
from expframe.layers.search import Search, length_limits
from expframe.layers.token_output import TokenOutput, teacher_forcing, vocabulary_of
from expframe.layers.transformer import MASKED, Layers, Memory, TransformerSettings, padding_mask

_Source = tuple[list[Memory], Tensor]
"""Each layer's view of the memory, and its padding mask."""


@dataclass(frozen=True)
class TransformerDecoder(TransformerSettings):
    """A Transformer head that attends over `memory` [batch, time, n], and writes the text `target`.

    `embedding` is the table of the target's tokens. Search keeps the keys and values of earlier positions.
    """

    tie_output: bool = True
    """Use the embedding's table as the output weights."""
    label_smoothing: Fraction = 0.0
    """The share of each label that is spread over all tokens, in training."""

    def build(
        self, scope: Scope, memory: Features, embedding: Table, target: Features | None = None
    ) -> Loss | Prediction:
        vocabulary, layers = vocabulary_of(embedding, target), Layers(self, scope)
        memory = memory.as_vectors_over_time()
        views = [layers.memory(f"layer{layer}/attention", memory.values) for layer in range(self.layers)]
        source = views, padding_mask(memory)
        output = TokenOutput(scope, self.units, vocabulary, embedding if self.tie_output else None)
        if target:
            inputs, labels = teacher_forcing(target)
            time = tf.range(tf.shape(inputs)[1])
            causal = tf.where(time[:, None] >= time, 0.0, MASKED)
            vectors = self._read(layers, layers.entry(embedding.lookup(inputs)), causal, [None] * self.layers, source)[
                0
            ]
            return output.loss(vectors, labels, self.label_smoothing if scope.path == "train" else 0.0)

        def step(past: list[Memory], ids: Tensor, source: _Source) -> tuple[list[Memory], Tensor]:
            x = layers.entry(embedding.lookup(ids)[:, None], tf.shape(past[0].keys)[2])
            vectors, past = self._read(layers, x, 0.0, past, source)
            return past, vectors[:, 0]

        nothing = tf.zeros([tf.shape(memory.values)[0], self.heads, 0, self.units // self.heads])
        limits = length_limits(memory.lengths, vocabulary, scope.decode)
        start = [Memory(nothing, nothing)] * self.layers
        return Search(step, output.logits, start, source, limits, vocabulary).best(scope.decode)

    def _read(
        self, layers: Layers, x: Tensor, mask: Tensor, past: Sequence[Memory | None], source: _Source
    ) -> tuple[Tensor, list[Memory]]:
        (views, padding), seen = source, []
        rows, time = tf.unstack(tf.shape(x)[:2])
        for layer, view in enumerate(views):
            x, own = layers.self_attention(f"layer{layer}/self_attention", x, mask, past[layer])
            seen.append(own)
            # A sentence's hypotheses query its memory together, so beam search never copies the memory.
            x = tf.reshape(x, [tf.shape(padding)[0], -1, self.units])
            x = tf.reshape(layers.attention(f"layer{layer}/attention", x, view, padding), [rows, time, self.units])
            x = layers.feed_forward(f"layer{layer}/feed_forward", x)
        return layers.norm("norm", x), seen
