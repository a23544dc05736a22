"""Attaches a hand-written gradient to any function."""

from collections.abc import Callable
from contextvars import copy_context
from functools import cache
from typing import Any

from expframe.contract import Scope
from expframe.core import Tensor, tf

FunctionWithGradient = Callable[..., tuple[Any, Callable[..., Any]]]
"""Returns its result, and a function from the gradients of that result to the gradients of its arguments."""


def with_gradient(function: FunctionWithGradient) -> Callable[..., Any]:
    """Like `tf.custom_gradient`, whose process-wide registry would keep the graph of every job in a sweep alive."""

    def forward(*arguments: Tensor) -> Any:
        result, gradient = function(*arguments)
        # The gradient is built later, and must multiply in the same precision.
        parts, context = tf.nest.flatten(result), copy_context()
        with parts[0].graph.gradient_override_map({"IdentityN": _register_gradient()}):
            copies = tf.identity_n([*parts, *arguments])

        def backward(*d_copies: Tensor) -> list[Tensor]:
            return [None] * len(parts) + tf.nest.flatten(context.run(gradient, *d_copies[: len(parts)]))

        copies[0].op.expframe_backward = backward
        return tf.nest.pack_sequence_as(result, copies[: len(parts)])

    return forward


def with_gradient_in_training(scope: Scope, function: FunctionWithGradient) -> Callable[..., Any]:
    """Attaches the gradient on the training path only, because a SavedModel cannot hold one."""
    return with_gradient(function) if scope.path == "train" else lambda *arguments: function(*arguments)[0]


@cache
def _register_gradient() -> str:
    name = "ExpframeByHand"
    tf.RegisterGradient(name)(lambda op, *gradients: op.expframe_backward(*gradients))
    return name
