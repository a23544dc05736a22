"""The head for pairs that have a similarity score."""

from dataclasses import dataclass

from expframe.contract import Answer, Component, Features, Loss, Prediction, Scope, ones, zeros
from expframe.core import tf
from expframe.layers.similarity import unit_vectors


@dataclass(frozen=True)
class CosineSimilarity(Component):
    """A head that predicts a `number` from the cosine of two vectors [batch, n], on the scale of the training scores.

    It learns by the squared error between `scale * cosine + bias` and the score mapped to 0..1. Its variables `scale`
    and `bias` begin at 1 and 0, where that is sentence-transformers' cosine loss. Predictions are not clipped.
    """

    range: tuple[float, ...] | None = None
    """The two scores that cosines of 0 and 1 stand for. Null means the lowest and highest in the training data."""

    def __post_init__(self) -> None:
        if self.range is not None and (len(self.range) != 2 or self.range[0] == self.range[1]):
            raise ValueError(f"range must be two different scores, such as [1,5], not {list(self.range)}.")

    def build(self, scope: Scope, x: Features, other: Features, target: Features | None = None) -> Loss | Prediction:
        unrelated, alike = self._range(scope.answer("target"))
        first, second = unit_vectors(x=x, other=other)
        cosine = tf.reduce_sum(first * second, 1, keepdims=True)
        similarity = scope.variable("scale", [], ones) * cosine + scope.variable("bias", [], zeros)
        if target is None:
            return Prediction(unrelated + (alike - unrelated) * similarity)
        errors = tf.square(similarity - (target.values - unrelated) / (alike - unrelated))
        return Loss(tf.reduce_sum(errors), tf.shape(errors)[0])

    def _range(self, answer: Answer) -> tuple[float, ...]:
        if answer.kind != "number":
            raise ValueError(
                f"`target` must hold a score, and {answer.name} is of kind {answer.kind}. "
                f"Set data.fields.{answer.name}.kind=number."
            )
        if (ends := self.range or answer.range) is None:
            raise ValueError(f"the run has no record of the range of {answer.name}. Set its `range`, as in [1,5].")
        if ends[0] == ends[1]:
            raise ValueError(
                f"{answer.name} is {ends[0]:g} in every training example, so its scale is unknown. Set this head's "
                "`range`, as in [0,1]. To learn from matching pairs alone, use InBatchNegatives."
            )
        return ends
