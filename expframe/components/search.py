"""Greedy and beam search, inside the graph. They know a decoder only as `step(state, ids)`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from expframe.components.wires import Prediction
from expframe.config.schema import DecodeConfig
from expframe.core.tensorflow import Tensor, tf
from expframe.data.vocabulary import Vocabulary

Step = Callable[[Any, Tensor], tuple[Any, Tensor]]
"""(state, ids [rows]) -> (state, logits [rows, tokens]).

The state is a nest of tensors with a row for each hypothesis. Those of one sentence are neighbours.
"""

_IMPOSSIBLE = -1e30


@dataclass(frozen=True, eq=False)
class Search:
    step: Step
    state: Any
    """At the start, with a row for each sentence."""
    limits: Tensor
    """[batch]: the most tokens for each sentence. A limit for the whole batch would let its others decide."""
    vocabulary: Vocabulary

    def greedy(self) -> Prediction:
        end = self.vocabulary.special("eos")

        def extend(state: Any, ids: Tensor, done: Tensor, tokens: Tensor, lengths: Tensor, scores: Tensor) -> Any:
            state, log_probabilities = self._advance(state, ids)
            best, ids = (column[:, 0] for column in tf.math.top_k(log_probabilities))
            scores += tf.where(done, 0.0, best)
            done |= tf.equal(ids, end)
            lengths += tf.cast(~done, tf.int32)
            return state, ids, done | (lengths >= self.limits), tf.concat([tokens, ids[:, None]], 1), lengths, scores

        start = tf.zeros_like(self.limits, tf.float32)
        return Prediction(*_until_done(extend, self.state, self.limits, self.vocabulary, start))

    def beam(self, size: int, length_penalty: float) -> Prediction:
        """Every hypothesis of each sentence, best first: [batch, size, ...]."""
        batch, end = tf.size(self.limits), self.vocabulary.special("eos")
        limits, choices = tf.repeat(self.limits, size), min(size, len(self.vocabulary))
        stay = tf.one_hot(0, choices, 0.0, _IMPOSSIBLE)

        def extend(state: Any, ids: Tensor, done: Tensor, tokens: Tensor, lengths: Tensor, scores: Tensor) -> Any:
            state, log_probabilities = self._advance(state, ids)
            best, ids = tf.math.top_k(log_probabilities, choices)
            # A finished hypothesis competes as it is, once.
            candidates = scores[:, None] + tf.where(done[:, None], stay, best)
            scores, picks = tf.math.top_k(tf.reshape(candidates, [batch, size * choices]), size)
            picks = tf.reshape(picks + tf.range(batch)[:, None] * size * choices, [-1])
            ids, scores = tf.gather(tf.reshape(ids, [-1]), picks), tf.reshape(scores, [-1])
            state, done, tokens, lengths = _rows((state, done, tokens, lengths), picks // choices)
            done |= tf.equal(ids, end)
            lengths += tf.cast(~done, tf.int32)
            return state, ids, done | (lengths >= limits), tf.concat([tokens, ids[:, None]], 1), lengths, scores

        state = _rows(self.state, tf.repeat(tf.range(batch), size))
        # All of a sentence's hypotheses begin alike, so only one is let in.
        start = tf.tile(tf.one_hot(0, size, 0.0, _IMPOSSIBLE), [batch])
        tokens, lengths, scores = _until_done(extend, state, limits, self.vocabulary, start)
        ranks = tf.reshape(scores / tf.cast(lengths + 1, tf.float32) ** length_penalty, [batch, size])
        order = tf.math.top_k(ranks, size).indices + tf.range(batch)[:, None] * size
        return Prediction(*_rows((tokens, lengths, scores), order))

    def best(self, decode: DecodeConfig) -> Prediction:
        """What a decoder predicts: the best hypothesis of each sentence, and the list that `n_best` asks for."""
        if decode.n_best > decode.beam_size:
            raise ValueError(
                f"decode.n_best={decode.n_best} needs a beam at least as wide. Add decode.beam_size={decode.n_best}."
            )
        if decode.beam_size == 1:
            return self.greedy()
        found = self.beam(decode.beam_size, decode.length_penalty)
        # Where fewer texts are possible than the beam is wide, the rest of it is filler.
        scores = tf.where(tf.less(found.scores, _IMPOSSIBLE / 2), -math.inf, found.scores)
        parts: list[Tensor] = [found.values, found.lengths, scores]
        ranked = Prediction(*(part[:, : decode.n_best] for part in parts)) if decode.n_best > 1 else None
        return replace(Prediction(*(part[:, 0] for part in parts)), ranked=ranked)

    def _advance(self, state: Any, ids: Tensor) -> tuple[Any, Tensor]:
        state, logits = self.step(state, ids)
        never = {self.vocabulary.special(role) for role in ("pad", "bos")} - {self.vocabulary.special("eos")}
        banned = tf.reduce_sum(tf.one_hot(sorted(never), len(self.vocabulary), _IMPOSSIBLE, 0.0), 0)
        return state, tf.nn.log_softmax(logits) + banned


def length_limits(source_lengths: Tensor, decode: DecodeConfig) -> Tensor:
    """[batch]: the most tokens to generate. An empty input has an empty answer."""
    limits = 2 * source_lengths + 10 if decode.max_length is None else decode.max_length
    return tf.where(source_lengths > 0, limits, 0)


def _rows(nest: Any, rows: Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), nest)


def _until_done(extend: Callable[..., Any], state: Any, limits: Tensor, vocabulary: Vocabulary, scores: Tensor) -> Any:
    """Extends hypotheses until all are done, and returns their tokens, lengths and scores."""
    ids, lengths = tf.fill(tf.shape(limits), vocabulary.special("bos")), tf.zeros_like(limits)
    start = (state, ids, limits <= 0, tf.zeros([tf.size(limits), 0], tf.int32), lengths, scores)
    shapes = tf.nest.map_structure(lambda tensor: tf.TensorShape([None, *(n or None for n in tensor.shape[1:])]), start)
    return tf.while_loop(lambda *loop: ~tf.reduce_all(loop[2]), extend, start, shape_invariants=shapes)[3:]
