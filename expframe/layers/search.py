"""Beam search inside the graph. It sees a decoder only as two functions, and a beam of one is greedy search."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from expframe.config.schema import DecodeConfig
from expframe.contract import Prediction
from expframe.core import Tensor, tf
from expframe.data.vocabulary import Vocabulary

_IMPOSSIBLE = -1e30
_MIN_PROBABILITY = 1e-37
_CHARACTERS_PER_WORD = 5
_BLOCK = 64


class _Hypotheses(NamedTuple):
    tokens: Tensor  # [sentences, beam, time]
    lengths: Tensor  # [sentences, beam]
    scores: Tensor  # [sentences, beam]


class _Beam(NamedTuple):
    sentences: Tensor  # The batch indices of those that are still being searched.
    memory: Any
    hypotheses: _Hypotheses
    last_ids: Tensor
    done: Tensor


@dataclass(frozen=True, eq=False)
class BeamSearch:
    """Finds the likeliest texts that a decoder can write for a batch of sentences.

    `state` and `memory` are nests of tensors with a row for each sentence. During the search the state has a row for
    each hypothesis, with those of one sentence adjacent. Both lose the rows of sentences that are finished.
    """

    step: Callable[[Any, Tensor, Any], tuple[Any, Tensor]]
    """(state, previous ids [rows], memory) -> (state, vectors [rows, width])."""
    logits: Callable[[Tensor], Tensor]
    """Vectors -> [rows, tokens]. It is the costliest part, so it is skipped for finished hypotheses."""
    state: Any
    memory: Any
    limits: Tensor
    """[batch]: the most tokens for each sentence. With one limit for all, an answer would depend on its batch."""
    vocabulary: Vocabulary

    def predict(self, decode: DecodeConfig) -> Prediction:
        """The best hypothesis of each sentence, and the list that `n_best` asks for."""
        if decode.n_best > decode.beam_size:
            raise ValueError(
                f"decode.n_best={decode.n_best} needs a beam at least as wide. Add decode.beam_size={decode.n_best}."
            )
        found = self.search(decode.beam_size, decode.length_penalty)
        # Where fewer texts are possible than the beam is wide, the rest of it is filler.
        scores = tf.where(tf.less(found.scores, _IMPOSSIBLE / 2), -math.inf, found.scores)
        parts: list[Tensor] = [found.values, found.lengths, scores]
        ranked = Prediction(*(part[:, : decode.n_best] for part in parts)) if decode.n_best > 1 else None
        return replace(Prediction(*(part[:, 0] for part in parts)), ranked=ranked)

    def search(self, size: int, length_penalty: float) -> Prediction:
        """Every hypothesis of each sentence, best first: [batch, size, ...]."""
        batch, bos = tf.size(self.limits), self.vocabulary.special("bos")
        zeros = tf.zeros([batch, size], tf.int32)
        # All of a sentence's hypotheses begin alike, so only the first may be extended.
        scores = tf.cast(zeros, tf.float32) + tf.one_hot(0, size, 0.0, _IMPOSSIBLE)
        empty = _Hypotheses(tf.zeros([batch, size, 0], tf.int32), zeros, scores)
        beam = _Beam(tf.range(batch), self.memory, empty, zeros + bos, zeros >= self.limits[:, None])

        def body(state: Any, beam: _Beam, found: _Hypotheses) -> tuple[Any, _Beam, _Hypotheses]:
            state, parents, beam = self._extend(state, beam, size)
            found = found._replace(tokens=tf.pad(found.tokens, [[0, 0], [0, 0], [0, 1]]))
            rows = beam.sentences[:, None]
            found = tf.nest.map_structure(
                lambda old, new: tf.tensor_scatter_nd_update(old, rows, new), found, beam.hypotheses
            )
            return *_drop_finished(state, parents, beam), found

        start = (*_drop_finished(self.state, zeros + beam.sentences[:, None], beam), empty)
        shapes = tf.nest.map_structure(lambda x: tf.TensorShape([None, *(n or None for n in x.shape[1:])]), start)
        found = tf.while_loop(lambda _, beam, __: tf.size(beam.sentences) > 0, body, start, shapes)[2]
        order = tf.math.top_k(found.scores / tf.cast(found.lengths + 1, tf.float32) ** length_penalty, size).indices
        return Prediction(*(tf.gather(part, order, batch_dims=1) for part in found))

    def _extend(self, state: Any, beam: _Beam, size: int) -> tuple[Any, Tensor, _Beam]:
        """Adds one token. Returns the new state, the row of it that each hypothesis continues, and the new beam."""
        old = beam.hypotheses
        state, vectors = self.step(state, tf.reshape(beam.last_ids, [-1]), beam.memory)
        live = tf.cast(tf.where(tf.reshape(~beam.done & (old.scores > _IMPOSSIBLE / 2), [-1])), tf.int32)
        candidates = self._candidates(self.logits(tf.gather_nd(vectors, live)), size)
        choices = candidates[0].shape[-1]
        scores, ids = (tf.scatter_nd(live, part, [tf.size(beam.last_ids), choices]) for part in candidates)
        # A finished hypothesis stays in the running as a single candidate, with its score unchanged.
        scores = tf.where(tf.reshape(beam.done, [-1, 1]), tf.one_hot(0, choices, 0.0, _IMPOSSIBLE), scores)
        scores += tf.reshape(old.scores, [-1, 1])
        scores, picks = tf.math.top_k(tf.reshape(scores, [-1, size * choices]), size)
        ids, parents = tf.gather(tf.reshape(ids, [-1, size * choices]), picks, batch_dims=1), picks // choices
        tokens, lengths, done = (tf.gather(x, parents, batch_dims=1) for x in (old.tokens, old.lengths, beam.done))
        done |= tf.equal(ids, self.vocabulary.special("eos")) | (scores < _IMPOSSIBLE / 2)
        lengths += tf.cast(~done, tf.int32)
        done |= lengths >= tf.gather(self.limits, beam.sentences)[:, None]
        new = _Hypotheses(tf.concat([tokens, ids[..., None]], 2), lengths, scores)
        beam = beam._replace(hypotheses=new, last_ids=ids, done=done)
        return state, parents + size * tf.range(tf.size(beam.sentences))[:, None], beam

    def _candidates(self, logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The log-probabilities and ids of a few tokens, which include the likeliest `count` that may be written."""
        never = sorted({self.vocabulary.special(role) for role in ("pad", "bos")} - {self.vocabulary.special("eos")})
        # Softmax is several times faster than log-softmax, and the logarithm is taken of these few only.
        best, ids = fast_top_k(tf.nn.softmax(logits), min(count + len(never), len(self.vocabulary)))
        banned = tf.reduce_any(tf.equal(ids[..., None], tf.constant(never, tf.int32)), -1)
        return tf.where(banned, _IMPOSSIBLE, tf.math.log(tf.maximum(best, _MIN_PROBABILITY))), ids


