from dataclasses import dataclass

from expframe.contract.component import Scope
from expframe.contract.wires import Features
from expframe.layers.transformer import Layers, TransformerSettings, padding_mask


@dataclass(frozen=True)
class TransformerEncoder(TransformerSettings):
    """Self-attention layers with sinusoidal positions: [batch, time, n] -> [batch, time, units], zero past each length.

    Each block normalises its input.
    """

    def build(self, scope: Scope, x: Features) -> Features:
        x = x.as_vectors_over_time()
        layers, mask = Layers(self, scope), padding_mask(x)
        values = layers.entry(x.values)
        for layer in range(self.layers):
            values = layers.self_attention(f"layer{layer}/self_attention", values, mask)[0]
            values = layers.feed_forward(f"layer{layer}/feed_forward", values)
        return x.with_values(x.with_values(layers.norm("norm", values)).padded_with(0.0))
