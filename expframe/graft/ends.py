"""Guesses where a foreign graph is meant to be entered and left. The guesses are only ever shown."""

import re
from collections.abc import Iterable, Iterator

from expframe.graft import ops
from expframe.graft.graph import PLACEHOLDERS, Graph, Node, data_inputs, node_name
from expframe.graft.tensors import TensorType, dtype_of
from expframe.graft.weights import weight_nodes

_MOST_OUTPUTS = 8
_MOST_TRIES = 50
_BACKWARD = re.compile(r"(^|/)gradient(s(_\d+)?|_tape)/")
_BOOKKEEPING = re.compile(r"Assign.*|.*Apply[A-Z].*|.*Summary|Save.*|Restore.*|L2Loss")
_DELIVERS = re.compile(r"QueueDequeue.*|IteratorGetNext.*")
_PREPARES_A_LOSS = re.compile(r"Reshape|Log|Log1p|LogSoftmax|Neg|Exp|Abs|M..imum|Select.*|ZerosLike|Clip.*|Mean|Sum")
_NEVER_LAST = ("Mean", "Switch", "Exit", "Slice")
_LAYER = re.compile(r"MatMul|Conv2D")


def fed_tensors(graph: Graph, among: Iterable[str]) -> list[str]:
    """What their author's program supplied to these nodes: placeholders, and the outputs of queues and iterators."""
    nodes = graph.among(among)
    read = {tensor for node in nodes for tensor in node.input}
    found = [f"{node.name}:0" for node in nodes if node.op in PLACEHOLDERS]
    return found + sorted(it for it in read if not it.startswith("^") and _DELIVERS.fullmatch(graph[it].op))


def needs(graph: Graph, outputs: Iterable[str], given: Iterable[str] = ()) -> set[str]:
    """The nodes that compute some tensors from others, and from what a queue or an iterator delivers."""
    given = set(given)

    def inputs(node: Node) -> list[str]:
        return [] if _DELIVERS.fullmatch(node.op) else [it for it in node.input if it not in given]

    return graph.ancestors((it for it in outputs if it not in given), inputs)


def entries_after(graph: Graph, name: str, outputs: Iterable[str]) -> list[str]:
    """Tensors that could be fed, so that the outputs no longer need a node."""
    outputs = list(outputs)
    nodes = graph.among(graph.ancestors(outputs))
    read = dict.fromkeys(it for node in nodes for it in data_inputs(node) if _is_numeric(graph, it))
    # Past a weight there is less to reuse, and past a transposition the batch is no longer first.
    late = graph.descendants([*weight_nodes(graph), *(it.name for it in nodes if it.op == "Transpose")])
    early = graph.descendants([name]) - late - graph.in_loops()
    tries = [it for it in reversed(read) if node_name(it) in early][:_MOST_TRIES]
    last = next(([it] for it in tries if name not in needs(graph, outputs, [it])), [])
    return list(dict.fromkeys([*last, *(it for it in read if node_name(it) == name)]))


class Ends:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._weights = set(weight_nodes(graph))
        self._consumers = graph.consumers()
        apparatus = (
            it.name for it in graph.nodes.values() if _BACKWARD.search(it.name) or _BOOKKEEPING.fullmatch(it.op)
        )
        self.forward = graph.nodes.keys() - graph.descendants(apparatus)
        self._weighing = {it.name for it in graph.among(self.forward) if any(map(self._is_weight, data_inputs(it)))}
        self._after = {tensor: self._following(tensor) for tensor in fed_tensors(graph, self.forward)}

    def inputs(self) -> list[str]:
        """Those that lead to a weight come first. The others are mostly labels."""
        weighed = self._graph.descendants(self._weights)
        used = [tensor for tensor, after in self._after.items() if after & weighed]
        return sorted(used, key=lambda tensor: self._after[tensor].isdisjoint(self._weighing))

    def outputs(self) -> list[str]:
        """The last values before labels are mixed in, what the last layer was given, and the sequences of loops."""
        graph, values = self._graph, self._values()
        last = [
            it for it in graph.among(values) if not any(reader.name in values for reader in self._consumers[it.name])
        ]
        weights = {it.name: graph.ancestors([it.name], data_inputs) & self._weights for it in last}
        last = [it for it in last if not any(weights[it.name] < other for other in weights.values())]
        last.sort(key=lambda it: -len(weights[it.name]))
        found = [name for node in last for name in self._with_earlier(node, values)][: _MOST_OUTPUTS // 2]
        found += [
            it.name
            for it in graph.among(values)
            if it.op == "Transpose" and re.match("TensorArrayGather|TensorListStack", graph[it.input[0]].op)
        ]
        return [f"{name}:0" for name in dict.fromkeys(found)][:_MOST_OUTPUTS]

    def _values(self) -> set[str]:
        """The real numbers that are computed from inputs and weights, short of the loss."""
        graph = self._graph
        labelled = set[str]().union(*(it for it in self._after.values() if it.isdisjoint(self._weighing)))
        values, pending = set[str](), list(self._weighing & set[str]().union(*self._after.values()))
        while pending:
            name = pending.pop()
            dtype = dtype_of(graph, f"{name}:0")
            if (
                name not in values
                and name in self.forward - labelled
                and (dtype is None or not _is_discrete(dtype.name))
            ):
                values.add(name)
                pending += (it.name for it in self._consumers[name])
        scored = graph.ancestors(labelled, data_inputs)
        for node in reversed(graph.among(values)):
            readers = [it.name for it in self._consumers[node.name]]
            for_a_loss = node.name in scored and _PREPARES_A_LOSS.fullmatch(node.op)
            if values.isdisjoint(readers) and (for_a_loss or node.op in _NEVER_LAST):
                values.remove(node.name)
        return values - graph.in_loops()

    def _with_earlier(self, node: Node, values: set[str]) -> Iterator[str]:
        yield node.name
        while earlier := next((self._graph[it] for it in data_inputs(node) if node_name(it) in values), None):
            if node.op in ("Softmax", "Sigmoid") or _LAYER.fullmatch(node.op):
                yield earlier.name
            if _LAYER.fullmatch(node.op) or node.op == "Merge":
                return
            node = earlier

    def _following(self, tensor: str) -> set[str]:
        readers = (it.name for it in self._consumers[node_name(tensor)] if tensor in it.input)
        return self._graph.descendants(readers) & self.forward

    def _is_weight(self, tensor: str) -> bool:
        return node_name(self._graph.origin(tensor)) in self._weights or self._graph[tensor].op == "ReadVariableOp"


def _is_discrete(dtype: str) -> bool:
    return "float" not in dtype and dtype != "variant"


def _is_numeric(graph: Graph, tensor: str) -> bool:
    dtype = dtype_of(graph, tensor)
    return TensorType(dtype and dtype.name, None).is_numeric and not ops.is_random(graph[tensor].op)
