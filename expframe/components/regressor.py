"""The head for numbers and arrays."""

import math
from dataclasses import dataclass
from typing import cast

from expframe.contract import Component, Features, Loss, Prediction, Scope
from expframe.core import tf
from expframe.layers.feed_forward import dense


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
        values = tf.reshape(dense(scope, x, math.prod(shape)), [-1, *shape])
        if target is None:
            return Prediction(values)
        errors = tf.square(values - tf.cast(target.values, tf.float32))
        return Loss(tf.reduce_sum(errors) / math.prod(shape), tf.shape(errors)[0])
