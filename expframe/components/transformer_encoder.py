"""A Transformer encoder."""

from dataclasses import dataclass

from expframe.contract import Features, Scope
from expframe.layers.transformer import TransformerBlocks, TransformerSettings, padding_mask


@dataclass(frozen=True)
class TransformerEncoder(TransformerSettings):
    """Pre-norm self-attention with sinusoidal positions: [batch, time, n] -> [batch, time, units], zero at padding."""

    def build(self, scope: Scope, x: Features) -> Features:
        x = x.as_vectors_over_time()
        blocks, mask = TransformerBlocks(self, scope), padding_mask(x)
        values = blocks.input_layer(x.values)
        for layer in range(self.layers):
            values = blocks.self_attention(f"layer{layer}/self_attention", values, mask, past=None)[0]
            values = blocks.feed_forward(f"layer{layer}/feed_forward", values)
        return x.with_values(x.with_values(blocks.norm("norm", values)).padded_with(0.0))
