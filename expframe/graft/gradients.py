"""Gradients through grafted graphs. Where TensorFlow would silently give none, they are repaired or refused."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

from expframe.core import Tensor, UserError, tf, v1
from expframe.graft.graph import Graph, Proto, node_name, reachable

# The reason for each op's name. Not a collection of the graph, because those are exported with it.
_NON_DIFFERENTIABLE: WeakKeyDictionary[tf.Graph, dict[str, str]] = WeakKeyDictionary()
_PIVOT_FIELDS = ("pred_name", "pivot_name", "pivot_for_pred_name", "pivot_for_body_name", "maximum_iterations_name")


def mark_non_differentiable(tensor: Tensor, reason: str) -> None:
    """Makes `checked_gradients` refuse a gradient that would have to pass through this tensor."""
    _NON_DIFFERENTIABLE.setdefault(tensor.graph, {})[tensor.op.name] = reason


def checked_gradients(loss: Tensor, variables: Sequence[Tensor], **options: Any) -> list[Tensor]:
    """Like `tf.gradients`, but supports TensorFlow 1's loops, and raises a `UserError` if a variable cannot learn."""
    marked = _NON_DIFFERENTIABLE.get(loss.graph, {})
    for name in sorted(op.name for op in _upstream(loss.op) if op.name in marked) if marked else ():
        earlier = _upstream(loss.graph.get_operation_by_name(name))
        if blocked := next((variable.op.name for variable in variables if variable.op in earlier), None):
            raise UserError(f"{blocked} cannot learn: {marked[name]} Freeze every variable before that point.")
    with v1_control_flow() if any(op.type == "Switch" for op in loss.graph.get_operations()) else nullcontext():
        try:
            return tf.gradients(loss, variables, **options)
        except LookupError as error:
            cause = re.split(r" ?(?:In general|Reason:)", str(error))[0].rstrip(". ")
            raise UserError(f"{cause}, so nothing before that op can learn. Freeze the variables before it.") from error


@contextmanager
def v1_control_flow() -> Iterator[None]:
    """TensorFlow 1's loops and their gradients can be built only under this process-wide switch."""
    was_v2 = v1.control_flow_v2_enabled()
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        if was_v2:
            v1.enable_control_flow_v2()


def _upstream(last: tf.Operation) -> set[tf.Operation]:
    return reachable([last], lambda op: (tensor.op for tensor in op.inputs))


class ControlFlowContexts:
    """A MetaGraph's records of its TensorFlow 1 loops and conditions, without which no gradient passes a loop."""

    def __init__(self, meta: Proto) -> None:
        from tensorflow.core.protobuf.control_flow_pb2 import CondContextDef, WhileContextDef

        self._outermost = [
            (key, message.FromString(serialized))
            for key, message in (("while_context", WhileContextDef), ("cond_context", CondContextDef))
            if key in meta.collection_def
            for serialized in meta.collection_def[key].bytes_list.value
        ]
        self._all = list(_with_nested(context for _, context in self._outermost))

    def with_gradient_needs(self, graph: Graph, needed: set[str]) -> set[str]:
        """The needed nodes, and those that the gradients of their loops and conditions will ask for."""
        for context in self._all:
            for field, name in _pivots(context).items():
                setattr(context, field, graph.resolve(name))
        exits = [node for node in graph.nodes.values() if node.op == "Exit"]
        while True:
            extra = [name for context in self._all if _is_used(context, needed) for name in _pivots(context).values()]
            # Without the exit of each variable of a loop, even one that nothing reads, gradients are silently None.
            extra += [node.name for node in exits if node_name(node.input[0]) in needed]
            if (more := graph.ancestors(extra)) <= needed:
                return needed
            needed = needed | more

    def loop_exits(self) -> set[str]:
        return {node_name(name) for context in self._all for name in getattr(context, "loop_exit_names", ())}

    def write(self, meta: Proto, kept: set[str]) -> None:
        """Adds the contexts to a MetaGraph that holds only the nodes in `kept`."""
        for key, context in self._outermost:
            if _is_used(context, kept):
                _trim(context, kept)
                meta.collection_def[key].bytes_list.value.append(context.SerializeToString(deterministic=True))


def _children(context: Proto) -> list[Proto]:
    return [getattr(wrapper, wrapper.WhichOneof("ctxt")) for wrapper in context.nested_contexts]


def _with_nested(contexts: Iterable[Proto]) -> Iterator[Proto]:
    for context in contexts:
        yield context
        yield from _with_nested(_children(context))


def _pivots(context: Proto) -> dict[str, str]:
    return {field: name for field in _PIVOT_FIELDS if (name := getattr(context, field, ""))}


def _is_used(context: Proto, kept: set[str]) -> bool:
    values = context.values_def
    own = {*values.values} - {*values.external_values, getattr(context, "pred_name", "")}
    return any(node_name(name) in kept for name in own) or any(_is_used(child, kept) for child in _children(context))


def _trim(context: Proto, kept: set[str]) -> None:
    values = context.values_def
    gone = {outer for outer, inner in values.external_values.items() if {node_name(outer), node_name(inner)} - kept}
    for outer in gone:
        del values.external_values[outer]
    lists = [values.values]
    if hasattr(context, "back_prop"):
        lists += [context.loop_exit_names, context.loop_enter_names]
        # A loop that was built with back_prop=False would silently have no gradient.
        context.back_prop = True
    for names in lists:
        names[:] = [name for name in names if node_name(name) in kept and name not in gone]
    for index, child in reversed(list(enumerate(_children(context)))):
        if _is_used(child, kept):
            _trim(child, kept)
        else:
            del context.nested_contexts[index]
