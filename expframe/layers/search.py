"""Generates text inside the graph, by beam search or by sampling. A beam of one is greedy search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from expframe.config.decode import DecodeConfig, Decoding
from expframe.contract import Features, Prediction, Scope
from expframe.core import Tensor, tf
from expframe.data.vocabulary import Vocabulary
from expframe.layers.loops import lean_loops
from expframe.layers.sampling import draw
from expframe.layers.stepping import growing_shapes
from expframe.layers.token_output import TokenOutput

NO_TOKEN = -1
Step = Callable[[Any, Tensor, Any], tuple[Any, Any]]

_IMPOSSIBLE = -1e30
_MIN_PROBABILITY = 1e-37
_BANNED = -1.0
_CHARACTERS_PER_WORD = 5
_CONTINUATION = 50
_BLOCK = 64


@dataclass(frozen=True, eq=False)
class StepDecoder:
    """All that a search knows of a decoder, for one batch of sentences.

    `state` and `memory` are nests of tensors with a row for each sentence. During the search the state has a row for
    each hypothesis, with those of one sentence adjacent. Both lose the rows of sentences that are finished.
    """

    step: Step
    """(state, previous ids [rows], memory) -> (state, vectors). The vectors are [rows, width], or a nest of such."""
    probabilities: Callable[[Any], Tensor]
    """Vectors -> [rows, tokens]. It is the costliest part, so it is skipped for finished hypotheses."""
    state: Any
    memory: Any
    limits: Tensor
    """[batch]: the most tokens for each sentence. With one limit for all, an answer would depend on its batch."""
    start: Tensor
    """[batch, time]: the tokens before the answer, such as a start token or a prompt, with `NO_TOKEN` before shorter
    ones. `state` has read all but the last."""
    end: int
    """The token that ends an answer."""
    never: Sequence[int] = ()
    """The tokens that no answer may hold."""
    skips_finished: bool = False
    """Whether `step` takes `NO_TOKEN` for a hypothesis whose state and vector will never be read."""

    @classmethod
    def writing(
        cls, vocabulary: Vocabulary, step: Step, output: TokenOutput, state: Any, memory: Any, limits: Tensor
    ) -> "StepDecoder":
        """A decoder whose texts begin and end with the vocabulary's own special tokens."""
        start, end = tf.fill([tf.size(limits), 1], vocabulary.special("bos")), vocabulary.special("eos")
        never = sorted({vocabulary.special(role) for role in ("pad", "bos")} - {end})
        return cls(step, output.probabilities, state, memory, limits, start, end, never)


@dataclass(frozen=True, eq=False)
class Generated(Prediction):
    """A prediction that keeps the decoder which made it, so that several decoders can search together."""

    decoder: StepDecoder | None = None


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


def generate(scope: Scope, decoder: StepDecoder) -> Generated:
    """The answers that a head's scope asks for."""
    return Search(decoder, scope.decode, scope.example_numbers(tf.size(decoder.limits))).predict()


