"""Adam, Adagrad and SGD, each as one function of a gradient and its state.

The same function serves whole variables and the few rows of a table that a batch touched.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from expframe.config.optimizer import OptimizerConfig
from expframe.core.tensorflow import Tensor, tf

Direction = Callable[[OptimizerConfig, Tensor, Sequence[Tensor], Tensor], tuple[Tensor, Sequence[Tensor]]]
"""(config, gradient, state, the number of this update from 1) -> (what to subtract per unit of rate, new state)."""
Fused = Callable[[OptimizerConfig, Tensor, Sequence[Tensor], Tensor, Tensor], Tensor]
"""(config, gradient, the variable and its state, the number of this update, rate) -> the op."""


@dataclass(frozen=True)
class Rule:
    slots: tuple[str, ...]
    """The names of its state, which has the variable's shape and begins at zero."""
    direction: Direction
    fused: Fused | None = None
    """The same update of a whole variable in one op, where TensorFlow has one."""


def _sgd(
    config: OptimizerConfig, gradient: Tensor, state: Sequence[Tensor], count: Tensor
) -> tuple[Tensor, list[Tensor]]:
    return gradient, []


def _adagrad(
    config: OptimizerConfig, gradient: Tensor, state: Sequence[Tensor], count: Tensor
) -> tuple[Tensor, list[Tensor]]:
    squares = state[0] + tf.square(gradient)
    return gradient / (tf.sqrt(squares) + config.epsilon), [squares]


def _adam(
    config: OptimizerConfig, gradient: Tensor, state: Sequence[Tensor], count: Tensor
) -> tuple[Tensor, list[Tensor]]:
    m = state[0] + (gradient - state[0]) * (1 - config.beta1)
    v = state[1] + (tf.square(gradient) - state[1]) * (1 - config.beta2)
    correction = tf.sqrt(1 - config.beta2**count) / (1 - config.beta1**count)
    return m * correction / (tf.sqrt(v) + config.epsilon), [m, v]


def _fused_adam(
    config: OptimizerConfig, gradient: Tensor, variables: Sequence[Tensor], count: Tensor, rate: Tensor
) -> Tensor:
    handles = dict(zip(("var", "m", "v"), (variable.handle for variable in variables), strict=True))
    return tf.raw_ops.ResourceApplyAdam(
        **handles,
        beta1_power=config.beta1**count,
        beta2_power=config.beta2**count,
        lr=rate,
        beta1=config.beta1,
        beta2=config.beta2,
        epsilon=config.epsilon,
        grad=gradient,
    )


RULES = {
    "sgd": Rule((), _sgd),
    "adagrad": Rule(("adagrad_squares",), _adagrad),
    "adam": Rule(("adam_m", "adam_v"), _adam, _fused_adam),
}
