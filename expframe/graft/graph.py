"""A GraphDef that can be walked and edited. A tensor is always spelt `node:index` here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from expframe.core.tensorflow import tf, v1

Proto: TypeAlias = Any
Node: TypeAlias = Any

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
PLACEHOLDERS = ("Placeholder", "PlaceholderV2")

# Ops whose outputs are their first input, as it is.
_RELAYS = ("Identity", "Enter", "RefEnter", "Switch", "RefSwitch", "StopGradient")
# Where a node ran and what its shapes were says nothing here, and a custom gradient's code was left behind.
_STALE_ATTRIBUTES = ("_class", "_output_shapes", "_gradient_op_type")


class Graph:
    def __init__(self, source: Proto) -> None:
        self.nodes: dict[str, Node] = {node.name: node for node in source.node}
        self.functions: dict[str, Proto] = {it.signature.name: it for it in source.library.function}
        self.version: int = source.versions.producer
        self.aliases: dict[str, str] = {}
        """The tensor that now stands for each that was replaced."""
        self.calls: dict[str, list[str]] = {}
        """The arguments of each function whose call was replaced by its body."""
        for node in source.node:
            node.input[:] = [it if it.startswith("^") or ":" in it else f"{it}:0" for it in node.input]

    def __getitem__(self, name: str) -> Node:
        """The node of this name, or of this tensor or control input."""
        return self.nodes[node_name(name)]

    def add(self, name: str, op: str, inputs: Iterable[str] = (), **attributes: Proto) -> Node:
        """A new node, whose name is changed if it is taken."""
        while name in self.nodes:
            name += "_"
        self.nodes[name] = v1.NodeDef(name=name, op=op, input=inputs, attr=attributes)
        return self.nodes[name]

    def redirect(self, replacements: Mapping[str, str]) -> None:
        """Makes whatever read one of these tensors read its replacement."""
        self.aliases |= replacements
        for node in self.nodes.values():
            if any(it in replacements for it in node.input):
                node.input[:] = [self.current(it) if it in replacements else it for it in node.input]

    def current(self, tensor: str) -> str:
        while tensor in self.aliases:
            tensor = self.aliases[tensor]
        return tensor

    def origin(self, tensor: str) -> str:
        """Where a value was made, before it was handed on unchanged."""
        while self[tensor].op in _RELAYS:
            tensor = self[tensor].input[0]
        return tensor

    def ancestors(self, names: Iterable[str], inputs: Callable[[Node], Iterable[str]] | None = None) -> set[str]:
        """These nodes and all that they need. `inputs` chooses which edges to follow."""
        return _reached(names, lambda name: inputs(self[name]) if inputs else self[name].input)

    def descendants(self, names: Iterable[str]) -> set[str]:
        consumers = self.consumers()
        return _reached(names, lambda name: (node.name for node in consumers[name]))

    def consumers(self) -> dict[str, list[Node]]:
        """The nodes that read a value of each node."""
        found = defaultdict(list)
        for node in self.nodes.values():
            for tensor in data_inputs(node):
                found[node_name(tensor)].append(node)
        return found

    def among(self, names: Iterable[str]) -> list[Node]:
        """These nodes, in the order in which they were built."""
        wanted = set(names)
        return [node for name, node in self.nodes.items() if name in wanted]

    def in_loops(self) -> set[str]:
        """The nodes whose values exist only inside a TensorFlow 1 loop."""
        followers = defaultdict(list)
        for node in self.nodes.values():
            for name in node.input:
                followers[node_name(name)].append(node)
        depths: dict[str, int] = {}
        pending = [(node, 0) for node in self.nodes.values() if not node.input]
        while pending:
            node, depth = pending.pop()
            if node.name not in depths:
                depths[node.name] = depth + (node.op in ("Enter", "RefEnter")) - (node.op in ("Exit", "RefExit"))
                pending += [(follower, depths[node.name]) for follower in followers[node.name]]
        return {name for name, depth in depths.items() if depth}

    def called_by(self, nodes: Iterable[Node]) -> list[Proto]:
        """The functions that these nodes run, directly or not."""

        def names(nodes: Iterable[Node]) -> Iterator[str]:
            for node in nodes:
                yield from (it for it in (node.op, *(f.name for f in references(node))) if it in self.functions)

        reached = _reached(names(nodes), lambda name: names(self.functions[name].node_def))
        return [function for name, function in self.functions.items() if name in reached]

    def extract(self, names: Iterable[str]) -> Proto:
        """A GraphDef of these nodes and their functions, bound to no device."""
        nodes = self.among(names)
        result = v1.GraphDef(node=nodes, versions={"producer": self.version})
        result.library.function.extend(self.called_by(nodes))
        for node in every_node(result):
            node.ClearField("device")
            for name in _STALE_ATTRIBUTES:
                if name in node.attr:
                    del node.attr[name]
        return result


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def data_inputs(node: Node) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def control_inputs(node: Node) -> list[str]:
    return [name for name in node.input if name.startswith("^")]


def references(node: Node) -> Iterator[Proto]:
    """The attributes of a node that name a function."""
    for value in node.attr.values():
        yield from [value.func] if value.HasField("func") else value.list.func


def every_node(graph_def: Proto) -> Iterator[Node]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def become(node: Node, op: str, inputs: Iterable[str] = (), **attributes: Proto) -> None:
    """Turns a node into another under the same name, by which its readers and its loop know it."""
    node.CopyFrom(v1.NodeDef(name=node.name, op=op, input=list(inputs), attr=attributes))


def type_attribute(dtype: Any) -> Proto:
    return v1.AttrValue(type=tf.as_dtype(dtype).base_dtype.as_datatype_enum)


def constant_value(node: Node) -> np.ndarray:
    return tf.make_ndarray(node.attr["value"].tensor)


def _reached(start: Iterable[str], following: Callable[[str], Iterable[str]]) -> set[str]:
    reached, pending = set[str](), list(start)
    while pending:
        if (name := node_name(pending.pop())) not in reached:
            reached.add(name)
            pending += following(name)
    return reached
