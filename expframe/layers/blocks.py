"""The one Transformer block that every pretrained family is a setting of. Values are [tokens, width]."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from expframe.contract import Initializer, Scope, Table, glorot, ones, zeros
from expframe.core import Tensor, tf
from expframe.huggingface.architecture import Architecture
from expframe.layers.activations import activate
from expframe.layers.feed_forward import matmul
from expframe.layers.gradients import with_gradient_in_training
from expframe.layers.transformer import KeyValues, standardise


class Blocks:
    """The parts of one stack of layers, an encoder or a decoder. Its variables' names begin with `prefix`."""

    def __init__(self, scope: Scope, architecture: Architecture, prefix: str = "") -> None:
        self.scope, self.architecture, self._prefix = scope, architecture, prefix
        self._variables: dict[str, Tensor] = {}

    def input_layer(self, words: Tensor, positions: Tensor, others: Sequence[Tensor] = ()) -> Tensor:
        """The first layer's input, from the tokens' rows, their `positions` [tokens], and `others` to add."""
        architecture = self.architecture
        if architecture.scaled_embeddings:
            words *= math.sqrt(architecture.width)
        x = sum(others, words)
        if architecture.position_encoding == "learned":
            x += self.table("positions", architecture.positions).lookup(positions + architecture.first_position)
        elif architecture.position_encoding == "sinusoidal":
            x += _sinusoids(positions, architecture.width)
        return self.dropout(self.norm("input/norm", x) if architecture.input_norm else x, architecture.input_dropout)

    def output_layer(self, x: Tensor) -> Tensor:
        return self.dropout(self.norm("norm", x), self.architecture.final_dropout) if self.architecture.pre_norm else x

    def attention(
        self, name: str, x: Tensor, attend: Callable[[Tensor], Tensor], residual: Tensor | None = None
    ) -> Tensor:
        """`attend` gives the heads' results, side by side. They are added to `residual`, which is `x` by default."""
        architecture = self.architecture
        # Where the input has a norm of its own, that serves the first layer.
        has_norm = architecture.pre_norm and not (architecture.input_norm and name == "layer0/attention")
        attended = attend(self.norm(f"{name}/norm", x) if has_norm else x)
        attended = self._affine(f"{name}/output", attended, architecture.width, architecture.attention_bias)
        x = (x if residual is None else residual) + self.dropout(attended, architecture.residual_dropout)
        return x if architecture.pre_norm else self.norm(f"{name}/norm", x)

    def project(self, name: str, x: Tensor, parts: int = 1) -> Tensor:
        """To queries, keys or values, or to as many `parts` side by side."""
        architecture = self.architecture
        return self._affine(name, x, parts * architecture.attention_width, architecture.attention_bias)

    def queries_keys_values(self, name: str, x: Tensor) -> list[Tensor]:
        if self.architecture.fused_attention:
            return tf.split(self.project(f"{name}/query_key_value", x, 3), 3, 1)
        return [self.project(f"{name}/{part}", x) for part in ("query", "key", "value")]

    def attend(self, queries: Tensor, memory: KeyValues, bias: Tensor) -> Tensor:
        """All are [batch, heads, time, head size], and `bias` is added to the scores [batch, heads, queries, keys]."""
        architecture, scores = self.architecture, tf.matmul(queries, memory.keys, transpose_b=True)
        if architecture.scaled_scores:
            scores *= (architecture.attention_width // architecture.heads) ** -0.5
        return self.dropout(tf.nn.softmax(scores + bias), architecture.attention_dropout) @ memory.values

    def relative_bias(self, offsets: Tensor) -> Tensor:
        """[heads, queries, keys], from each key's position less its query's."""
        architecture, farthest = self.architecture, self.architecture.relative_distance
        table = self.table("relative_bias", architecture.relative_buckets, architecture.heads)
        clipped = tf.clip_by_value(offsets, -farthest, farthest) + farthest
        return tf.transpose(table.lookup(tf.gather(_relative_buckets(architecture), clipped)), [2, 0, 1])

    def feed_forward(self, name: str, x: Tensor) -> Tensor:
        architecture, width = self.architecture, self.architecture.inner_width
        affine = partial(self._affine, bias=architecture.feed_forward_bias)
        activation = partial(activate, self.scope, architecture.activation)
        normed = self.norm(f"{name}/norm", x) if architecture.pre_norm else x
        if architecture.gate == "fused":
            inner, gate = tf.split(affine(f"{name}/inner", normed, 2 * width), 2, 1)
            inner = activation(inner) * gate
        else:
            inner = activation(affine(f"{name}/inner", normed, width))
            inner = inner * affine(f"{name}/gate", normed, width) if architecture.gate else inner
        result = affine(f"{name}/output", self.dropout(inner, architecture.inner_dropout), architecture.width)
        x += self.dropout(result, architecture.feed_forward_dropout)
        return x if architecture.pre_norm else self.norm(f"{name}/norm", x)

    def norm(self, name: str, x: Tensor) -> Tensor:
        architecture, shape = self.architecture, [self.architecture.width]
        normalise = partial(_root_mean_square if architecture.rms_norm else standardise, epsilon=architecture.epsilon)
        x = with_gradient_in_training(self.scope, normalise)(x) * self._variable(f"{name}/gain", shape, ones)
        return tf.nn.bias_add(x, self._variable(f"{name}/bias", shape, zeros)) if architecture.norm_bias else x

    def table(self, name: str, rows: int, width: int | None = None) -> Table:
        with tf.init_scope():
            return self.scope.table(self._prefix + name, rows, width or self.architecture.width)

    def dropout(self, x: Tensor, rate: float | None) -> Tensor:
        return self.scope.dropout(x, rate or 0.0, quick=True)

    def _affine(self, name: str, x: Tensor, width: int, bias: bool) -> Tensor:
        kernel = self._variable(f"{name}/kernel", [x.shape[-1], width])
        return matmul(x, kernel, self._variable(f"{name}/bias", [width], zeros) if bias else None)

    def _variable(self, name: str, shape: Sequence[int], initializer: Initializer = glorot) -> Tensor:
        if name not in self._variables:
            # Read once, and not at each step of a search.
            with tf.init_scope():
                self._variables[name] = self.scope.variable(self._prefix + name, shape, initializer)
        return self._variables[name]


def _root_mean_square(x: Tensor, epsilon: float) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """To a mean square of 1 along the last axis; and its gradient."""
    scale = tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + epsilon)
    result = x * scale
    return result, lambda gradient: (gradient - result * tf.reduce_mean(gradient * result, -1, keepdims=True)) * scale


def _sinusoids(positions: Tensor, width: int) -> Tensor:
    """[tokens, width]: all the sines, and then all the cosines."""
    angles = tf.cast(positions, tf.float64)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
    return tf.cast(tf.concat([tf.sin(angles), tf.cos(angles)[:, : width // 2]], 1), tf.float32)


def _relative_buckets(architecture: Architecture) -> list[int]:
    """The bucket of each offset from a query to a key, from the farthest before it to the farthest after it.

    Each direction that attention looks in has an equal share of the buckets. Half of a share are exact, and the others
    widen logarithmically.
    """
    farthest, share = architecture.relative_distance, architecture.relative_buckets // (1 if architecture.causal else 2)
    exact = share // 2

    def bucket(distance: int) -> int:
        if distance < exact:
            return distance
        # Base 2 is exact at the powers of 2, which is where the boundaries lie.
        return min(share - 1, exact + int(math.log2(distance / exact) / math.log2(farthest / exact) * (share - exact)))

    later = [0 if architecture.causal else share + bucket(distance) for distance in range(1, farthest + 1)]
    return [*map(bucket, range(farthest, -1, -1)), *later]
