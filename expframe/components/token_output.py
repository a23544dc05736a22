"""The output layer of a decoder: from vectors to tokens."""

from expframe.components.base import Scope
from expframe.components.cells import matmul
from expframe.components.initializers import zeros
from expframe.components.wires import Features, Loss, Table
from expframe.core.tensorflow import Tensor, tf
from expframe.data.vocabulary import Vocabulary


def teacher_forcing(target: Features) -> tuple[Tensor, Features]:
    """A decoder's inputs, which begin with the start token, and its labels, which finish with the end token."""
    vocabulary = target.vocabulary
    assert vocabulary is not None
    inputs = tf.pad(target.values, [[0, 0], [1, 0]], constant_values=vocabulary.special("bos"))
    within = tf.sequence_mask(target.lengths, tf.shape(inputs)[1])
    labels = tf.where(within, tf.pad(target.values, [[0, 0], [0, 1]]), vocabulary.special("eos"))
    return inputs, Features(labels, tf.add(target.lengths, 1), vocabulary)


class TokenOutput:
    def __init__(self, scope: Scope, width: int, vocabulary: Vocabulary, tied: Table | None) -> None:
        if tied:
            self._kernel = tied.matrix()
        else:
            self._kernel = scope.variable("output/kernel", [len(vocabulary), width], rows=vocabulary)
        self._bias = scope.variable("output/bias", [len(vocabulary)], zeros, rows=vocabulary)
        self._adapter = scope.variable("output/adapter", [width, tied.width]) if tied and tied.width != width else None

    def logits(self, vectors: Tensor) -> Tensor:
        """[n, width] -> [n, tokens]."""
        return self._logits(self._adapted(vectors))

    def loss(self, vectors: Tensor, labels: Features, smoothing: float) -> Loss:
        """Cross-entropy of [batch, time, width]. Padding is left out before the costly product."""
        real = tf.where(labels.mask)
        vectors, ids = self._adapted(tf.gather_nd(vectors, real)), tf.gather_nd(labels.values, real)
        total = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(ids, self._logits(vectors)))
        if smoothing:
            # Smoothing adds the label's logit less the mean logit, and neither needs the [n, tokens] matrix.
            kernel = tf.gather_nd(self._kernel, ids[:, None]) - tf.reduce_mean(self._kernel, 0)
            bias = tf.gather_nd(self._bias, ids[:, None]) - tf.reduce_mean(self._bias)
            total += smoothing * (tf.reduce_sum(vectors * kernel) + tf.reduce_sum(bias))
        return Loss(total, tf.size(ids))

    def _adapted(self, vectors: Tensor) -> Tensor:
        return vectors if self._adapter is None else matmul(vectors, self._adapter)

    def _logits(self, adapted: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.matmul(adapted, self._kernel, transpose_b=True), self._bias)
