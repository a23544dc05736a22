"""Gradients of a graph that may hold foreign parts: they are right, or they are refused."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1

# Not a collection of the graph, because those are exported with it.
_BARRIERS: WeakKeyDictionary[tf.Graph, dict[str, str]] = WeakKeyDictionary()


def bar(tensor: Tensor, reason: str) -> None:
    """Notes that no gradient can pass a tensor, in case one is asked to."""
    _BARRIERS.setdefault(tensor.graph, {})[tensor.op.name] = reason


def checked_gradients(loss: Tensor, variables: Sequence[Tensor], **options: Any) -> list[Tensor]:
    """As `tf.gradients`."""
    _check_barriers(loss, variables)
    with ExitStack() as stack:
        if any(op.type == "Switch" for op in loss.graph.get_operations()):
            stack.enter_context(old_control_flow())
        try:
            return tf.gradients(loss, variables, **options)
        except LookupError as error:
            reason = re.split(r" ?(?:In general|Reason:)", str(error))[0].rstrip(". ")
            raise UserError(
                f"{reason}, so nothing before that op can learn. Freeze the variables before it."
            ) from error


@contextmanager
def old_control_flow() -> Iterator[None]:
    """TensorFlow 1's loops and their gradients are built only under this switch, which is the whole process's."""
    was_new = v1.control_flow_v2_enabled()
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        if was_new:
            v1.enable_control_flow_v2()


def _check_barriers(loss: Tensor, variables: Sequence[Tensor]) -> None:
    barriers = _BARRIERS.get(loss.graph, {})
    for op in sorted(_before(loss.op), key=lambda it: it.name) if barriers else ():
        earlier = _before(op) if op.name in barriers else ()
        if learner := next((it.op.name for it in variables if it.op in earlier), None):
            raise UserError(f"{learner} cannot learn: {barriers[op.name]} Freeze every variable before that point.")


def _before(last: tf.Operation) -> set[tf.Operation]:
    found, pending = set[tf.Operation](), [last]
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += (tensor.op for tensor in op.inputs)
    return found
