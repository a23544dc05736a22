"""The head for numbers and arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from expframe.contract import Component, Features, Loss, Prediction, Scope
from expframe.contract.wires import Distribution
from expframe.core import Tensor, tf
from expframe.layers.feed_forward import dense
from expframe.layers.mixing import mean


@dataclass(frozen=True)
class Regressor(Component):
    """A head that predicts a `number` or an `array` from [batch, n], and learns by mean squared error.

    Its variables are `kernel` [n, values in an answer] and `bias`.
    """

    def build(self, scope: Scope, x: Features, target: Features | None = None) -> Loss | Prediction:
        answer = scope.answer("target")
        if answer.vocabulary is not None:
            raise ValueError(
                f"`target` must hold numbers, and {answer.name} is of kind {answer.kind}. "
                f"Set data.fields.{answer.name}.kind=number, or use a Classifier."
            )
        if target and target.lengths is not None:
            raise ValueError(f"it gives answers of one size. Remove data.fields.{answer.name}.length.")
        x.require_one_vector()
        shape = cast(tuple[int, ...], answer.shape)
        estimate = Estimate(tf.reshape(dense(scope, x, math.prod(shape)), [-1, *shape]))
        return estimate.predict() if target is None else estimate.loss(target)


@dataclass(frozen=True, eq=False)
class Estimate(Distribution):
    """Numbers [batch, ...], of whose distribution only the mean is known."""

    values: Tensor

    def mean_with(self, others: Sequence["Estimate"]) -> "Estimate":
        return Estimate(mean([member.values for member in (self, *others)]))

    def predict(self, n_best: int = 1) -> Prediction:
        return Prediction(self.values, distribution=self)

    def loss(self, target: Features) -> Loss:
        errors = tf.square(self.values - tf.cast(target.values, tf.float32))
        return Loss(tf.reduce_sum(errors) / math.prod(self.values.shape[1:]), tf.shape(errors)[0])
