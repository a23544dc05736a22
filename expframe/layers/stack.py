"""Runs a pretrained stack over whole texts: an encoder, or a decoder that is given its answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from expframe.contract import Features
from expframe.core import Tensor, tf
from expframe.huggingface.architecture import Architecture, Rotary
from expframe.layers.blocks import Blocks
from expframe.layers.packing import Packing
from expframe.layers.transformer import MASKED, KeyValues, causal_mask, padding_mask

Lookup = Callable[[Tensor], Tensor]
"""Ids [tokens] -> their rows [tokens, width]."""


@dataclass(frozen=True, eq=False)
class EncoderOutput(Features):
    """Features that say which architecture they come from, for the layers that must match it."""

    architecture: Architecture | None = None


class Memory(NamedTuple):
    """An encoder's output, as a decoder attends to it."""

    layers: list[KeyValues]
    bias: Tensor
    """[batch, 1, 1, time], which hides the padding."""


class Stack:
    """Builds the layers over one batch of ids. Values are [tokens, width], without padding, except in attention."""

    def __init__(self, blocks: Blocks, ids: Features, memory: Memory | None = None) -> None:
        self._blocks, self._architecture, self._ids, self._memory = blocks, blocks.architecture, ids, memory
        self.packing = Packing(blocks.scope, ids, self._architecture.heads)
        self.keys_and_values: dict[int, KeyValues] = {}
        """Of each layer's self-attention, once it is built. A search goes on from them."""
        self._head_size = self._architecture.attention_width // self._architecture.heads
        self._positions = tf.range(tf.shape(ids.values)[1])
        # Layers that have the same settings share these.
        self._score_bias, self._rotation = cache(self._make_score_bias), cache(self._make_rotation)

    def run(self, lookup: Lookup) -> Tensor:
        """Every token's vector."""
        x = self._embed(lookup, ())
        for layer in range(self._architecture.layers):
            x = self._layer(layer, x)
        return self._blocks.output_layer(x)

    def encode(self, types: Tensor) -> tuple[Tensor, Tensor]:
        """From each token's type [batch, time]: every token's vector [batch, time, width], and the first's alone."""
        architecture, blocks = self._architecture, self._blocks
        table, count = blocks.table("table", architecture.rows), architecture.types
        others = [blocks.table("types", count).lookup(self.packing.pack(tf.minimum(types, count - 1)))] if count else []
        x = self._embed(table.lookup, others)
        for layer in range(architecture.layers - 1):
            x = self._layer(layer, x)
        # TensorFlow runs only what is fetched, so a model that reads just the first token skips most of a layer.
        outputs = [self._layer(architecture.layers - 1, x, first_only) for first_only in (False, True)]
        every, first = map(blocks.output_layer, outputs)
        return self.packing.unpack(every), first

    def as_memory(self, vectors: Tensor, decoder: Blocks) -> Memory:
        """What each layer of a decoder attends to, from the result of `run`."""
        packing, layers = Packing(decoder.scope, self._ids, decoder.architecture.heads), []
        for layer in range(decoder.architecture.layers):
            parts = (decoder.project(f"layer{layer}/cross_attention/{part}", vectors) for part in ("key", "value"))
            layers.append(KeyValues(*map(packing.split_heads, parts)))
        return Memory(layers, padding_mask(self._ids))

    def _embed(self, lookup: Lookup, others: Sequence[Tensor]) -> Tensor:
        ids, pack = self._ids.values, self.packing.pack
        if (padding := self._architecture.padding_id) is None:
            positions = tf.broadcast_to(self._positions, tf.shape(ids))
        else:
            is_token = tf.cast(tf.not_equal(ids, padding), tf.int32)
            positions = tf.cumsum(is_token, 1) * is_token - 1
        return self._blocks.input_layer(lookup(pack(ids)), pack(positions), others)

    def _layer(self, layer: int, x: Tensor, first_only: bool = False) -> Tensor:
        blocks, attend = self._blocks, partial(self._self_attention, layer, first_only)
        x = blocks.attention(f"layer{layer}/attention", x, attend, self.packing.first(x) if first_only else None)
        if self._memory:
            x = blocks.attention(f"layer{layer}/cross_attention", x, partial(self._attend_to, self._memory, layer))
        return blocks.feed_forward(f"layer{layer}/feed_forward", x)

    def _self_attention(self, layer: int, first_only: bool, x: Tensor) -> Tensor:
        architecture, blocks, packing = self._architecture, self._blocks, self.packing
        name, rotary = f"layer{layer}/attention", architecture.rotary[layer] if architecture.rotary else None
        if first_only and not architecture.fused_attention:
            queries = blocks.project(f"{name}/query", packing.first(x))
            keys, values = (blocks.project(f"{name}/{part}", x) for part in ("key", "value"))
        else:
            queries, keys, values = blocks.queries_keys_values(name, x)
            queries = packing.first(queries) if first_only else queries
        own = KeyValues(self._rotate(packing.split_heads(keys), rotary), packing.split_heads(values))
        self.keys_and_values[layer], bias = own, self._score_bias(rotary.window if rotary else None)
        if first_only:
            # Position 0 is not rotated.
            queries = tf.reshape(queries, [-1, architecture.heads, 1, self._head_size])
            return tf.reshape(blocks.attend(queries, own, bias[:, :, :1]), [-1, architecture.attention_width])
        attended = blocks.attend(self._rotate(packing.split_heads(queries), rotary), own, bias)
        return packing.join_heads(attended, architecture.attention_width)

    def _attend_to(self, memory: Memory, layer: int, x: Tensor) -> Tensor:
        queries = self.packing.split_heads(self._blocks.project(f"layer{layer}/cross_attention/query", x))
        attended = self._blocks.attend(queries, memory.layers[layer], memory.bias)
        return self.packing.join_heads(attended, self._architecture.attention_width)

    def _make_score_bias(self, window: int | None) -> Tensor:
        """What is added to attention's scores [batch, heads, queries, keys]."""
        offsets = self._positions - self._positions[:, None]
        bias = causal_mask(tf.size(self._positions)) if self._architecture.causal else padding_mask(self._ids)
        if window is not None:
            bias += tf.where(tf.abs(offsets) <= window, 0.0, MASKED)
        return bias + self._blocks.relative_bias(offsets) if self._architecture.relative_buckets else bias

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


def at_word_starts(output: Features, starts: Tensor) -> Features:
    """The vector of each word's first subword. `starts` [batch, words] has their positions, and is -1 at padding."""
    is_word = starts >= 0
    vectors = tf.gather(output.values, tf.clip_by_value(starts, 0, tf.shape(output.values)[1] - 1), batch_dims=1)
    values = tf.where(is_word[..., None], vectors, 0.0)
    return replace(output, values=values, lengths=tf.reduce_sum(tf.cast(is_word, tf.int32), 1))
