"""Gradients that are written by hand.

`tf.custom_gradient` would keep each in a registry of the whole process, and through it the graph, so a sweep would
grow by a graph with every job.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from expframe.contract.component import Scope
from expframe.core.tensorflow import Tensor, tf

Differentiated = Callable[..., tuple[Any, Callable[..., Any]]]
"""From tensors to a result, and to a function from the result's gradients to theirs."""


def with_gradient(function: Differentiated) -> Callable[..., Any]:
    def marked(*arguments: Tensor) -> Any:
        result, gradient = function(*arguments)
        parts = tf.nest.flatten(result)
        with parts[0].graph.gradient_override_map({"IdentityN": _registered()}):
            copies = tf.identity_n([*parts, *arguments])

        def backward(*of_copies: Tensor) -> list[Tensor]:
            return [None] * len(parts) + tf.nest.flatten(gradient(*of_copies[: len(parts)]))

        copies[0].op.expframe_backward = backward
        return tf.nest.pack_sequence_as(result, copies[: len(parts)])

    return marked


def in_training(scope: Scope, function: Differentiated) -> Callable[..., Any]:
    """With its gradient on the training path alone, because no SavedModel can hold one."""
    return with_gradient(function) if scope.path == "train" else lambda *arguments: function(*arguments)[0]


@cache
def _registered() -> str:
    name = "ExpframeByHand"
    tf.RegisterGradient(name)(lambda op, *gradients: op.expframe_backward(*gradients))
    return name
