"""Finds a foreign graph's inputs and outputs: those that the user names, and likely ones to suggest."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from expframe.core import listing, suggest
from expframe.graft import graph as graphs
from expframe.graft.graph import Graph, Node, TensorType, data_inputs, node_name
from expframe.graft.weights import weight_nodes

_MAX_OUTPUTS = 8
_MAX_CANDIDATES = 50
_GRADIENT_NAME = re.compile(r"(^|/)gradient(s(_\d+)?|_tape)/")
_TRAINING_OPS = re.compile(r"Assign.*|.*Apply[A-Z].*|.*Summary|Save.*|Restore.*|L2Loss")
_DEQUEUE_OPS = re.compile(r"QueueDequeue.*|IteratorGetNext.*")
_LOSS_OPS = re.compile(r"Reshape|Log|Log1p|LogSoftmax|Neg|Exp|Abs|M..imum|Select.*|ZerosLike|Clip.*|Mean|Sum")
_STACKING_OPS = re.compile(r"TensorArrayGather|TensorListStack")
_NEVER_OUTPUT_OPS = ("Mean", "Switch", "Exit", "Slice")
_LAYER_OPS = ("MatMul", "Conv2D")


def find_tensor(graph: Graph, name: str, signature: Mapping[str, str], likely: Iterable[str]) -> str:
    """The tensor that is meant by `node:index`, by a signature's key or a layer's name, or by a node's name."""
    spelling = signature.get(name, name)
    tensor = graph.resolve(spelling if ":" in spelling else f"{spelling}:0")
    index = tensor.partition(":")[2]
    if node_name(tensor) not in graph.nodes or not index.isdecimal() or tensor.startswith("^"):
        tensors = (f"{node.name}:0" for node in graph.nodes.values() if graphs.node_outputs(node))
        # Keras's own name for a layer lacks the inner model that holds it, and the number of its call.
        longer = [key for key in signature if re.fullmatch(rf"(.*/)?{re.escape(name)}(@\d+)?", key)]
        hint = f"Did you mean {' or '.join(longer)}?" if longer else suggest(name, [*signature, *tensors])
        hint = f"{hint} " if hint.startswith("Did") else ""
        raise ValueError(f"the graph has no tensor {name}. {hint}Likely ones are: {listing([*signature] or likely)}.")
    node = graph[tensor]
    if graphs.op_definition(node.op) and int(index) >= (count := len(graphs.node_outputs(node))):
        own = [f"{node.name}:{index}" for index in range(count)]
        raise ValueError(f"{name} is no output of that {node.op} op. Likely tensors are: {listing(own or likely)}.")
    return tensor


def fed_tensors(graph: Graph, names: Iterable[str]) -> list[str]:
    """What the original program supplied to these nodes: placeholders, and the outputs of queues and iterators."""
    nodes = graph.select(names)
    read = {tensor for node in nodes for tensor in data_inputs(node)}
    placeholders = [f"{node.name}:0" for node in nodes if node.op in graphs.PLACEHOLDER_OPS]
    return placeholders + sorted(tensor for tensor in read if _DEQUEUE_OPS.fullmatch(graph[tensor].op))


def needed_nodes(graph: Graph, outputs: Iterable[str], fed: Collection[str] = ()) -> set[str]:
    """The nodes that compute the outputs, back to the tensors that are `fed` and to any queue or iterator."""

    def edges(node: Node) -> list[str]:
        return [] if _DEQUEUE_OPS.fullmatch(node.op) else [name for name in node.input if name not in fed]

    return graph.ancestors((tensor for tensor in outputs if tensor not in fed), edges)


def inputs_that_bypass(graph: Graph, name: str, outputs: Iterable[str], layers: Iterable[str] = ()) -> list[str]:
    """Tensors that could be fed, so that the outputs no longer need a node. The first of `layers` that does is best."""
    outputs = list(outputs)
    for tensor in layers:
        if _can_be_fed(graph, tensor) and name not in needed_nodes(graph, outputs, [tensor]):
            return [tensor]
    nodes = graph.select(graph.ancestors(outputs))
    read = dict.fromkeys(tensor for node in nodes for tensor in data_inputs(node) if _can_be_fed(graph, tensor))
    # Past a weight there is less to reuse, and past a transposition the batch is no longer first.
    too_late = graph.descendants([*weight_nodes(graph), *(node.name for node in nodes if node.op == "Transpose")])
    early = graph.descendants([name]) - too_late - graph.in_loops()
    candidates = [tensor for tensor in reversed(read) if node_name(tensor) in early][:_MAX_CANDIDATES]
    latest = next(([tensor] for tensor in candidates if name not in needed_nodes(graph, outputs, [tensor])), [])
    return list(dict.fromkeys([*latest, *(tensor for tensor in read if node_name(tensor) == name)]))


