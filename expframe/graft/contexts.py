"""TensorFlow 1's records of its loops and conditions, without which no gradient passes through a loop."""

from collections.abc import Iterable, Iterator

from expframe.graft.graph import Graph, Proto, node_name

_KEYS = ("while_context", "cond_context")
_PIVOTS = ("pred_name", "pivot_name", "pivot_for_pred_name", "pivot_for_body_name", "maximum_iterations_name")


class Contexts:
    def __init__(self, meta: Proto) -> None:
        from tensorflow.core.protobuf.control_flow_pb2 import CondContextDef, WhileContextDef

        self._outermost = {
            key: [kind.FromString(it) for it in meta.collection_def[key].bytes_list.value]
            for key, kind in zip(_KEYS, (WhileContextDef, CondContextDef), strict=True)
            if key in meta.collection_def
        }

    def closure(self, graph: Graph, needed: set[str]) -> set[str]:
        """The needed nodes, and those that the gradients of their loops and conditions will ask for."""
        contexts = self._all()
        for context in contexts:
            for field in _PIVOTS:
                if name := getattr(context, field, ""):
                    setattr(context, field, graph.current(name))
        while True:
            extra = [pivot for it in contexts if _is_used(it, needed) for pivot in _pivots(it)]
            # Without the exit of each variable of a loop, even one that nothing reads, gradients are silently None.
            extra += [it.name for it in graph.nodes.values() if it.op == "Exit" and node_name(it.input[0]) in needed]
            if (more := graph.ancestors(extra)) <= needed:
                return needed
            needed = needed | more

    def loop_exits(self) -> set[str]:
        """Those of the loops that are on record."""
        return {node_name(name) for it in self._all() for name in getattr(it, "loop_exit_names", ())}

    def write(self, meta: Proto, kept: set[str]) -> None:
        """Adds them to a MetaGraph that holds only the nodes in `kept`."""
        for key, contexts in self._outermost.items():
            for context in contexts:
                if _is_used(context, kept):
                    _trim(context, kept)
                    meta.collection_def[key].bytes_list.value.append(context.SerializeToString(deterministic=True))

    def _all(self) -> list[Proto]:
        return list(_with_nested(it for group in self._outermost.values() for it in group))


def _inner(wrapper: Proto) -> Proto:
    return getattr(wrapper, wrapper.WhichOneof("ctxt"))


def _with_nested(contexts: Iterable[Proto]) -> Iterator[Proto]:
    for context in contexts:
        yield context
        yield from _with_nested(map(_inner, context.nested_contexts))


def _pivots(context: Proto) -> list[str]:
    return [name for field in _PIVOTS if (name := getattr(context, field, ""))]


def _is_used(context: Proto, kept: set[str]) -> bool:
    values = context.values_def
    own = {*values.values} - {*values.external_values, getattr(context, "pred_name", "")}
    nested = map(_inner, context.nested_contexts)
    return any(node_name(it) in kept for it in own) or any(_is_used(it, kept) for it in nested)


def _trim(context: Proto, kept: set[str]) -> None:
    values = context.values_def
    gone = {outer for outer, inner in values.external_values.items() if {node_name(outer), node_name(inner)} - kept}
    for outer in gone:
        del values.external_values[outer]
    lists = [values.values]
    if hasattr(context, "back_prop"):
        lists += [context.loop_exit_names, context.loop_enter_names]
        # An author who needed no gradient may have said so, and it would then be missing without a word.
        context.back_prop = True
    for names in lists:
        names[:] = [name for name in names if node_name(name) in kept and name not in gone]
    for index in reversed(range(len(context.nested_contexts))):
        if _is_used(nested := _inner(context.nested_contexts[index]), kept):
            _trim(nested, kept)
        else:
            del context.nested_contexts[index]
