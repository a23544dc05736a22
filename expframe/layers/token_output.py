"""What all decoders share: teacher forcing, the output layer and its cross-entropy loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from expframe.contract import Features, Loss, Scope, Table, zeros
from expframe.core import Tensor, tf
from expframe.data.vocabulary import Vocabulary
from expframe.layers.feed_forward import matmul
from expframe.layers.gradients import with_gradient
from expframe.layers.products import product, rounded


def target_vocabulary(embedding: Table, target: Features | None) -> Vocabulary:
    if embedding.vocabulary is None or (target and target.vocabulary is not embedding.vocabulary):
        raise ValueError(
            "`embedding` must be a table of the tokens of `target`. Check its `vocabulary`, "
            "or let the two fields share one with `vocab.same_as`."
        )
    return embedding.vocabulary


def teacher_forcing(target: Features, start: Sequence[int] = (), end: int | None = None) -> tuple[Tensor, Features]:
    """A decoder's inputs, which begin with the `start` tokens, and its labels, which finish with the `end` token.

    Both are the vocabulary's own by default. The first label is that of the last start token.
    """
    vocabulary = target.vocabulary
    assert vocabulary is not None
    starts = tf.tile([list(start or [vocabulary.special("bos")])], [tf.shape(target.values)[0], 1])
    padded = tf.pad(target.values, [[0, 0], [0, 1]])
    within = tf.sequence_mask(target.lengths, tf.shape(padded)[1])
    labels = tf.where(within, padded, vocabulary.special("eos") if end is None else end)
    return tf.concat([starts, target.values], 1), Features(labels, tf.add(target.lengths, 1), vocabulary)


def next_tokens(text: Features) -> Features:
    """A language model's labels: all of its text but the first token, which is only context."""
    return Features(text.values[:, 1:], tf.subtract(text.lengths, 1), text.vocabulary)


@dataclass(frozen=True, eq=False)
class TokenOutput:
    """Projects vectors onto a vocabulary by `kernel` [tokens, width], after an `adapter` if their width is another."""

    kernel: Tensor
    bias: Tensor | None = None
    adapter: Tensor | None = None

    @classmethod
    def create(cls, scope: Scope, width: int, vocabulary: Vocabulary, tied: Table | None) -> "TokenOutput":
        """With a kernel of its own, or a `tied` table."""
        kernel = tied.matrix() if tied else scope.variable("output/kernel", [len(vocabulary), width], rows=vocabulary)
        bias = scope.variable("output/bias", [len(vocabulary)], zeros, rows=vocabulary)
        adapter = scope.variable("output/adapter", [width, tied.width]) if tied and tied.width != width else None
        return cls(kernel, bias, adapter)

    def logits(self, vectors: Tensor) -> Tensor:
        """[n, width] -> [n, tokens]."""
        return _logits(self._adapt(vectors), self.kernel, self.bias)

    def probabilities(self, vectors: Tensor) -> Tensor:
        return tf.nn.softmax(self.logits(vectors))

    def loss(self, vectors: Tensor, labels: Features, smoothing: float, limits: Tensor | None = None) -> Loss:
        """Cross-entropy of [batch, time, width]. Padding is left out before the costly product.

        A search stops an answer at its limit, so where one is just that long, its end is certain and scores nothing.
        """
        real = tf.where(labels.mask)
        vectors, ids = tf.gather_nd(vectors, real), tf.gather_nd(labels.values, real)
        each = -tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=self.logits(vectors), labels=ids)[0]
        each = tf.scatter_nd(real, each, tf.shape(labels.values, tf.int64))
        if limits is not None:
            last = tf.subtract(labels.lengths, 1)
            each *= 1 - tf.one_hot(tf.where(tf.equal(last, limits), last, -1), tf.shape(each)[1])
        total = partial(cross_entropy, self._adapt(vectors), self.kernel, self.bias, ids, smoothing)
        return Loss(total(), tf.size(ids), tf.reduce_sum(each, 1), each).offering_r_drop(total)

    def _adapt(self, vectors: Tensor) -> Tensor:
        return vectors if self.adapter is None else matmul(vectors, self.adapter)


