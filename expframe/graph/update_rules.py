"""The update rules: how a gradient and an optimizer's state become a change of the weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from expframe.config.optimizer import OptimizerConfig
from expframe.core import Tensor, tf
from expframe.layers.products import product, rounded
from expframe.sources.base import VariableSpec

_Direction = tuple[Tensor, list[Tensor]]

# Muon's polynomial (Jordan et al. 2024). Five rounds bring all but the smallest singular values near 1.
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_ROUNDS = 5
# The usual root mean square of Adam's updates (Liu et al. 2025). Muon's get the same, so both can share a rate.
_ADAM_UPDATE_SIZE = 0.2


@dataclass(frozen=True)
class Rule:
    """An optimizer as one function, which serves whole variables and the few rows of a table that a batch used."""

    slots: tuple[str, ...]
    """The names of its state, which has the variable's shape and begins at zero."""
    direction: Callable[[OptimizerConfig, Tensor, list[Tensor], Tensor], _Direction]
    """(config, gradient, state, the number of this update from 1) -> (what to subtract per unit of rate, new state)."""
    fused: Callable[[OptimizerConfig, Tensor, list[Tensor], Tensor, Tensor], Tensor] | None = None
    """The same update of a whole variable in one op, where TensorFlow has one."""


def rule_for(config: OptimizerConfig, spec: VariableSpec, is_grafted: bool = False) -> Rule:
    """Muon is for matrices that map vectors to vectors. It leaves the rest to Adam, such as those with a row a word.

    Nothing tells a graft's tables from its other matrices, so Adam has them all.
    """
    is_hidden_matrix = sum(size > 1 for size in spec.shape) > 1 and not spec.is_table and spec.vocabulary is None
    return _RULES["adam" if config.name == "muon" and (is_grafted or not is_hidden_matrix) else config.name]


def _sgd(config: OptimizerConfig, gradient: Tensor, state: list[Tensor], count: Tensor) -> _Direction:
    return gradient, []


def _adagrad(config: OptimizerConfig, gradient: Tensor, state: list[Tensor], count: Tensor) -> _Direction:
    squares = state[0] + tf.square(gradient)
    return gradient / (tf.sqrt(squares) + config.epsilon), [squares]


def _adam(config: OptimizerConfig, gradient: Tensor, state: list[Tensor], count: Tensor) -> _Direction:
    m = state[0] + (gradient - state[0]) * (1 - config.beta1)
    v = state[1] + (tf.square(gradient) - state[1]) * (1 - config.beta2)
    correction = tf.sqrt(1 - config.beta2**count) / (1 - config.beta1**count)
    return m * correction / (tf.sqrt(v) + config.epsilon), [m, v]


def _fused_adam(config: OptimizerConfig, gradient: Tensor, shards: list[Tensor], count: Tensor, rate: Tensor) -> Tensor:
    return tf.raw_ops.ResourceApplyAdam(
        **dict(zip(("var", "m", "v"), (shard.handle for shard in shards), strict=True)),
        beta1_power=config.beta1**count,
        beta2_power=config.beta2**count,
        lr=rate,
        beta1=config.beta1,
        beta2=config.beta2,
        epsilon=config.epsilon,
        grad=gradient,
    )


def _muon(config: OptimizerConfig, gradient: Tensor, state: list[Tensor], count: Tensor) -> _Direction:
    """Nesterov momentum, made orthogonal, so that a matrix learns in its rare directions as fast as in common ones."""
    momentum = state[0] * config.beta1 + gradient
    matrix = tf.reshape(momentum * config.beta1 + gradient, [-1, gradient.shape[-1]])
    size = _ADAM_UPDATE_SIZE * math.sqrt(max(matrix.shape))
    return tf.reshape(_orthogonalise(matrix, config.epsilon) * size, gradient.shape), [momentum]


def _orthogonalise(matrix: Tensor, epsilon: float) -> Tensor:
    """Keeps the singular vectors, and moves the singular values towards 1, by Newton-Schulz iteration."""
    is_tall, identity = matrix.shape[0] > matrix.shape[1], tf.eye(min(matrix.shape))
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix /= tf.sqrt(2 * tf.nn.l2_loss(matrix)) + epsilon
    for _ in range(_NEWTON_SCHULZ_ROUNDS):
        matrix = rounded(matrix)
        gram = product(matrix, matrix, transpose_a=is_tall, transpose_b=not is_tall)
        factor = linear * identity + cubic * gram + quintic * product(gram, gram)
        matrix = product(matrix, factor) if is_tall else product(factor, matrix)
    return matrix


_RULES = {
    "sgd": Rule((), _sgd),
    "adagrad": Rule(("adagrad_squares",), _adagrad),
    "adam": Rule(("adam_m", "adam_v"), _adam, _fused_adam),
    "muon": Rule(("muon_momentum",), _muon),
}