@dataclass(frozen=True, eq=False)
class Search:
    """Finds the likeliest texts that a decoder can write, or draws some at random.

    A score is the decoder's own log-probability of the text: bans, temperature and the like do not change it.
    """

    decoder: StepDecoder
    decode: Decoding
    example_numbers: Tensor
    """[batch]: with `decode.seed`, they decide each sentence's samples."""

    def predict(self) -> Generated:
        """The best hypothesis of each sentence, and the list that `n_best` asks for."""
        decode = self.decode
        if decode.n_best > decode.hypotheses:
            raise ValueError(
                f"decode.n_best={decode.n_best} needs a beam at least as wide. Add decode.beam_size={decode.n_best}."
            )
        found = self.run()
        # Where fewer texts are possible than the beam is wide, the rest of it is filler.
        scores = tf.where(tf.less(found.scores, _IMPOSSIBLE / 2), -math.inf, found.scores)
        parts: list[Tensor] = [found.values, found.lengths, scores]
        ranked = Prediction(*(part[:, : decode.n_best] for part in parts)) if decode.n_best > 1 else None
        return replace(Generated(*(part[:, 0] for part in parts)), ranked=ranked, decoder=self.decoder)

    def run(self) -> Prediction:
        """Every hypothesis of each sentence, best first: [batch, hypotheses, ...]."""
        decoder, size = self.decoder, self.decode.hypotheses
        batch = tf.size(decoder.limits)
        zeros = tf.zeros([batch, size], tf.int32)
        scores = tf.cast(zeros, tf.float32)
        if not self.decode.sample:
            # All of a sentence's hypotheses begin alike, so only the first may be extended.
            scores += tf.one_hot(0, size, 0.0, _IMPOSSIBLE)
        empty = _Hypotheses(tf.zeros([batch, size, 0], tf.int32), zeros, scores)
        done = zeros >= decoder.limits[:, None]
        beam = _Beam(tf.range(batch), decoder.memory, empty, zeros + decoder.start[:, -1:], done)

        def is_searching(state: Any, beam: _Beam, found: _Hypotheses) -> Tensor:
            return tf.size(beam.sentences) > 0

        def body(state: Any, beam: _Beam, found: _Hypotheses) -> tuple[Any, _Beam, _Hypotheses]:
            state, parents, beam = self._extend(state, beam)
            found = found._replace(tokens=tf.pad(found.tokens, [[0, 0], [0, 0], [0, 1]]))
            rows = beam.sentences[:, None]
            found = tf.nest.map_structure(
                lambda old, new: tf.tensor_scatter_nd_update(old, rows, new), found, beam.hypotheses
            )
            return *_drop_finished(state, parents, beam), found

        start = (*_drop_finished(decoder.state, zeros + beam.sentences[:, None], beam), empty)
        with lean_loops():
            _, _, found = tf.while_loop(is_searching, body, start, growing_shapes(start))
        penalties = tf.cast(found.lengths + 1, tf.float32) ** self.decode.length_penalty
        order = tf.math.top_k(found.scores / penalties, size).indices
        return Prediction(*(tf.gather(part, order, batch_dims=1) for part in found))

    def _extend(self, state: Any, beam: _Beam) -> tuple[Any, Tensor, _Beam]:
        """Adds one token. Returns the new state, the row of it that each hypothesis continues, and the new beam."""
        decoder, size, old = self.decoder, self.decode.hypotheses, beam.hypotheses
        is_live = ~beam.done & (old.scores > _IMPOSSIBLE / 2)
        last_ids = tf.where(is_live, beam.last_ids, NO_TOKEN) if decoder.skips_finished else beam.last_ids
        state, vectors = decoder.step(state, tf.reshape(last_ids, [-1]), beam.memory)
        live = tf.cast(tf.where(tf.reshape(is_live, [-1])), tf.int32)
        candidates = self._candidates(decoder.probabilities(_gather_rows(vectors, live[:, 0])), beam, live[:, 0])
        choices = candidates[0].shape[-1]
        scores, ids = (tf.scatter_nd(live, part, [tf.size(beam.last_ids), choices]) for part in candidates)
        # A finished hypothesis stays in the running as a single candidate, with its score unchanged.
        scores = tf.where(tf.reshape(beam.done, [-1, 1]), tf.one_hot(0, choices, 0.0, _IMPOSSIBLE), scores)
        scores = tf.reshape(scores + tf.reshape(old.scores, [-1, 1]), [-1, size * choices])
        if self.decode.sample:
            picks = tf.zeros_like(old.lengths) + tf.range(size)  # Samples do not compete.
        else:
            scores, picks = tf.math.top_k(scores, size)
        ids, parents = tf.gather(tf.reshape(ids, [-1, size * choices]), picks, batch_dims=1), picks // choices
        tokens, lengths, done = (tf.gather(x, parents, batch_dims=1) for x in (old.tokens, old.lengths, beam.done))
        done |= tf.equal(ids, decoder.end) | (scores < _IMPOSSIBLE / 2)
        lengths += tf.cast(~done, tf.int32)
        done |= lengths >= tf.gather(decoder.limits, beam.sentences)[:, None]
        new = _Hypotheses(tf.concat([tokens, ids[..., None]], 2), lengths, scores)
        beam = beam._replace(hypotheses=new, last_ids=ids, done=done)
        return state, parents + size * tf.range(tf.size(beam.sentences))[:, None], beam

    def _candidates(self, probabilities: Tensor, beam: _Beam, live: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probabilities and ids [live, n] of the tokens that may come next: the likeliest few, or a sample."""
        decode, size = self.decode, self.decode.hypotheses
        sentences = tf.gather(beam.sentences, live // size)
        tokens = beam.hypotheses.tokens
        written = tf.gather(tf.reshape(tokens, [tf.size(beam.done), tf.shape(tokens)[2]]), live)
        allowed = self._ban(probabilities, written, sentences)
        if decode.sample:
            numbers, position = tf.gather(self.example_numbers, sentences), tf.shape(written)[1]
            keys = [tf.constant(decode.seed, tf.int64), numbers, live % size, position]
            keys = tf.stack([tf.broadcast_to(tf.cast(key, tf.int64), tf.shape(live)) for key in keys], 1)
            ids = draw(allowed, keys, decode)[:, None]
            best = tf.ensure_shape(tf.gather(allowed, ids, batch_dims=1), [None, 1])
        else:
            best, ids = fast_top_k(allowed, min(size, allowed.shape[1]))
        # Softmax is several times faster than log-softmax, and the logarithm is taken of these few only.
        return tf.where(best < 0, _IMPOSSIBLE, tf.math.log(tf.maximum(best, _MIN_PROBABILITY))), ids

    def _ban(self, probabilities: Tensor, written: Tensor, sentences: Tensor) -> Tensor:
        """The probabilities [rows, tokens], with `_BANNED` for each token that may not follow the `written` ones."""
        decoder, decode = self.decoder, self.decode
        rows, time = tf.unstack(tf.shape(written))
        is_too_short = time < min(decode.min_length, tf.int32.max)
        always = tf.stack([*decoder.never, tf.where(is_too_short, decoder.end, NO_TOKEN)])
        banned = tf.tile(always[None], [rows, 1])
        if size := decode.no_repeat_ngram_size:
            history = tf.concat([tf.gather(decoder.start, sentences), written], 1)
            banned = tf.concat([banned, _repeating_tokens(history, size)], 1)
        places = tf.cast(tf.where(tf.not_equal(banned, NO_TOKEN)), tf.int32)
        cells = tf.stack([places[:, 0], tf.gather_nd(banned, places)], 1)
        return tf.tensor_scatter_nd_update(probabilities, cells, tf.fill(tf.shape(cells)[:1], _BANNED))


def _repeating_tokens(history: Tensor, size: int) -> Tensor:
    """For each n-gram of [rows, time]: its last token if writing that would repeat the n-gram, and else `NO_TOKEN`."""
    time = tf.shape(history)[1]
    ngrams = tf.gather(history, tf.range(tf.maximum(time - size + 1, 0))[:, None] + tf.range(size), axis=1)
    latest = tf.gather(history, tf.maximum(time - size + 1 + tf.range(size - 1), 0), axis=1)
    return tf.where(tf.reduce_all(tf.equal(ngrams[..., :-1], latest[:, None]), 2), ngrams[..., -1], NO_TOKEN)


def fast_top_k(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`tf.math.top_k` is slow on long rows, so this gives it only the `count` blocks that have the highest maxima."""
    size = probabilities.shape[1]
    if size is None or size <= 2 * count * _BLOCK:
        return tf.math.top_k(probabilities, count)
    padded = tf.pad(probabilities, [[0, 0], [0, -size % _BLOCK]], constant_values=2 * _BANNED)
    blocks = tf.reshape(padded, [-1, padded.shape[1] // _BLOCK, _BLOCK])
    chosen = tf.math.top_k(tf.reduce_max(blocks, 2), count).indices
    best, indices = tf.math.top_k(tf.reshape(tf.gather(blocks, chosen, batch_dims=1), [-1, count * _BLOCK]), count)
    return best, tf.gather(chosen, indices // _BLOCK, batch_dims=1) * _BLOCK + indices % _BLOCK


def length_limits(source_lengths: Tensor, vocabulary: Vocabulary, decode: DecodeConfig) -> Tensor:
    """[batch]: the most tokens to generate. An empty input has an empty answer."""
    if decode.max_length is None:
        stretch = _CHARACTERS_PER_WORD if vocabulary.is_alphabet else 1
        limits = tf.maximum(stretch * (2 * source_lengths + 10), min(decode.min_length or 0, tf.int32.max))
    else:
        limits = min(decode.max_length, tf.int32.max)
    return tf.where(source_lengths > 0, limits, 0)


def continuation_limits(prompts: Features, decode: Decoding) -> Tensor:
    """[batch]: the most tokens that a language model adds to each prompt."""
    limit = decode.max_length or max(_CONTINUATION, decode.min_length)
    return tf.fill(tf.shape(prompts.lengths), min(limit, tf.int32.max))


def right_aligned(ids: Features) -> Tensor:
    """[batch, time], with `NO_TOKEN` before each sequence that is shorter than the longest."""
    time = tf.shape(ids.values)[1]
    places = tf.range(time) - tf.subtract(time, ids.lengths)[:, None]
    return tf.where(places >= 0, tf.gather(ids.values, tf.maximum(places, 0), batch_dims=1), NO_TOKEN)


def _drop_finished(state: Any, parents: Tensor, beam: _Beam) -> tuple[Any, _Beam]:
    """Keeps the unfinished sentences, and gives each of their hypotheses its parent's state."""
    kept = tf.where(~tf.reduce_all(beam.done, 1))[:, 0]
    return _gather_rows(state, tf.reshape(tf.gather(parents, kept), [-1])), _gather_rows(beam, kept)


def _gather_rows(nest: Any, rows: Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), nest)
