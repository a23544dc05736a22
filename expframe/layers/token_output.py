"""What all decoders share: teacher forcing, the output layer and its cross-entropy loss."""

from collections.abc import Callable
from typing import Any

from expframe.contract import Features, Loss, Scope, Table, zeros
from expframe.core import Tensor, tf
from expframe.data.vocabulary import Vocabulary
from expframe.layers.feed_forward import matmul
from expframe.layers.gradients import with_gradient


def target_vocabulary(embedding: Table, target: Features | None) -> Vocabulary:
    if embedding.vocabulary is None or (target and target.vocabulary is not embedding.vocabulary):
        raise ValueError(
            "`embedding` must be a table of the tokens of `target`. Check its `vocabulary`, "
            "or let the two fields share one with `vocab.same_as`."
        )
    return embedding.vocabulary


def teacher_forcing(target: Features) -> tuple[Tensor, Features]:
    """A decoder's inputs, which begin with the start token, and its labels, which finish with the end token."""
    vocabulary = target.vocabulary
    assert vocabulary is not None
    inputs = tf.pad(target.values, [[0, 0], [1, 0]], constant_values=vocabulary.special("bos"))
    within = tf.sequence_mask(target.lengths, tf.shape(inputs)[1])
    labels = tf.where(within, tf.pad(target.values, [[0, 0], [0, 1]]), vocabulary.special("eos"))
    return inputs, Features(labels, tf.add(target.lengths, 1), vocabulary)


class TokenOutput:
    """Projects vectors onto a vocabulary, by its own kernel or a `tied` table, whose width an adapter can match."""

    def __init__(self, scope: Scope, width: int, vocabulary: Vocabulary, tied: Table | None) -> None:
        if tied:
            self._kernel = tied.matrix()
        else:
            self._kernel = scope.variable("output/kernel", [len(vocabulary), width], rows=vocabulary)
        self._bias = scope.variable("output/bias", [len(vocabulary)], zeros, rows=vocabulary)
        self._adapter = scope.variable("output/adapter", [width, tied.width]) if tied and tied.width != width else None

    def logits(self, vectors: Tensor) -> Tensor:
        """[n, width] -> [n, tokens]."""
        return _logits(self._adapt(vectors), self._kernel, self._bias)

    def loss(self, vectors: Tensor, labels: Features, smoothing: float) -> Loss:
        """Cross-entropy of [batch, time, width]. Padding is left out before the costly product."""
        real = tf.where(labels.mask)
        vectors, ids = self._adapt(tf.gather_nd(vectors, real)), tf.gather_nd(labels.values, real)
        return Loss(cross_entropy(vectors, self._kernel, self._bias, ids, smoothing), tf.size(ids))

    def _adapt(self, vectors: Tensor) -> Tensor:
        return vectors if self._adapter is None else matmul(vectors, self._adapter)


def cross_entropy(vectors: Tensor, kernel: Tensor, bias: Tensor, ids: Tensor, smoothing: float) -> Tensor:
    """The sum over rows of logsumexp(logits), minus the expected logit under the smoothed label.

    The second term is linear, so only the first needs the [n, tokens] matrix, which is most of a small model's work.
    """

    def expected(parameter: Tensor) -> Tensor:
        chosen = tf.gather_nd(parameter, ids[:, None])
        return (1 - smoothing) * chosen + smoothing * tf.reduce_mean(parameter, 0) if smoothing else chosen

    linear = tf.reduce_sum(vectors * expected(kernel), 1) + expected(bias)
    return with_gradient(_logsumexp_in_halves)(vectors, kernel, bias) - tf.reduce_sum(linear)


def _logsumexp_in_halves(vectors: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """Two halves of the rows run in parallel, which keeps threads busier than splitting each op among them does."""
    halves = tf.split(vectors, [tf.shape(vectors)[0] // 2, -1])
    totals, gradients = zip(*(_logsumexp(half, kernel, bias) for half in halves), strict=True)

    def gradient(scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        d_vectors, d_kernel, d_bias = zip(*(backward(scale) for backward in gradients), strict=True)
        return tf.concat(d_vectors, 0), tf.add(*d_kernel), tf.add(*d_bias)

    return tf.add(*totals), gradient


def _logsumexp(vectors: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """The sum of each row's logsumexp of logits, through the softmax op, which is several times faster."""
    logits = _logits(vectors, kernel, bias)
    peak = tf.reduce_max(logits, 1)
    with tf.control_dependencies([peak]):  # So that the softmax can overwrite the logits.
        probabilities = tf.nn.softmax(logits)

    def gradient(scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return (
            scale * (probabilities @ kernel),
            tf.matmul(probabilities, scale * vectors, transpose_a=True),
            # As a product, because a sum down the columns takes as long as either of those above.
            (tf.fill([1, tf.shape(vectors)[0]], scale) @ probabilities)[0],
        )

    return tf.reduce_sum(peak - tf.math.log(tf.reduce_max(probabilities, 1))), gradient


def _logits(vectors: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    return tf.nn.bias_add(tf.matmul(vectors, kernel, transpose_b=True), bias)