def _can_be_fed(graph: Graph, tensor: str) -> bool:
    return TensorType(graph.dtype(tensor), None).is_numeric and not graphs.is_random(graph[tensor].op)


class EndpointGuesser:
    """Guesses the inputs and outputs of the network inside a training graph. Guesses are shown, and never acted on."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._weights, self._consumers = graph, set(weight_nodes(graph)), graph.consumers()
        nodes = graph.nodes.values()
        training = (node.name for node in nodes if _GRADIENT_NAME.search(node.name) or _TRAINING_OPS.fullmatch(node.op))
        self._forward = graph.nodes.keys() - graph.descendants(training)
        self._layers = {name for name in self._forward if any(map(self._is_weight, data_inputs(graph[name])))}
        self._downstream = {tensor: self._forward_from(tensor) for tensor in fed_tensors(graph, self._forward)}

    def inputs(self) -> list[str]:
        """Those that lead to a layer with weights come first. The others are mostly labels."""
        after_weights = self._graph.descendants(self._weights)
        used = [tensor for tensor, nodes in self._downstream.items() if nodes & after_weights]
        return sorted(used, key=lambda tensor: self._downstream[tensor].isdisjoint(self._layers))

    def outputs(self) -> list[str]:
        """The last activations before labels are mixed in, the input of the last layer, and the sequences of loops."""
        graph, activations = self._graph, self._activations()
        nodes = graph.select(activations)
        last = [node for node in nodes if not any(reader.name in activations for reader in self._consumers[node.name])]
        weights = {node.name: graph.ancestors([node.name], data_inputs) & self._weights for node in last}
        last = [node for node in last if not any(weights[node.name] < other for other in weights.values())]
        last.sort(key=lambda node: -len(weights[node.name]))
        found = [name for node in last for name in self._with_logits_and_features(node, activations)]
        transposes = (node for node in nodes if node.op == "Transpose")
        sequences = [node.name for node in transposes if _STACKING_OPS.match(graph[node.input[0]].op)]
        return [f"{name}:0" for name in dict.fromkeys(found[: _MAX_OUTPUTS // 2] + sequences)][:_MAX_OUTPUTS]

    def _activations(self) -> set[str]:
        """The nodes that compute real numbers from inputs and weights, short of the loss."""
        graph, downstream = self._graph, self._downstream.values()
        after_labels = set[str]().union(*(nodes for nodes in downstream if nodes.isdisjoint(self._layers)))
        unlabelled = self._forward - after_labels

        def is_activation(name: str) -> bool:
            dtype = graph.dtype(f"{name}:0")
            return name in unlabelled and (dtype in (None, "variant") or "float" in str(dtype))

        found = graphs.reachable(
            filter(is_activation, self._layers & set[str]().union(*downstream)),
            lambda name: filter(is_activation, (node.name for node in self._consumers[name])),
        )
        before_loss = graph.ancestors(after_labels, data_inputs)
        for node in reversed(graph.select(found)):
            is_last = found.isdisjoint(reader.name for reader in self._consumers[node.name])
            is_in_loss = node.name in before_loss and _LOSS_OPS.fullmatch(node.op)
            if is_last and (is_in_loss or node.op in _NEVER_OUTPUT_OPS):
                found.remove(node.name)
        return found - graph.in_loops()

    def _with_logits_and_features(self, node: Node, activations: set[str]) -> Iterator[str]:
        yield node.name
        while inputs := [self._graph[name] for name in data_inputs(node) if node_name(name) in activations]:
            if node.op in ("Softmax", "Sigmoid", *_LAYER_OPS):
                yield inputs[0].name
            if node.op in ("Merge", *_LAYER_OPS):
                return
            node = inputs[0]

    def _forward_from(self, tensor: str) -> set[str]:
        readers = (node.name for node in self._consumers[node_name(tensor)] if tensor in node.input)
        return self._graph.descendants(readers) & self._forward

    def _is_weight(self, tensor: str) -> bool:
        return node_name(self._graph.origin(tensor)) in self._weights or self._graph[tensor].op == "ReadVariableOp"
