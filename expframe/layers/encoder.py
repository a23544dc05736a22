"""The one Transformer encoder that every pretrained family is a setting of."""

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from expframe.contract import Features, Scope, ones, zeros
from expframe.core import Tensor, tf
from expframe.huggingface.architecture import Architecture, Rotary
from expframe.layers.activations import activate
from expframe.layers.feed_forward import matmul
from expframe.layers.gradients import with_gradient_in_training
from expframe.layers.packing import Packing
from expframe.layers.transformer import MASKED, padding_mask, standardise

_FARTHEST_BUCKETED = 128


@dataclass(frozen=True, eq=False)
class EncoderOutput(Features):
    """Features that say which architecture they come from, for the layers that must match it."""

    architecture: Architecture | None = None


def layer_norm(scope: Scope, name: str, x: Tensor, architecture: Architecture) -> Tensor:
    shape = [architecture.width]
    x = with_gradient_in_training(scope, partial(standardise, epsilon=architecture.epsilon))(x)
    x *= scope.variable(f"{name}/gain", shape, ones)
    return tf.nn.bias_add(x, scope.variable(f"{name}/bias", shape, zeros)) if architecture.norm_bias else x


class Encoder:
    """Builds the encoder over one batch of ids. Values are [tokens, width], without padding, except in attention."""

    def __init__(self, scope: Scope, architecture: Architecture, ids: Features) -> None:
        self._scope, self._architecture, self._ids = scope, architecture, ids
        self._packing = Packing(scope, ids, architecture.heads)
        self._dropout = partial(scope.dropout, quick=True)
        self._head_size = architecture.width // architecture.heads
        self._positions = tf.range(tf.shape(ids.values)[1])
        # Layers that have the same settings share these.
        self._score_bias, self._rotation = cache(self._make_score_bias), cache(self._make_rotation)

    def build(self, types: Tensor) -> tuple[Tensor, Tensor]:
        """From each token's type [batch, time]: every token's vector [batch, time, width], and the first's alone."""
        x = self._embed(types)
        for layer in range(self._architecture.layers - 1):
            x = self._layer(layer, x)
        # TensorFlow runs only what is fetched, so a model that reads just the first token skips most of a layer.
        outputs = [self._layer(self._architecture.layers - 1, x, first_only) for first_only in (False, True)]
        every, first = (self._norm("norm", x) if self._architecture.pre_norm else x for x in outputs)
        return self._packing.unpack(every), first

    def _embed(self, types: Tensor) -> Tensor:
        architecture, ids = self._architecture, self._ids.values
        tables = {"table": (architecture.rows, ids)}
        if architecture.types:
            tables["types"] = architecture.types, tf.minimum(types, architecture.types - 1)
        if (padding := architecture.padding_position) is not None:
            is_token = tf.cast(tf.not_equal(ids, padding), tf.int32)
            tables["positions"] = architecture.positions, tf.cumsum(is_token, 1) * is_token + padding
        elif not architecture.rotary:
            tables["positions"] = architecture.positions, tf.broadcast_to(self._positions, tf.shape(ids))
        words, *others = (
            self._scope.table(name, rows, architecture.width).lookup(self._packing.pack(indices))
            for name, (rows, indices) in tables.items()
        )
        return self._dropout(self._norm("input/norm", sum(others, words)), architecture.input_dropout)

    def _layer(self, layer: int, x: Tensor, first_only: bool = False) -> Tensor:
        architecture, dropout = self._architecture, self._dropout
        pre_norm, rotary = architecture.pre_norm, architecture.rotary[layer] if architecture.rotary else None

        name = f"layer{layer}/attention"
        # The input's own norm serves the first layer.
        normed = self._norm(f"{name}/norm", x) if pre_norm and layer else x
        attended = self._attention(name, normed, rotary, first_only)
        x = (self._packing.first(x) if first_only else x) + dropout(attended, architecture.residual_dropout)
        x = x if pre_norm else self._norm(f"{name}/norm", x)

        name = f"layer{layer}/feed_forward"
        x += self._feed_forward(name, self._norm(f"{name}/norm", x) if pre_norm else x)
        return x if pre_norm else self._norm(f"{name}/norm", x)

    def _attention(self, name: str, x: Tensor, rotary: Rotary | None, first_only: bool) -> Tensor:
        architecture, packing = self._architecture, self._packing
        width, affine = architecture.width, partial(self._affine, bias=architecture.attention_bias)
        if architecture.fused_attention:
            queries, keys, values = tf.split(affine(f"{name}/query_key_value", x, 3 * width), 3, 1)
            queries = packing.first(queries) if first_only else queries
        else:
            queries = affine(f"{name}/query", packing.first(x) if first_only else x, width)
            keys, values = affine(f"{name}/key", x, width), affine(f"{name}/value", x, width)
        keys, values = packing.split_heads(keys), packing.split_heads(values)
        bias = self._score_bias(rotary.window if rotary else None)
        if first_only:
            # Position 0 is not rotated.
            queries, bias = tf.reshape(queries, [-1, architecture.heads, 1, self._head_size]), bias[:, :, :1]
        else:
            queries = self._rotate(packing.split_heads(queries), rotary)
        scores = tf.matmul(queries, self._rotate(keys, rotary), transpose_b=True) * self._head_size**-0.5 + bias
        attended = self._dropout(tf.nn.softmax(scores), architecture.attention_dropout) @ values
        joined = tf.reshape(attended, [-1, width]) if first_only else packing.join_heads(attended, width)
        return affine(f"{name}/output", joined, width)

    def _feed_forward(self, name: str, x: Tensor) -> Tensor:
        architecture, dropout = self._architecture, self._dropout
        affine = partial(self._affine, bias=architecture.feed_forward_bias)
        activation = partial(activate, self._scope, architecture.activation)
        if architecture.gated:
            inner, gate = tf.split(affine(f"{name}/inner", x, 2 * architecture.inner_width), 2, 1)
            gated = dropout(activation(inner) * gate, architecture.gate_dropout)
            return affine(f"{name}/output", gated, architecture.width)
        inner = activation(affine(f"{name}/inner", x, architecture.inner_width))
        return dropout(affine(f"{name}/output", inner, architecture.width), architecture.residual_dropout)

    def _affine(self, name: str, x: Tensor, width: int, bias: bool) -> Tensor:
        kernel = self._scope.variable(f"{name}/kernel", [x.shape[-1], width])
        return matmul(x, kernel, self._scope.variable(f"{name}/bias", [width], zeros) if bias else None)

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return layer_norm(self._scope, name, x, self._architecture)

    def _make_score_bias(self, window: int | None) -> Tensor:
        """What is added to attention's scores [batch, heads, queries, keys]."""
        architecture, bias = self._architecture, padding_mask(self._ids)
        offsets = self._positions - self._positions[:, None]
        if window is not None:
            bias += tf.where(tf.abs(offsets) <= window, 0.0, MASKED)
        if buckets := architecture.relative_buckets:
            table = self._scope.table("relative_bias", buckets, architecture.heads)
            clipped = tf.clip_by_value(offsets, -_FARTHEST_BUCKETED, _FARTHEST_BUCKETED) + _FARTHEST_BUCKETED
            bias += tf.transpose(table.lookup(tf.gather(_relative_buckets(buckets), clipped)), [2, 0, 1])
        return bias

    def _make_rotation(self, theta: float) -> tuple[Tensor, Tensor]:
        """The cosines and sines [time, head size] of the angles by which the two halves of a head turn."""
        frequencies = 1 / np.float32(theta ** (np.arange(0, self._head_size, 2) / self._head_size))
        angles = tf.cast(self._positions, tf.float32)[:, None] * np.tile(frequencies, 2)
        return tf.cos(angles), tf.sin(angles)

    def _rotate(self, x: Tensor, rotary: Rotary | None) -> Tensor:
        if rotary is None:
            return x
        (cosines, sines), (low, high) = self._rotation(rotary.theta), tf.split(x, 2, -1)
        return x * cosines + tf.concat([-high, low], -1) * sines


def _relative_buckets(count: int) -> list[int]:
    """The bucket of each offset from a query to a key, from the farthest before it to the farthest after it.

    Each direction has half of the buckets. Half of those are exact, and the others widen logarithmically.
    """
    half, exact = count // 2, count // 4

    def bucket(distance: int) -> int:
        if distance < exact:
            return distance
        # Base 2 is exact at the powers of 2, which is where the boundaries lie.
        share = math.log2(distance / exact) / math.log2(_FARTHEST_BUCKETED / exact)
        return min(half - 1, exact + int(share * (half - exact)))

    offsets = range(-_FARTHEST_BUCKETED, _FARTHEST_BUCKETED + 1)
    return [bucket(abs(offset)) + (half if offset > 0 else 0) for offset in offsets]
