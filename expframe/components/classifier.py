"""The head for a label, a set of labels, or tags."""

from dataclasses import KW_ONLY, dataclass
from inspect import get_annotations
from typing import Annotated, Literal

import numpy as np

from expframe.config.structure import Bounds, Fraction, NonNegative
from expframe.contract import Answer, Component, Features, Initializer, Loss, Prediction, Scope, Threshold, zeros
from expframe.core import suggest, tf
from expframe.data.fields import FIELD_KINDS
from expframe.layers.classes import Categorical, LabelSet, class_scores, classes_of

_EVEN_ODDS = 0.5


@dataclass(frozen=True)
class Classifier(Component):
    """A head that predicts a `label` or `labels` from [batch, n], or `tags` from [batch, time, n].

    It learns by cross-entropy: over all classes for a label or a tag, and for each class on its own for `labels`. Its
    variables are `kernel` [classes, n] and `bias`, whose rows a warm start matches by class, and for `labels` also
    `threshold`. A class that is not in the training data counts as an error in every metric, and is left out of the
    loss.
    """

    label_smoothing: Fraction = 0.0
    """The fraction of each label's probability that is spread over all classes, in training."""
    _: KW_ONLY
    class_weights: Literal["balanced"] | dict[str, NonNegative] | None = None
    """How much an answer of each class counts in the training loss, where an unlisted class counts 1. `balanced` makes
    all classes count alike in total; for `labels`, it makes each count as much as its absence."""
    threshold: Literal["macro_f1", "micro_f1"] | Annotated[float, Bounds(above=0, below=1)] = "macro_f1"
    """For `labels`: the probability from which a label is predicted, or the dev score by which training chooses it."""

    def build(self, scope: Scope, x: Features, target: Features | None = None) -> Loss | Prediction:
        return self._without_subclass_settings()._build(scope, x, target)

    def _without_subclass_settings(self) -> "Classifier":
        """A subclass that declares a `class_weights` or a `threshold` of its own applies it itself."""
        subclasses = type(self).__mro__[: type(self).__mro__.index(Classifier)]
        declared = {name for subclass in subclasses for name in get_annotations(subclass)}
        settings = {name: getattr(self, name) for name in {"class_weights", "threshold"} - declared}
        return Classifier(self.label_smoothing, **settings)

    def _build(self, scope: Scope, x: Features, target: Features | None) -> Loss | Prediction:
        answer = scope.answer("target")
        is_training = scope.path == "train"
        smoothing, weights = (self.label_smoothing, self._weights(answer)) if is_training else (0.0, None)
        if FIELD_KINDS[answer.kind].is_label_set:
            logits = class_scores(scope, x, answer, _prior_odds(answer) if self.class_weights is None else zeros).values
            labels = LabelSet(logits, self._threshold(scope))
            return labels.predict() if target is None else labels.loss(target, smoothing, weights)
        if self.threshold != Classifier.threshold:
            raise ValueError(f"`threshold` is for a field of kind labels, and {answer.name} is of kind {answer.kind}.")
        classes = Categorical(class_scores(scope, x, answer))
        return classes.predict(scope.decode.n_best) if target is None else classes.loss(target, smoothing, weights)

    def _weights(self, answer: Answer) -> np.ndarray | None:
        if self.class_weights is None:
            return None
        classes = classes_of(answer).tokens
        if isinstance(self.class_weights, dict):
            for name in sorted(self.class_weights.keys() - set(classes)):
                raise ValueError(f"class_weights: {answer.name} has no class {name}. {suggest(name, classes)}")
            return np.array([self.class_weights.get(name, 1) for name in classes], np.float32)
        assert answer.counts is not None
        counts = np.array(answer.counts.by_class, np.float32)
        if FIELD_KINDS[answer.kind].is_label_set:
            return np.maximum(answer.counts.examples - counts, 1) / np.maximum(counts, 1)
        return (counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)

    def _threshold(self, scope: Scope) -> Threshold:
        stored = scope.variable("threshold", [1], lambda random, shape: np.full(shape, _EVEN_ODDS), trainable=False)
        if not isinstance(self.threshold, str):
            return Threshold(tf.constant(self.threshold, tf.float32))
        variable = scope.resource("threshold") if scope.learns("threshold") else None
        return Threshold(stored[0], variable, "micro" if self.threshold == "micro_f1" else "macro")


def _prior_odds(answer: Answer) -> Initializer:
    """A bias that starts from how rare each label is, so that the first steps do not go into learning just that."""
    if answer.counts is None:
        return zeros
    counts, examples = np.array(answer.counts.by_class), answer.counts.examples
    return lambda random, shape: np.log((counts + 1) / (examples - counts + 1))
