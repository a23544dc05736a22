"""The parts that a Transformer's encoder and decoder share. Values are [batch, time, units] throughout."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np

from expframe.config.structure import Bounds, Count, Fraction
from expframe.contract import Component, Features, Scope, ones, zeros
from expframe.core import Tensor, tf
from expframe.layers.feed_forward import Depth, matmul
from expframe.layers.gradients import with_gradient_in_training

MASKED = -1e9
_EPSILON = 1e-5
# A relative bias is stored divided by this. It needs values of several units, which would take Adam thousands of steps.
_BIAS_GAIN = 8


@dataclass(frozen=True)
class TransformerSettings(Component):
    """The settings that the encoder and the decoder have in common."""

    units: Annotated[int, Bounds(at_least=1, below=10**7)] = 128
    """The width of each layer. An input of another width is projected to it."""
    layers: Depth = 4
    """The number of layers."""
    heads: Count = 4
    """The number of attention heads in each layer."""
    inner_units: Count = 256
    """The width inside each feed-forward block."""
    dropout: Fraction = 0.1
    """The dropout rate on the input, and on the result of each block."""
    relative_distance: Annotated[int, Bounds(at_least=0, below=10_000)] = field(default=0, kw_only=True)
    """Each head of self-attention learns a bias for each offset between two positions, up to this far. At first it
    favours near ones, so word order is learned much sooner."""

    def __post_init__(self) -> None:
        if self.units % self.heads:
            raise ValueError(f"`units` must be a multiple of `heads`, and {self.heads} does not divide {self.units}.")


class KeyValues(NamedTuple):
    """The keys and values that queries attend to: [batch, heads, time, units / heads] each."""

    keys: Tensor
    values: Tensor


class Past(NamedTuple):
    """What a causal Transformer has read so far."""

    layers: list[KeyValues]
    is_token: Tensor
    """[batch, time], false where a shorter prompt was padded."""

    @classmethod
    def empty(cls, batch: Tensor, layers: int, heads: int, head_size: int) -> "Past":
        nothing = tf.zeros([batch, heads, 0, head_size])
        return cls([KeyValues(nothing, nothing)] * layers, tf.zeros([batch, 0], tf.bool))

    @property
    def lengths(self) -> Tensor:
        return tf.reduce_sum(tf.cast(self.is_token, tf.int32), 1)

    @property
    def mask(self) -> Tensor:
        """[batch, 1, 1, time], to add to attention scores."""
        return tf.where(self.is_token, 0.0, MASKED)[:, None, None]


class TransformerBlocks:
    """Builds pre-norm residual blocks. Each method takes the `name` that prefixes its variables."""

    def __init__(self, settings: TransformerSettings, scope: Scope) -> None:
        self._settings, self._scope, self._units = settings, scope, settings.units
        self._variables: dict[str, Tensor] = {}

    def input_layer(self, x: Tensor, first_position: Tensor = 0) -> Tensor:
        """Adds position encodings after normalising, so that their effect does not depend on the embeddings' scale."""
        if x.shape[-1] != self._units:
            x = self._affine("input/projection", x, self._units)
        x = self.norm("input/norm", x) + _position_encodings(first_position + tf.range(tf.shape(x)[1]), self._units)
        return self._scope.dropout(x, self._settings.dropout)

    def norm(self, name: str, x: Tensor) -> Tensor:
        gain, bias = self._variable(f"{name}/gain", [self._units], ones), self._bias(name, self._units)
        return tf.nn.bias_add(with_gradient_in_training(self._scope, standardise)(x) * gain, bias)

    def feed_forward(self, name: str, x: Tensor) -> Tensor:
        inner = self._affine(f"{name}/inner", self.norm(f"{name}/norm", x), self._settings.inner_units)
        return self._residual(name, x, tf.nn.relu(inner))

    def self_attention(self, name: str, x: Tensor, mask: Tensor, past: KeyValues | None) -> tuple[Tensor, KeyValues]:
        """`mask` is added to the scores. Also returns the keys and values of `past`, extended by these positions."""
        queries, *own = self._split_heads(f"{name}/query_key_value", self.norm(f"{name}/norm", x), 3)
        memory = KeyValues(*(own if past is None else (tf.concat(pair, 2) for pair in zip(past, own, strict=True))))
        if self._settings.relative_distance:
            mask += self._relative_bias(name, tf.shape(x)[1], tf.shape(memory.keys)[2])
        return self._residual(name, x, self._attend(queries, memory, mask)), memory

    def project_memory(self, name: str, values: Tensor) -> KeyValues:
        return KeyValues(*self._split_heads(f"{name}/key_value", values, 2))

    def cross_attention(self, name: str, x: Tensor, memory: KeyValues, mask: Tensor) -> Tensor:
        (queries,) = self._split_heads(f"{name}/query", self.norm(f"{name}/norm", x), 1)
        return self._residual(name, x, self._attend(queries, memory, mask))

    def _relative_bias(self, name: str, queries: Tensor, keys: Tensor) -> Tensor:
        """[heads, queries, keys], where the queries are the last positions of the keys."""
        heads, farthest = self._settings.heads, self._settings.relative_distance
        initial = _favour_near_positions(heads, farthest).ravel() / _BIAS_GAIN
        bias = self._variable(f"{name}/relative_bias", initial.shape, lambda random, shape: initial)
        offsets = tf.clip_by_value(tf.range(keys) - tf.range(keys - queries, keys)[:, None], -farthest, farthest)
        places = (2 * farthest + 1) * tf.range(heads)[:, None, None] + farthest + offsets
        return tf.gather_nd(bias * _BIAS_GAIN, places[..., None])

    def _split_heads(self, name: str, x: Tensor, parts: int) -> list[Tensor]:
        heads, (batch, time) = self._settings.heads, tf.unstack(tf.shape(x)[:2])
        projected = self._affine(name, x, parts * self._units)
        split = tf.reshape(projected, [batch, time, parts, heads, self._units // heads])
        return list(tf.unstack(tf.transpose(split, [2, 0, 3, 1, 4])))

    def _attend(self, queries: Tensor, memory: KeyValues, mask: Tensor) -> Tensor:
        scores = tf.matmul(queries, memory.keys, transpose_b=True) * (self._units // self._settings.heads) ** -0.5
        attended = tf.transpose(tf.nn.softmax(scores + mask) @ memory.values, [0, 2, 1, 3])
        return tf.reshape(attended, [*tf.unstack(tf.shape(attended)[:2]), self._units])

    def _residual(self, name: str, x: Tensor, inner: Tensor) -> Tensor:
        return x + self._scope.dropout(self._affine(f"{name}/output", inner, self._units), self._settings.dropout)

    def _affine(self, name: str, x: Tensor, width: int) -> Tensor:
        kernel = self._variable(f"{name}/kernel", [x.shape[-1], width])
        return tf.nn.bias_add(matmul(x, kernel), self._bias(name, width))

    def _bias(self, name: str, width: int) -> Tensor:
        return self._variable(f"{name}/bias", [width], zeros)

    def _variable(self, name: str, *arguments: Any) -> Tensor:
        if name not in self._variables:
            # Read once, and not at each step of beam search.
            with tf.init_scope():
                self._variables[name] = self._scope.variable(name, *arguments)
        return self._variables[name]


def padding_mask(sequence: Features) -> Tensor:
    """[batch, 1, 1, time], to add to attention scores."""
    return tf.where(sequence.mask, 0.0, MASKED)[:, None, None]


def causal_mask(time: Tensor) -> Tensor:
    """[time, time], to add to attention scores. Padding comes last, so this hides it too."""
    return tf.where(tf.range(time)[:, None] >= tf.range(time), 0.0, MASKED)


def standardise(x: Tensor, epsilon: float = _EPSILON) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """To mean 0 and variance 1 along the last axis; and its gradient, in a third of the ops of the automatic one."""
    centred = x - _mean(x)
    scale = tf.math.rsqrt(_mean(tf.square(centred)) + epsilon)
    result = centred * scale
    return result, lambda gradient: (gradient - _mean(gradient) - result * _mean(gradient * result)) * scale


def _mean(x: Tensor) -> Tensor:
    return tf.reduce_mean(x, -1, keepdims=True)


def _favour_near_positions(heads: int, farthest: int) -> np.ndarray:
    """[heads, offsets]. One head looks at the token before and one at the next. The others look ever more widely."""
    head, offsets = np.arange(heads)[:, None], np.arange(-farthest, farthest + 1)
    centres = np.select([head == 0, head == 1], [-1, 1])
    slopes = 1.5 / 30 ** (np.maximum(head - 1, 0) / max(heads - 2, 1))
    return -slopes * np.abs(offsets - centres)


def _position_encodings(positions: Tensor, units: int) -> Tensor:
    """[..., units]: sines and cosines in turn, of wavelengths from 2 pi to 10,000 times that."""
    index = np.arange(units)
    frequencies, phases = np.float32(10_000.0 ** (-(index - index % 2) / units)), np.float32(index % 2 * np.pi / 2)
    return tf.sin(tf.cast(positions, tf.float32)[..., None] * frequencies + phases)
