"""The layer between a pretrained encoder's first token and a classifier."""

from dataclasses import dataclass
from typing import Literal

from expframe.config.structure import Fraction
from expframe.contract import Component, Features, Scope, normal, zeros
from expframe.layers.activations import activate
from expframe.layers.blocks import Blocks
from expframe.layers.feed_forward import matmul
from expframe.layers.stack import EncoderOutput

# As transformers draws the weights of a new head.
_DEVIATION = 0.02


@dataclass(frozen=True)
class PreClassifier(Component):
    """The dense layer that transformers' classifier for an encoder's family has: [batch, n] -> [batch, n].

    Wire `x` to a `PretrainedEncoder`'s `first`. Its activation is tanh, or ReLU for DistilBERT; ModernBERT has its own
    and then a norm. Its variables are `kernel`, `bias` and any `norm/gain`, and they begin anew.
    """

    dropout: Fraction | Literal["auto"] = "auto"
    """The dropout rate on its output. `auto` is that of the model's config."""

    def build(self, scope: Scope, x: Features) -> Features:
        if not isinstance(x, EncoderOutput) or (architecture := x.architecture) is None or x.lengths is not None:
            raise ValueError("wire `x` to the output `first` of a PretrainedEncoder, or use a Dense in its place.")
        shape = [architecture.width] * 2
        values = matmul(x.values, scope.variable("kernel", shape, normal(_DEVIATION)))
        values = activate(scope, architecture.classifier_activation, values + scope.variable("bias", shape[1:], zeros))
        if architecture.classifier_norm:
            values = Blocks(scope, architecture).norm("norm", values)
        return Features(
            scope.dropout(values, architecture.classifier_dropout if self.dropout == "auto" else self.dropout)
        )