def fast_top_k(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`tf.math.top_k` is slow on long rows, so this gives it only the `count` blocks that have the highest maxima."""
    size = probabilities.shape[1]
    if size is None or size <= 2 * count * _BLOCK:
        return tf.math.top_k(probabilities, count)
    padded = tf.pad(probabilities, [[0, 0], [0, -size % _BLOCK]], constant_values=-1.0)
    blocks = tf.reshape(padded, [-1, padded.shape[1] // _BLOCK, _BLOCK])
    chosen = tf.math.top_k(tf.reduce_max(blocks, 2), count).indices
    best, indices = tf.math.top_k(tf.reshape(tf.gather(blocks, chosen, batch_dims=1), [-1, count * _BLOCK]), count)
    return best, tf.gather(chosen, indices // _BLOCK, batch_dims=1) * _BLOCK + indices % _BLOCK


def length_limits(source_lengths: Tensor, vocabulary: Vocabulary, decode: DecodeConfig) -> Tensor:
    """[batch]: the most tokens to generate. An empty input has an empty answer."""
    stretch = _CHARACTERS_PER_WORD if vocabulary.is_alphabet else 1
    limits = stretch * (2 * source_lengths + 10) if decode.max_length is None else min(decode.max_length, tf.int32.max)
    return tf.where(source_lengths > 0, limits, 0)


def _drop_finished(state: Any, parents: Tensor, beam: _Beam) -> tuple[Any, _Beam]:
    """Keeps the unfinished sentences, and gives each of their hypotheses its parent's state."""
    kept = tf.where(~tf.reduce_all(beam.done, 1))[:, 0]
    return _gather_rows(state, tf.reshape(tf.gather(parents, kept), [-1])), _gather_rows(beam, kept)


def _gather_rows(nest: Any, rows: Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), nest)
