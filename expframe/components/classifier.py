"""The head for labels and tags."""

from dataclasses import dataclass

from expframe.config.structure import Fraction
from expframe.contract import Component, Features, Loss, Prediction, Scope, zeros
from expframe.core import Tensor, tf
from expframe.data.fields import FIELD_KINDS
from expframe.data.vocabulary import NO_CLASS
from expframe.layers.feed_forward import matmul

_TAG_COUNT_MISMATCH = (
    "an example does not have one tag for each position. If the text is split into words already, set its field's "
    "tokenizer=whitespace."
)


@dataclass(frozen=True)
class Classifier(Component):
    """A head that predicts a `label` from [batch, n], or `tags` from [batch, time, n], and learns by cross-entropy.

    Its variables are `kernel` [classes, n] and `bias`; a warm start matches their rows by class. A class that is not
    in the training data counts as an error in every metric, and is left out of the loss.
    """

    label_smoothing: Fraction = 0.0
    """The fraction of each label's probability that is spread over all classes, in training."""

    def build(self, scope: Scope, x: Features, target: Features | None = None) -> Loss | Prediction:
        answer = scope.answer("target")
        if (classes := answer.vocabulary) is None or not FIELD_KINDS[answer.kind].holds_classes:
            raise ValueError(
                f"`target` must hold classes, and {answer.name} is of kind {answer.kind}. "
                f"Set data.fields.{answer.name}.kind=label, or tags for a class at each position."
            )
        if not len(classes):
            raise ValueError(f"{answer.name} has no classes. Lower data.fields.{answer.name}.vocab.min_count.")
        kernel = scope.variable("kernel", [len(classes), x.width], rows=classes)
        bias = scope.variable("bias", [len(classes)], zeros, rows=classes)
        if None in answer.shape:
            x = x.as_sequence()
        else:
            x.require_one_vector()
        logits = x.with_values(matmul(x.values, tf.transpose(kernel)) + bias)
        if target is None:
            return _predict(logits, scope.decode.n_best)
        return _cross_entropy(logits, target, self.label_smoothing if scope.path == "train" else 0.0)


def _predict(logits: Features, n_best: int) -> Prediction:
    log_probabilities, ranked = tf.nn.log_softmax(logits.values), None
    scores = tf.reduce_max(log_probabilities, -1)
    if logits.lengths is not None:
        scores = tf.reduce_sum(logits.with_values(scores).padded_with(0.0), 1)
    elif n_best > 1:
        classes = tf.math.top_k(logits.values, min(n_best, logits.width)).indices
        ranked = Prediction(classes, scores=tf.gather(log_probabilities, classes, batch_dims=1))
    return Prediction(tf.argmax(logits.values, -1, tf.int32), logits.lengths, scores, ranked)


def _cross_entropy(logits: Features, target: Features, smoothing: float) -> Loss:
    counted: Tensor = tf.not_equal(target.values, NO_CLASS)
    if target.lengths is not None:
        with tf.control_dependencies([logits.same_lengths(target, _TAG_COUNT_MISMATCH)]):
            counted &= target.mask
    indices = tf.where(counted)
    ids, count = tf.gather_nd(target.values, indices), logits.values.shape[-1]
    labels = (1 - smoothing) * tf.one_hot(ids, count) + smoothing / count
    return Loss(-tf.reduce_sum(labels * tf.nn.log_softmax(tf.gather_nd(logits.values, indices))), tf.size(ids))
