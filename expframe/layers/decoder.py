"""A pretrained decoder with its output layer: the loss of given texts, and steps for a search."""

from dataclasses import replace
from functools import cached_property, partial

from expframe.contract import Features, Loss, Scope, zeros
from expframe.core import Tensor, tf, v1
from expframe.huggingface.generation import Generation
from expframe.huggingface.generators import Generator
from expframe.layers.blocks import Blocks
from expframe.layers.search import NO_TOKEN, StepDecoder, right_aligned
from expframe.layers.stack import Memory, Stack
from expframe.layers.token_output import TokenOutput
from expframe.layers.transformer import KeyValues, Past


class Decoder:
    """The decoder of a `Generator`, and the table of tokens that an encoder shares with it."""

    def __init__(self, scope: Scope, generator: Generator) -> None:
        self._architecture = architecture = generator.decoder
        self.blocks = Blocks(scope, architecture, generator.decoder_prefix)
        self._generator, self._scale, self._padding = generator, generator.output_scale, generator.padding_id
        self._table = scope.table("table", architecture.rows, architecture.width)
        self._tied = self._table.matrix() if generator.tied else None

    @cached_property
    def _output(self) -> TokenOutput:
        """Made when it is needed, as a model that only encodes would have nothing to train its variables."""
        scope, rows, width = self.blocks.scope, self._architecture.rows, self._architecture.width
        kernel = scope.table("output_table", rows, width).matrix() if self._tied is None else self._tied
        has_bias = self._generator.output_bias
        return TokenOutput(
            kernel, scope.variable("output_bias", [1, rows], zeros, trainable=False)[0] if has_bias else None
        )

    def lookup(self, ids: Tensor) -> Tensor:
        # A tied table's gradient has every row, so it is quicker to keep all its terms dense.
        rows = self._table.lookup(ids) if self._tied is None else tf.gather_nd(self._tied, ids[:, None])
        if self._padding is None:
            return rows
        return tf.where(tf.equal(ids, self._padding)[:, None], tf.stop_gradient(rows), rows)

    def loss(
        self,
        inputs: Features,
        labels: Features,
        smoothing: float,
        limits: Tensor | None = None,
        memory: Memory | None = None,
    ) -> Loss:
        """The labels are those of the last inputs. Any inputs before those are context."""
        stack = Stack(self.blocks, inputs, memory)
        vectors = stack.packing.unpack(self._scaled(stack.run(self.lookup)))
        return self._output.loss(vectors[:, -tf.shape(labels.values)[1] :], labels, smoothing, limits)

    def for_search(
        self, start: Features, limits: Tensor, generation: Generation, memory: Memory | None = None
    ) -> StepDecoder:
        """The decoder once it has read `start`, the tokens before each answer, of which there is at least one."""
        architecture = self._architecture
        if start.values.shape[1] == 1:
            heads = architecture.heads
            past = Past.empty(tf.size(limits), architecture.layers, heads, architecture.attention_width // heads)
        else:
            # Of a length that the graph does not know, as the search will add to it.
            start = replace(start, values=v1.placeholder_with_default(start.values, [None, None]))
            (stack := Stack(self.blocks, start, memory)).run(self.lookup)
            layers = tf.nest.map_structure(lambda part: part[:, :, :-1], list(stack.keys_and_values.values()))
            past = Past(layers, replace(start, lengths=tf.subtract(start.lengths, 1)).mask[:, :-1])
        limits = tf.minimum(limits, tf.subtract(architecture.max_length, start.lengths))
        parts = past, memory or (), limits, right_aligned(start)
        return StepDecoder(self._step, self._output.probabilities, *parts, generation.end, generation.never, True)

    def _step(self, past: Past, ids: Tensor, memory: Memory | tuple[()]) -> tuple[Past, Tensor]:
        architecture, blocks, time = self._architecture, self.blocks, tf.shape(past.is_token)[1]
        heads, width = architecture.heads, architecture.attention_width
        now = Past([], tf.pad(past.is_token, [[0, 0], [0, 1]], constant_values=True))
        bias = now.mask
        if architecture.relative_buckets:
            bias += blocks.relative_bias(tf.range(-time, 1)[None])

        # Only attention has a row for every hypothesis. The products with the weights skip those that are finished.
        live = tf.cast(tf.where(tf.not_equal(ids, NO_TOKEN)), tf.int32)

        def spread(x: Tensor) -> Tensor:
            return tf.scatter_nd(live, x, [tf.size(ids), x.shape[1]])

        def pack(x: Tensor) -> Tensor:
            return tf.gather(tf.reshape(x, [-1, width]), live[:, 0])

        def attend_to_past(layer: int, x: Tensor) -> Tensor:
            parts = blocks.queries_keys_values(f"layer{layer}/attention", x)
            queries, *own = (tf.reshape(spread(part), [-1, heads, 1, width // heads]) for part in parts)
            now.layers.append(KeyValues(*(tf.concat(pair, 2) for pair in zip(past.layers[layer], own, strict=True))))
            return pack(blocks.attend(queries, now.layers[layer], bias))

        def attend_to(memory: Memory, layer: int, x: Tensor) -> Tensor:
            # A sentence's hypotheses query its memory together, so the memory is never copied for them.
            queries = spread(blocks.project(f"layer{layer}/cross_attention/query", x))
            queries = tf.reshape(queries, [tf.shape(memory.bias)[0], -1, heads, width // heads])
            attended = blocks.attend(tf.transpose(queries, [0, 2, 1, 3]), memory.layers[layer], memory.bias)
            return pack(tf.transpose(attended, [0, 2, 1, 3]))

        x = blocks.input_layer(self.lookup(tf.gather_nd(ids, live)), tf.gather_nd(past.lengths, live))
        for layer in range(architecture.layers):
            x = blocks.attention(f"layer{layer}/attention", x, partial(attend_to_past, layer))
            if memory:
                x = blocks.attention(f"layer{layer}/cross_attention", x, partial(attend_to, memory, layer))
            x = blocks.feed_forward(f"layer{layer}/feed_forward", x)
        return now, spread(self._scaled(blocks.output_layer(x)))

    def _scaled(self, vectors: Tensor) -> Tensor:
        return vectors if self._scale == 1 else vectors * self._scale