def cross_entropy(
    vectors: Tensor, kernel: Tensor, bias: Tensor | None, ids: Tensor, smoothing: float, r_drop: float = 0.0
) -> Tensor:
    """The sum over rows of logsumexp(logits), minus the expected logit under the smoothed label.

    The second term is linear, so only the first needs the [n, tokens] matrix, which is most of a small model's work.
    `r_drop` is the weight of the divergence between the two halves of the rows, as in `Loss.with_r_drop`.
    """

    def expected(parameter: Tensor) -> Tensor:
        chosen = tf.gather_nd(parameter, ids[:, None])
        return (1 - smoothing) * chosen + smoothing * tf.reduce_mean(parameter, 0) if smoothing else chosen

    linear, biases = tf.reduce_sum(vectors * expected(kernel), 1), [] if bias is None else [bias]
    nonlinear = with_gradient(partial(_logsumexp_in_halves, r_drop))(vectors, kernel, *biases)
    return nonlinear - tf.reduce_sum(sum(map(expected, biases), linear))


def _logsumexp_in_halves(
    r_drop: float, vectors: Tensor, kernel: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """Two halves of the rows run in parallel, which keeps threads busier than splitting each op among them does."""
    halves, kernel = tf.split(vectors, [tf.shape(vectors)[0] // 2, -1]), rounded(kernel)
    logits = [_logits(half, kernel, bias) for half in halves]
    gaps = [logits[0] - logits[1]] if r_drop else []
    totals, probabilities = zip(*(_logsumexp(part, gaps) for part in logits), strict=True)
    total, d_logits, factor = tf.add(*totals), probabilities, 1.0
    if r_drop:
        divergence, d_logits = _divergence(gaps[0], probabilities, 2 / r_drop)
        total, factor = total + r_drop / 2 * divergence, r_drop / 2

    def gradient(scale: Tensor) -> list[Tensor]:
        parts = (_through_logits(*pair, kernel, scale * factor) for pair in zip(d_logits, halves, strict=True))
        d_vectors, *d_weights = zip(*parts, strict=True)
        return [tf.concat(d_vectors, 0), *(tf.add(*pair) for pair in d_weights[: 1 if bias is None else 2])]

    return total, gradient


def _logsumexp(logits: Tensor, other_uses: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The sum of each row's logsumexp, through the softmax op, which is several times faster; and that softmax."""
    peak = tf.reduce_max(logits, 1)
    with tf.control_dependencies([peak, *other_uses]):  # So that the softmax can overwrite the logits.
        probabilities = tf.nn.softmax(logits)
    return tf.reduce_sum(peak - tf.math.log(tf.reduce_max(probabilities, 1))), probabilities


def _divergence(gap: Tensor, probabilities: Sequence[Tensor], own_share: float) -> tuple[Tensor, tuple[Tensor, ...]]:
    """KL(p, q) + KL(q, p), which is the sum of (p - q) times the `gap` between their logits.

    Also its gradient by the logits of each, plus `own_share` times that of their logsumexp.
    """
    p, q = probabilities
    p_gap, q_gap = p * gap, q * gap
    under_p, under_q = (tf.reduce_sum(part, 1, keepdims=True) for part in (p_gap, q_gap))
    gradients = p * (1 + own_share - under_p) + p_gap - q, q * (1 + own_share + under_q) - q_gap - p
    return tf.reduce_sum(under_p - under_q), gradients


def _through_logits(d_logits: Tensor, vectors: Tensor, kernel: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From the gradient of the logits to `scale` times those of the vectors, the kernel and the bias."""
    operand = rounded(d_logits)
    return (
        scale * product(operand, kernel),
        product(operand, scale * vectors, transpose_a=True),
        # As a product, because a sum down the columns takes as long as either of those above.
        (tf.fill([1, tf.shape(vectors)[0]], scale) @ d_logits)[0],
    )


def _logits(vectors: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    logits = product(vectors, kernel, transpose_b=True)
    return logits if bias is None else tf.nn.bias_add(logits, bias)
