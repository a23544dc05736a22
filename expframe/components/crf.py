"""The head that scores a sentence's tags together."""

from dataclasses import dataclass

from expframe.config.structure import Count
from expframe.contract import Component, Features, Loss, Prediction, Scope, normal, zeros
from expframe.core import tf
from expframe.data.fields import FIELD_KINDS
from expframe.layers.chain import Chain
from expframe.layers.classes import class_scores, classes_of


@dataclass(frozen=True)
class CRF(Component):
    """A linear-chain conditional random field: predicts `tags` from [batch, time, n], and learns which follow which.

    Its variables all have a row for each tag, so a warm start or a fork matches them by tag: `kernel` and `bias` as in
    `Classifier`, `start` and `end`, and `leaving` and `entering`, whose product scores each transition. A sentence with
    a tag that is not in the training data is left out of the loss.
    """

    rank: Count = 64
    """The width of `leaving` and `entering`. With as many as there are tags, any transitions can be learned."""

    def build(self, scope: Scope, x: Features, target: Features | None = None) -> Loss | Prediction:
        answer = scope.answer("target")
        if not FIELD_KINDS[answer.kind].is_tags:
            raise ValueError(f"`target` must be of kind tags, and {answer.name} is of kind {answer.kind}.")
        tags, emissions = classes_of(answer), class_scores(scope, x, answer)
        start, end = (scope.variable(name, [len(tags)], zeros, rows=tags) for name in ("start", "end"))
        leaving, entering = (
            scope.variable(name, [len(tags), self.rank], normal(1 / self.rank**0.5), rows=tags)
            for name in ("leaving", "entering")
        )
        chain = Chain(emissions, tf.matmul(leaving, entering, transpose_b=True), start, end)
        return chain.predict() if target is None else chain.loss(target)
