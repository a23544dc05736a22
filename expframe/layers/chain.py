"""The arithmetic of a linear-chain CRF: the forward algorithm, and Viterbi's."""

import math
from collections.abc import Sequence

from expframe.contract import Features, Loss, Prediction
from expframe.contract.wires import Distribution
from expframe.core import Tensor, tf
from expframe.layers.classes import is_known
from expframe.layers.mixing import mean
from expframe.layers.recurrent import swap_batch_and_time


class Chain(Distribution):
    """A distribution over the tag sequences of a batch. A path's score is the sum of its parts' scores.

    `emissions` [batch, time, tags] scores each tag at each position, `transitions` [tags, tags] a tag that is followed
    by another, and `start` and `end` [tags] the first and the last.
    """

    def __init__(self, emissions: Features, transitions: Tensor, start: Tensor, end: Tensor) -> None:
        self._tags, self._transitions = emissions.width, transitions
        self._emissions, self._parts = emissions, (emissions.values, transitions, start, end)
        time = tf.shape(emissions.values)[1]
        first, last = tf.one_hot(0, time), tf.one_hot(tf.subtract(emissions.lengths, 1), time)
        scores = emissions.with_values(emissions.values + first[:, None] * start + last[..., None] * end)
        self._scores, self._mask = scores.padded_with(0.0), scores.mask

    def mean_with(self, others: Sequence["Chain"]) -> "Chain":
        """The normalised geometric mean. Unlike the arithmetic mean it is a chain again, so Viterbi stays exact."""
        emissions, *rest = map(mean, zip(*(member._parts for member in (self, *others)), strict=True))
        return Chain(self._emissions.with_values(emissions), *rest)

    def predict(self, n_best: int = 1) -> Prediction:
        best = self.best_path()
        return Prediction(best, self._emissions.lengths, self.log_probability(best), distribution=self)

    def loss(self, target: Features) -> Loss:
        is_counted, scores = self._score(target)
        return Loss(
            tf.reduce_sum(tf.where(is_counted, -scores, 0.0)),
            tf.reduce_sum(target.lengths * tf.cast(is_counted, tf.int32)),
        )

    def log_probabilities(self, target: Features) -> Tensor:
        return tf.where(*self._score(target), -math.inf)

    def _score(self, target: Features) -> tuple[Tensor, Tensor]:
        """Whether training had all the tags of each sentence, and their log-probability if it did."""
        is_counted = tf.reduce_all(tf.equal(is_known(self._emissions, target), target.mask), 1)
        with tf.control_dependencies([is_counted]):
            return is_counted, self.log_probability(tf.identity(target.values))

    def log_probability(self, path: Tensor) -> Tensor:
        """[batch, time] -> [batch]"""
        chosen = tf.one_hot(path, self._tags) * tf.cast(self._mask, tf.float32)[..., None]
        followers = tf.einsum("btk,kl->btl", chosen[:, :-1], self._transitions)
        score = tf.reduce_sum(chosen * self._scores, [1, 2]) + tf.reduce_sum(followers * chosen[:, 1:], [1, 2])
        return score - self._log_partition()

    def best_path(self) -> Tensor:
        """[batch, time]"""
        scores, mask = swap_batch_and_time(self._scores), tf.transpose(self._mask)[..., None]

        def extend(state: tuple[Tensor, Tensor], given: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            """The best score of a path that ends in each tag, and the tag before. Padding leaves both as they are."""
            (best, _), (emitted, is_word) = state, given
            extended = best[:, :, None] + arriving
            before = tf.argmax(extended, 1, tf.int32)
            return tf.where(is_word, tf.reduce_max(extended, 1) + emitted, best), tf.where(is_word, before, same)

        arriving, same = self._transitions[None], tf.range(self._tags)
        # The first position is treated as padding, so that no loop is empty.
        is_later = mask & (tf.range(tf.shape(mask)[0]) > 0)[:, None, None]
        best, before = tf.scan(extend, (scores, is_later), (scores[0], tf.zeros_like(scores[0], tf.int32)))
        last = tf.argmax(best[-1], 1, tf.int32)
        earlier = tf.scan(lambda tag, pointers: tf.gather(pointers, tag, batch_dims=1), before, last, reverse=True)
        return tf.transpose(tf.concat([earlier[1:], last[None]], 0))

    def _log_partition(self) -> Tensor:
        """The logarithm of the sum, over all paths, of the exponential of their score.

        It works on probabilities, so that a step is one product of matrices. They are rescaled at each step, and in
        float64, so they cannot underflow unless scores differ by hundreds.
        """
        scores, transitions = (tf.cast(part, tf.float64) for part in (self._scores, self._transitions))
        peaks = tf.stop_gradient(tf.reduce_max(scores, 2, keepdims=True))
        highest = tf.stop_gradient(tf.reduce_max(transitions))
        weights, moves = swap_batch_and_time(tf.exp(scores - peaks)), tf.exp(transitions - highest)

        def advance(arriving: Tensor, emitted: Tensor) -> Tensor:
            here = arriving * emitted
            return (here / tf.reduce_sum(here, 1, keepdims=True)) @ moves

        ones = tf.ones_like(weights[:1])
        arriving = tf.concat([ones, tf.scan(advance, weights, ones[0])[:-1]], 0)
        steps = tf.transpose(tf.math.log(tf.reduce_sum(arriving * weights, 2))) + peaks[..., 0]
        steps += highest * tf.cast(tf.range(tf.shape(steps)[1]) > 0, tf.float64)
        return tf.cast(tf.reduce_sum(steps * tf.cast(self._mask, tf.float64), 1), tf.float32)
