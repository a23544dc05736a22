"""Activation functions, by the names that pretrained models' configs give them."""

import math
from collections.abc import Callable

from expframe.contract import Scope
from expframe.core import Tensor, tf
from expframe.huggingface.architecture import Activation
from expframe.layers.gradients import with_gradient_in_training


def activate(scope: Scope, name: Activation, x: Tensor) -> Tensor:
    if name == "gelu":
        return with_gradient_in_training(scope, gelu)(x)
    if name == "gelu_tanh":
        return tf.nn.gelu(x, approximate=True)
    if name == "silu":
        return x * tf.sigmoid(x)
    return x if name == "linear" else getattr(tf.nn, name)(x)


def gelu(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The exact GELU; and its gradient, in half the ops of the automatic one."""
    cumulative = tf.math.erf(x * math.sqrt(0.5)) * 0.5 + 0.5

    def gradient(upstream: Tensor) -> Tensor:
        with tf.control_dependencies([upstream]):  # Or it would be computed early, and held in memory.
            density = tf.exp(tf.square(x) * -0.5) * (2 * math.pi) ** -0.5
        return (density * x + cumulative) * upstream

    return x * cumulative, gradient
