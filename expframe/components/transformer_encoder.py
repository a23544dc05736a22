"""A Transformer encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from expframe.contract import Features, Scope
from expframe.contract.wires import Stepper
from expframe.core import Tensor, tf
from expframe.layers.stepping import stepwise
from expframe.layers.transformer import (
    KeyValues,
    Past,
    TransformerBlocks,
    TransformerSettings,
    causal_mask,
    padding_mask,
)


@dataclass(frozen=True)
class TransformerEncoder(TransformerSettings):
    """Pre-norm self-attention with sinusoidal positions: [batch, time, n] -> [batch, time, units], zero at padding."""

    causal: bool = False
    """Let each position see only itself and those before it, as in a language model."""

    def build(self, scope: Scope, x: Features) -> Features:
        sequence, blocks = x.as_vectors_over_time(), TransformerBlocks(self, scope)
        mask = causal_mask(tf.shape(x.values)[1]) if self.causal else padding_mask(sequence)
        values, _ = self._run_layers(blocks, blocks.input_layer(sequence.values), mask, [None] * self.layers)
        output = sequence.with_values(sequence.with_values(values).padded_with(0.0))
        return stepwise(output, x, partial(self._stepper, blocks, tf.shape(x.values)[0])) if self.causal else output

    def _run_layers(
        self, blocks: TransformerBlocks, x: Tensor, mask: Tensor, past: Sequence[KeyValues | None]
    ) -> tuple[Tensor, list[KeyValues]]:
        caches = []
        for layer in range(self.layers):
            x, cache = blocks.self_attention(f"layer{layer}/self_attention", x, mask, past[layer])
            x = blocks.feed_forward(f"layer{layer}/feed_forward", x)
            caches.append(cache)
        return blocks.norm("norm", x), caches

    def _stepper(self, blocks: TransformerBlocks, batch: Tensor) -> Stepper:
        def step(past: Past, x: Tensor, is_token: Tensor) -> tuple[Past, Tensor]:
            now = Past([], tf.concat([past.is_token, is_token[:, None]], 1))
            x = blocks.input_layer(x[:, None], past.lengths[:, None])
            x, caches = self._run_layers(blocks, x, now.mask, past.layers)
            return now._replace(layers=caches), x[:, 0]

        return Stepper(Past.empty(batch, self.layers, self.heads, self.units // self.heads), step)
