"""A convolutional sentence encoder."""

from dataclasses import dataclass

from expframe.config.structure import Count
from expframe.contract import Component, Features, Scope, zeros
from expframe.core import Tensor, tf
from expframe.layers.feed_forward import Depth, matmul, pool_over_time


@dataclass(frozen=True)
class TextCNN(Component):
    """Convolutions with ReLU, and each filter's maximum over time: [batch, time, n] -> [batch, widths x filters].

    A filter sees every window that overlaps the sentence, with zeros beyond either end, so a sentence may be shorter
    than a filter. The variables for a width of 3 are `width3/kernel` [3, n, filters] and `width3/bias`.
    """

    widths: tuple[Depth, ...] = (3, 4, 5)
    """How many positions the filters span."""
    filters: Count = 100
    """The number of filters of each width."""

    def __post_init__(self) -> None:
        if not self.widths or len(set(self.widths)) < len(self.widths):
            raise ValueError(f"`widths` must list one or more different numbers, not {list(self.widths)}.")

    def build(self, scope: Scope, x: Features) -> Features:
        x.require_vectors()
        x = x.as_sequence()
        if x.values.shape.rank != 3:
            raise ValueError(f"it needs a vector at each position, not {x.values.shape[2:]}.")
        return Features(tf.concat([self._convolve_and_pool(scope, x, width) for width in self.widths], -1))

    def _convolve_and_pool(self, scope: Scope, x: Features, width: int) -> Tensor:
        kernel = scope.variable(f"width{width}/kernel", [width, x.width, self.filters])
        bias = scope.variable(f"width{width}/bias", [self.filters], zeros)
        values = x.padded_with(0.0)
        windows = tf.concat([tf.pad(values, [[0, 0], [width - 1 - at, at], [0, 0]]) for at in range(width)], -1)
        responses = matmul(windows, tf.reshape(kernel, [-1, self.filters]))
        counts = tf.sign(x.lengths) * tf.add(x.lengths, width - 1)
        # The bias and ReLU are monotonic, so they can be applied after pooling.
        return tf.nn.relu(pool_over_time(Features(responses, counts), "max") + bias)
