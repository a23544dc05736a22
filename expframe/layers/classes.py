"""What the heads that choose among classes have in common: their output layer, and which answers count."""

from expframe.contract import Answer, Features, Initializer, Scope, zeros
from expframe.core import Tensor, tf
from expframe.data.fields import FIELD_KINDS
from expframe.data.vocabulary import NO_CLASS, Vocabulary
from expframe.layers.feed_forward import matmul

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
