"""The head for pairs that belong together, and have no score."""

from dataclasses import dataclass

from expframe.config.structure import Positive
from expframe.contract import Component, Features, Loss, Scope
from expframe.core import Tensor, tf
from expframe.layers.similarity import unit_vectors


@dataclass(frozen=True)
class InBatchNegatives(Component):
    """A head that teaches each `x` [batch, n] to pick its own `other` out of the batch, by cosine and cross-entropy.

    This is sentence-transformers' multiple-negatives ranking loss. The vectors of `negative`, if it is wired, are
    further wrong choices for every example. It needs no answer field, has no variables, and predicts nothing.

    A copy of an example's `x` or `other` is no wrong choice for it, nor is the `other` of a copy of its `x`. Copies are
    told by equal vectors. Dropout makes those differ, so wire the texts' fields to the `_ids` ports to compare them.
    """

    scale: Positive = 20.0
    """What the cosines are multiplied by before the softmax: the inverse of a temperature."""

    def build(
        self,
        scope: Scope,
        x: Features,
        other: Features,
        negative: Features | None = None,
        x_ids: Features | None = None,
        other_ids: Features | None = None,
        negative_ids: Features | None = None,
    ) -> Loss:
        if negative_ids and not negative:
            raise ValueError("`negative_ids` would have no effect, as `negative` is not wired.")
        anchors, *choices = unit_vectors(x=x, other=other, **({"negative": negative} if negative else {}))
        logits = self.scale * tf.matmul(anchors, tf.concat(choices, 0), transpose_b=True)
        is_own = tf.eye(tf.shape(logits)[0], tf.shape(logits)[1], dtype=tf.bool)

        anchor, positive = _Texts.of(x, x_ids), _Texts.of(other, other_ids)
        is_copy = [positive.equal(positive) | anchor.equal(positive) | anchor.equal(anchor)]
        if negative:
            wrong = _Texts.of(negative, negative_ids)
            is_copy.append(positive.equal(wrong) | anchor.equal(wrong))
        logits = tf.where(tf.concat(is_copy, 1) & ~is_own, logits.dtype.min, logits)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(tf.shape(logits)[0]), logits)
        return Loss(tf.reduce_sum(losses), tf.size(losses))


@dataclass(frozen=True, eq=False)
class _Texts:
    """The texts behind one port, as far as it takes to tell which are the same."""

    keys: Tensor
    """[batch]: a hash of each text's ids, or else of its vector."""
    can_match: Tensor
    """[batch]: whether a key says anything about its text."""
    tokens: object
    """What the ids stand for, since those of different vocabularies cannot be compared. None for vectors."""

    @classmethod
    def of(cls, vectors: Features, ids: Features | None) -> "_Texts":
        if ids is None:
            # If zero vectors were copies, a model that had collapsed to them would have a loss of 0.
            return cls(_hash(vectors.values), tf.reduce_any(tf.not_equal(vectors.values, 0), 1), None)
        if ids.vocabulary is None:
            raise ValueError("an `_ids` port takes a field of texts or labels, such as data.text.")
        words = tf.strings.as_string(ids.values)
        if ids.lengths is not None:
            words = tf.strings.reduce_join(tf.where(ids.mask, words + " ", ""), 1)
        return cls(_hash(words), tf.ones_like(words, tf.bool), ids.vocabulary.tokens)

    def equal(self, others: "_Texts") -> Tensor:
        """[batch, batch]: whether each of these is each of the others."""
        return tf.equal(self.keys[:, None], others.keys) & others.can_match & (self.tokens == others.tokens)


def _hash(rows: Tensor) -> Tensor:
    return tf.bitcast(tf.fingerprint(tf.stop_gradient(rows)), tf.int64)
