"""Beam search inside the graph. It knows a decoder only as two functions, and a beam of one is greedy search."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from expframe.config.schema import DecodeConfig
from expframe.contract.wires import Prediction
from expframe.core.tensorflow import Tensor, tf
from expframe.data.vocabulary import Vocabulary

Step = Callable[[Any, Tensor, Any], tuple[Any, Tensor]]
"""(state, ids [rows], source) -> (state, vectors [rows, width]).

The state is a nest of tensors with a row for each hypothesis, and the source one with a row for each sentence. A
sentence's hypotheses are neighbours. Both lose the rows of sentences that are finished.
"""

_IMPOSSIBLE = -1e30
_LEAST_PROBABILITY = 1e-37
_CHARACTERS_A_WORD = 5
_BLOCK = 64


class _Texts(NamedTuple):
    """[sentences, beam, ...]."""

    tokens: Tensor
    lengths: Tensor
    scores: Tensor


class _Beam(NamedTuple):
    sentences: Tensor
    """Their places in the batch."""
    source: Any
    texts: _Texts
    ids: Tensor
    done: Tensor


@dataclass(frozen=True, eq=False)
class Search:
    step: Step
    logits: Callable[[Tensor], Tensor]
    """Of a step's vectors. It is the costliest part, so finished hypotheses are spared it."""
    state: Any
    """At the start, with a row for each sentence."""
    source: Any
    limits: Tensor
    """[batch]: the most tokens for each sentence. A limit for the whole batch would let its others decide."""
    vocabulary: Vocabulary

    def best(self, decode: DecodeConfig) -> Prediction:
        """What a decoder predicts: the best hypothesis of each sentence, and the list that `n_best` asks for."""
        if decode.n_best > decode.beam_size:
            raise ValueError(
                f"decode.n_best={decode.n_best} needs a beam at least as wide. Add decode.beam_size={decode.n_best}."
            )
        found = self.beam(decode.beam_size, decode.length_penalty)
        # Where fewer texts are possible than the beam is wide, the rest of it is filler.
        scores = tf.where(tf.less(found.scores, _IMPOSSIBLE / 2), -math.inf, found.scores)
        parts: list[Tensor] = [found.values, found.lengths, scores]
        ranked = Prediction(*(part[:, : decode.n_best] for part in parts)) if decode.n_best > 1 else None
        return replace(Prediction(*(part[:, 0] for part in parts)), ranked=ranked)

    def beam(self, size: int, length_penalty: float) -> Prediction:
        """Every hypothesis of each sentence, best first: [batch, size, ...]."""
        batch = tf.size(self.limits)
        zeros = tf.zeros([batch, size], tf.int32)
        # All of a sentence's hypotheses begin alike, so only one is let in.
        scores = tf.cast(zeros, tf.float32) + tf.one_hot(0, size, 0.0, _IMPOSSIBLE)
        texts = _Texts(tf.zeros([batch, size, 0], tf.int32), zeros, scores)
        beam = _Beam(
            tf.range(batch), self.source, texts, zeros + self.vocabulary.special("bos"), zeros >= self.limits[:, None]
        )

        def turn(state: Any, beam: _Beam, found: _Texts) -> tuple[Any, _Beam, _Texts]:
            state, parents, beam = self._extend(state, beam, size)
            found = found._replace(tokens=tf.pad(found.tokens, [[0, 0], [0, 0], [0, 1]]))
            places = beam.sentences[:, None]
            found = _Texts(*(tf.tensor_scatter_nd_update(a, places, b) for a, b in zip(found, beam.texts, strict=True)))
            return *_unfinished(state, parents, beam), found

        start = (*_unfinished(self.state, zeros + beam.sentences[:, None], beam), texts)
        shapes = tf.nest.map_structure(lambda it: tf.TensorShape([None, *(n or None for n in it.shape[1:])]), start)
        found = tf.while_loop(lambda _, beam, __: tf.size(beam.sentences) > 0, turn, start, shapes)[2]
        order = tf.math.top_k(found.scores / tf.cast(found.lengths + 1, tf.float32) ** length_penalty, size).indices
        return Prediction(*(tf.gather(part, order, batch_dims=1) for part in found))

    def _extend(self, state: Any, beam: _Beam, size: int) -> tuple[Any, Tensor, _Beam]:
        """The new state, the row of it that each hypothesis goes on from, and the hypotheses."""
        state, vectors = self.step(state, tf.reshape(beam.ids, [-1]), beam.source)
        live = tf.cast(tf.where(tf.reshape(~beam.done & (beam.texts.scores > _IMPOSSIBLE / 2), [-1])), tf.int32)
        likeliest = self._likeliest(self.logits(tf.gather_nd(vectors, live)), size)
        choices = likeliest[0].shape[-1]
        scores, ids = (tf.scatter_nd(live, it, [tf.size(beam.ids), choices]) for it in likeliest)
        # A finished hypothesis competes as it is, once.
        scores = tf.where(tf.reshape(beam.done, [-1, 1]), tf.one_hot(0, choices, 0.0, _IMPOSSIBLE), scores)
        scores += tf.reshape(beam.texts.scores, [-1, 1])
        scores, picks = tf.math.top_k(tf.reshape(scores, [-1, size * choices]), size)
        ids, parents = tf.gather(tf.reshape(ids, [-1, size * choices]), picks, batch_dims=1), picks // choices
        tokens, lengths, done = (tf.gather(it, parents, batch_dims=1) for it in (*beam.texts[:2], beam.done))
        done |= tf.equal(ids, self.vocabulary.special("eos")) | (scores < _IMPOSSIBLE / 2)
        lengths += tf.cast(~done, tf.int32)
        done |= lengths >= tf.gather(self.limits, beam.sentences)[:, None]
        beam = beam._replace(texts=_Texts(tf.concat([tokens, ids[..., None]], 2), lengths, scores), ids=ids, done=done)
        return state, parents + size * tf.range(tf.size(beam.sentences))[:, None], beam

    def _likeliest(self, logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Log-probabilities and ids, among which are the likeliest `count` that may be written."""
        never = sorted({self.vocabulary.special(role) for role in ("pad", "bos")} - {self.vocabulary.special("eos")})
        # Softmax is several times faster than log-softmax, and all else is done to these few alone.
        best, ids = largest(tf.nn.softmax(logits), min(count + len(never), len(self.vocabulary)))
        banned = tf.reduce_any(tf.equal(ids[..., None], tf.constant(never, tf.int32)), -1)
        return tf.where(banned, _IMPOSSIBLE, tf.math.log(tf.maximum(best, _LEAST_PROBABILITY))), ids


def largest(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `tf.math.top_k`, which is slow on long rows. They lie in the `count` blocks that have the highest peaks."""
    size = probabilities.shape[1]
    if size is None or size <= 2 * count * _BLOCK:
        return tf.math.top_k(probabilities, count)
    padded = tf.pad(probabilities, [[0, 0], [0, -size % _BLOCK]], constant_values=-1.0)
    blocks = tf.reshape(padded, [-1, padded.shape[1] // _BLOCK, _BLOCK])
    chosen = tf.math.top_k(tf.reduce_max(blocks, 2), count).indices
    best, places = tf.math.top_k(tf.reshape(tf.gather(blocks, chosen, batch_dims=1), [-1, count * _BLOCK]), count)
    return best, tf.gather(chosen, places // _BLOCK, batch_dims=1) * _BLOCK + places % _BLOCK


def length_limits(source_lengths: Tensor, vocabulary: Vocabulary, decode: DecodeConfig) -> Tensor:
    """[batch]: the most tokens to generate. An empty input has an empty answer."""
    stretch = _CHARACTERS_A_WORD if vocabulary.is_alphabet else 1
    limits = stretch * (2 * source_lengths + 10) if decode.max_length is None else decode.max_length
    return tf.where(source_lengths > 0, limits, 0)


def _unfinished(state: Any, parents: Tensor, beam: _Beam) -> tuple[Any, _Beam]:
    kept = tf.where(~tf.reduce_all(beam.done, 1))[:, 0]
    return _rows(state, tf.reshape(tf.gather(parents, kept), [-1])), _rows(beam, kept)


def _rows(nest: Any, rows: Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), nest)
