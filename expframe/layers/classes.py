"""What the heads that choose among classes have in common: their output layer, and their distributions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from expframe.contract import Answer, Features, Initializer, Loss, Prediction, Scope, Threshold, zeros
from expframe.contract.wires import Distribution
from expframe.core import Tensor, tf
from expframe.data.fields import FIELD_KINDS
from expframe.data.vocabulary import NO_CLASS, Vocabulary
from expframe.layers.feed_forward import matmul
from expframe.layers.mixing import log_mean_ratio, mean

_TAG_COUNT_MISMATCH = (
    "an example does not have one tag for each position. Give the head a vector for each word: set the text's "
    "tokenizer=whitespace, or wire a pretrained encoder's `words`."
)


def classes_of(answer: Answer) -> Vocabulary:
    if (classes := answer.vocabulary) is None or not FIELD_KINDS[answer.kind].holds_classes:
        raise ValueError(
            f"`target` must hold classes, and {answer.name} is of kind {answer.kind}. "
            f"Set data.fields.{answer.name}.kind=label, or tags for a class at each position."
        )
    if not len(classes):
        raise ValueError(f"{answer.name} has no classes. Lower data.fields.{answer.name}.vocab.min_count.")
    return classes


def class_scores(scope: Scope, x: Features, answer: Answer, initial_bias: Initializer = zeros) -> Features:
    """[batch, classes], or [batch, time, classes] for tags, with the variables `kernel` [classes, n] and `bias`."""
    classes = classes_of(answer)
    kernel = scope.variable("kernel", [len(classes), x.width], rows=classes)
    bias = scope.variable("bias", [len(classes)], initial_bias, rows=classes)
    if None in answer.shape and not FIELD_KINDS[answer.kind].is_label_set:
        x = x.as_sequence()
    else:
        x.require_one_vector()
    return x.with_values(matmul(x.values, tf.transpose(kernel)) + bias)


def is_known(scores: Features, target: Features) -> Tensor:
    """Where `target` has a class that training had, which padding is not. Tags must be as many as the positions."""
    known = tf.not_equal(target.values, NO_CLASS)
    if target.lengths is None:
        return known
    with tf.control_dependencies([scores.same_lengths(target, _TAG_COUNT_MISMATCH)]):
        return known & target.mask


@dataclass(frozen=True, eq=False)
class Categorical(Distribution):
    """A softmax over `logits`: [batch, classes] for a label, or [batch, time, classes] for independent tags."""

    logits: Features

    def mean_with(self, others: Sequence["Categorical"]) -> "Categorical":
        ratio = log_mean_ratio([tf.nn.log_softmax(member.logits.values) for member in (self, *others)])
        return Categorical(self.logits.with_values(self.logits.values + ratio))

    def predict(self, n_best: int = 1) -> Prediction:
        logits = self.logits
        log_probabilities, ranked = tf.nn.log_softmax(logits.values), None
        scores, best = tf.reduce_max(log_probabilities, -1), tf.argmax(logits.values, -1, tf.int32)
        if logits.lengths is not None:
            scores = tf.reduce_sum(logits.with_values(scores).padded_with(0.0), 1)
            return Prediction(best, logits.lengths, scores, distribution=self)
        if n_best > 1:
            classes = tf.math.top_k(logits.values, min(n_best, logits.width)).indices
            ranked = Prediction(classes, scores=tf.gather(log_probabilities, classes, batch_dims=1))
        return Prediction(best, None, scores, ranked, tf.exp(log_probabilities), distribution=self)

    def loss(self, target: Features, smoothing: float = 0.0, weights: np.ndarray | None = None) -> Loss:
        logits, indices = self.logits.values, tf.where(is_known(self.logits, target))
        ids, count = tf.gather_nd(target.values, indices), logits.shape[-1]
        labels = (1 - smoothing) * tf.one_hot(ids, count) + smoothing / count
        if weights is not None:
            labels *= tf.gather(weights, ids)[:, None]
        known = tf.gather_nd(logits, indices)
        total = -tf.reduce_sum(labels * tf.nn.log_softmax(known))
        return Loss(total, tf.size(ids)).offering_r_drop(
            lambda weight: total + weight * _divergence(known, tf.nn.softmax)
        )

    def log_probabilities(self, target: Features) -> Tensor:
        logits, indices = self.logits.values, tf.where(is_known(self.logits, target))
        rows, ids = tf.nn.log_softmax(tf.gather_nd(logits, indices)), tf.gather_nd(target.values, indices)
        scores = tf.math.unsorted_segment_sum(tf.gather(rows, ids, batch_dims=1), indices[:, 0], tf.shape(logits)[0])
        return _unless_unknown(scores, target)


@dataclass(frozen=True, eq=False)
class LabelSet(Distribution):
    """A sigmoid of each of `logits` [batch, classes], for labels that are present or absent independently."""

    logits: Tensor
    threshold: Threshold

    def mean_with(self, others: Sequence["LabelSet"]) -> "LabelSet":
        members = (self, *others)
        present, absent = (
            log_mean_ratio([tf.math.log_sigmoid(sign * member.logits) for member in members]) for sign in (1, -1)
        )
        threshold = Threshold(mean([member.threshold.value for member in members]))
        return LabelSet(self.logits + present - absent, threshold)

    def predict(self, n_best: int = 1) -> Prediction:
        probabilities = tf.sigmoid(self.logits)
        is_chosen = probabilities >= self.threshold.value
        # top_k keeps equal values in their order, so the chosen classes come first, by id.
        chosen = tf.cast(is_chosen, tf.int32)
        ids, scores = tf.math.top_k(chosen, self.logits.shape[1]).indices, self._score(is_chosen)
        return Prediction(ids, tf.reduce_sum(chosen, 1), scores, None, probabilities, self.threshold, distribution=self)

    def loss(self, target: Features, smoothing: float = 0.0, weights: np.ndarray | None = None) -> Loss:
        labels = (1 - smoothing) * self._present(target) + smoothing / 2
        losses = tf.nn.weighted_cross_entropy_with_logits(labels, self.logits, 1.0 if weights is None else weights)
        total, count = tf.reduce_sum(losses), tf.shape(self.logits)[0]
        return Loss(total, count).offering_r_drop(lambda weight: total + weight * _divergence(self.logits, tf.sigmoid))

    def log_probabilities(self, target: Features) -> Tensor:
        return _unless_unknown(self._score(self._present(target) > 0), target)

    def _present(self, target: Features) -> Tensor:
        # Padding and unknown classes have the id -1, whose one-hot row is zero.
        return tf.reduce_max(tf.one_hot(target.values, self.logits.shape[1]), 1)

    def _score(self, is_present: Tensor) -> Tensor:
        return tf.reduce_sum(tf.math.log_sigmoid(tf.where(is_present, self.logits, -self.logits)), 1)


def _divergence(logits: Tensor, to_probabilities: Callable[[Tensor], Tensor]) -> Tensor:
    """R-Drop's term, between two halves of the rows. The normalisers of the probabilities cancel out."""
    first, second = tf.split(logits, 2)
    return tf.reduce_sum((to_probabilities(first) - to_probabilities(second)) * (first - second)) / 2


def _unless_unknown(scores: Tensor, target: Features) -> Tensor:
    """An answer with a class that training never had is impossible."""
    is_unknown = tf.equal(target.values, NO_CLASS)
    if target.lengths is not None:
        is_unknown = tf.reduce_any(is_unknown & target.mask, 1)
    return tf.where(is_unknown, -math.inf, scores)
