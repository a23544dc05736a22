"""A GraphDef that can be walked and edited, and what is known about its ops and tensors without running it."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from expframe.core import tf, v1

Proto: TypeAlias = Any
Node: TypeAlias = Any
Shape = list[int | None] | None
"""None if even the rank is unknown."""
_T = TypeVar("_T")

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
PLACEHOLDER_OPS = ("Placeholder", "PlaceholderV2")

_PASS_THROUGH_OPS = ("Identity", "Enter", "RefEnter", "Switch", "RefSwitch", "StopGradient")
_UNSAFE_OPS = re.compile(
    r".*(PyFunc|File|Rpc|Dataset).*|.*Reader(V2)?|Reader.*|(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints"
    r"|LoadAndRemapMatrix|GenerateVocabRemapping|FixedUnigramCandidateSampler|Skipgram|ImmutableConst|Abort|PrintV2"
    r"|Debug(?!Gradient).*|Write.*Summary|.*Summary.*Writer|ImportEvent|_?(Host)?(Send|Recv)|Remote.*|Collective.*"
)
_RANDOM_OPS = re.compile(r"Random.*|.*TruncatedNormal|Multinomial|.*CandidateSampler|SampleDistortedBoundingBox.*")
_STATEFUL_OPS = re.compile(r".*(Queue|Iterator|Table|Barrier|Stage).*")
# Colocation and recorded shapes no longer apply after an edit, and a custom gradient's code was not saved.
_STALE_ATTRIBUTES = ("_class", "_output_shapes", "_gradient_op_type")
_IMPORT_NUMBERS = itertools.count()


@dataclass(frozen=True)
class TensorType:
    """A dtype and a shape, either of which may be unknown."""

    dtype: str | None
    shape: Shape

    def __str__(self) -> str:
        return f"{self.dtype or 'unknown type'} {show_shape(self.shape)}"

    @property
    def is_numeric(self) -> bool:
        return self.dtype is None or bool(re.fullmatch(r"bool|(u?int|b?float)\d+", self.dtype))

    @property
    def is_flag(self) -> bool:
        return self.dtype == "bool" and not self.shape


class Graph:
    """The nodes and functions of a GraphDef, by name. Tensors are always spelt `node:index`, control inputs `^node`."""

    def __init__(self, source: Proto) -> None:
        self.nodes: dict[str, Node] = {node.name: node for node in source.node}
        self.functions: dict[str, Proto] = {function.signature.name: function for function in source.library.function}
        self.inlined_calls: dict[str, list[str]] = {}
        """The arguments of each function whose call was replaced by its body."""
        self._version: int = source.versions.producer
        self._replacements: dict[str, str] = {}
        for node in source.node:
            node.input[:] = [name if name.startswith("^") or ":" in name else f"{name}:0" for name in node.input]

    def __getitem__(self, name: str) -> Node:
        """The node of this name, or of this tensor or control input."""
        return self.nodes[node_name(name)]

    def select(self, names: Iterable[str]) -> list[Node]:
        """These nodes, in the order in which they were built."""
        wanted = set(names)
        return [node for name, node in self.nodes.items() if name in wanted]

    def add(self, name: str, op: str, inputs: Iterable[str] = (), **attributes: Proto) -> Node:
        """A new node, whose name is changed if it is taken."""
        while name in self.nodes:
            name += "_"
        self.nodes[name] = v1.NodeDef(name=name, op=op, input=inputs, attr=attributes)
        return self.nodes[name]

    def redirect(self, replacements: Mapping[str, str]) -> None:
        """Makes whatever read one of these tensors read its replacement."""
        self._replacements |= replacements
        for node in self.nodes.values():
            if any(name in replacements for name in node.input):
                node.input[:] = [self.resolve(name) if name in replacements else name for name in node.input]

    def resolve(self, tensor: str) -> str:
        """The tensor that stands for this one after all calls of `redirect`."""
        while tensor in self._replacements:
            tensor = self._replacements[tensor]
        return tensor

    def origin(self, tensor: str) -> str:
        """Where a value was computed, before any ops that pass it on unchanged."""
        while self[tensor].op in _PASS_THROUGH_OPS:
            tensor = self[tensor].input[0]
        return tensor

    def ancestors(self, names: Iterable[str], edges: Callable[[Node], Iterable[str]] = lambda n: n.input) -> set[str]:
        """These nodes and all that they need. `edges` chooses which inputs to follow."""
        return reachable(map(node_name, names), lambda name: map(node_name, edges(self.nodes[name])))

    def descendants(self, names: Iterable[str]) -> set[str]:
        consumers = self.consumers()
        return reachable(map(node_name, names), lambda name: (node.name for node in consumers[name]))

    def consumers(self, with_control: bool = False) -> dict[str, list[Node]]:
        """The nodes that read an output of each node."""
        found = defaultdict(list)
        for node in self.nodes.values():
            for tensor in node.input if with_control else data_inputs(node):
                found[node_name(tensor)].append(node)
        return found

    def in_loops(self) -> set[str]:
        """The nodes whose values exist only inside a TensorFlow 1 loop."""
        consumers, depths = self.consumers(with_control=True), dict[str, int]()
        pending = [(node, 0) for node in self.nodes.values() if not node.input]
        while pending:
            node, depth = pending.pop()
            if node.name not in depths:
                depths[node.name] = depth + (node.op in ("Enter", "RefEnter")) - (node.op in ("Exit", "RefExit"))
                pending += [(consumer, depths[node.name]) for consumer in consumers[node.name]]
        return {name for name, depth in depths.items() if depth}

    def under_control_flow(self) -> set[str]:
        """The nodes in or after a TensorFlow 1 loop or condition, which may run many times or not at all."""
        consumers = self.consumers(with_control=True)
        gates = (node.name for node in self.nodes.values() if node.op in ("Enter", "Switch"))
        return reachable(gates, lambda name: (node.name for node in consumers[name]))

    def gathered_table(self, node: Node) -> str | None:
        """The origin of the tensor or variable whose rows a node looks up, if it does so."""
        if node.op not in ("Gather", "GatherV2", "ResourceGather"):
            return None
        if "batch_dims" in node.attr and node.attr["batch_dims"].i:
            return None
        if node.op == "GatherV2" and ((axis := self[self.origin(node.input[2])]).op != "Const" or constant_value(axis)):
            return None
        table = self.origin(node.input[0])
        return self.origin(self[table].input[0]) if self[table].op == "ReadVariableOp" else table

    def ops_run_by(self, node: Node) -> list[str]:
        """The node's own op, and every op in the functions that it calls."""
        return [node.op, *(inner.op for function in self._called_by([node]) for inner in function.node_def)]

    def is_unknown(self, op: str) -> bool:
        return not op_definition(op) and op not in self.functions

    def extract(self, names: Iterable[str]) -> Proto:
        """A GraphDef of these nodes and their functions, bound to no device."""
        nodes = self.select(names)
        result = v1.GraphDef(node=nodes, versions={"producer": self._version})
        result.library.function.extend(self._called_by(nodes))
        for node in every_node(result):
            node.ClearField("device")
            for name in _STALE_ATTRIBUTES:
                if name in node.attr:
                    del node.attr[name]
        return result

    def dtype(self, tensor: str) -> str | None:
        outputs = node_outputs(self[tensor])
        return outputs[output_index(tensor)][1] if outputs else None

    def infer_types(self, tensors: Iterable[str]) -> dict[str, TensorType]:
        """As far as TensorFlow can infer them from an import into a scratch graph."""
        tensors = list(tensors)
        # Inferring a shape may evaluate the ops that it depends on, so unsafe ones are not even imported.
        nodes = self.select(self.ancestors(tensors))
        unsafe = {node.name for node in nodes for op in self.ops_run_by(node) if is_unsafe(op) or self.is_unknown(op)}
        safe = [tensor for tensor in tensors if not unsafe or unsafe.isdisjoint(self.ancestors([tensor]))]
        graph_def = self.extract(self.ancestors(safe))
        rename_functions(graph_def)
        inferred = {}
        with tf.Graph().as_default(), suppress(ValueError, tf.errors.OpError):
            imported = tf.import_graph_def(graph_def, return_elements=safe) if safe else []
            for name, tensor in zip(safe, imported, strict=True):
                if tensor.shape.rank is not None:
                    inferred[name] = TensorType(tensor.dtype.base_dtype.name, tensor.shape.as_list())
        # Old placeholders and the results of loops have a shape only in what was recorded with the graph.
        return {name: inferred.get(name) or self._recorded_type(name) for name in tensors}

    def _recorded_type(self, tensor: str) -> TensorType:
        node, index = self[tensor], output_index(tensor)
        shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
        return TensorType(self.dtype(tensor), as_shape(shapes[index]) if index < len(shapes) else None)

    def _called_by(self, nodes: Iterable[Node]) -> list[Proto]:
        def callees(nodes: Iterable[Node]) -> Iterator[str]:
            for node in nodes:
                names = node.op, *(function.name for function in _function_attributes(node))
                yield from (name for name in names if name in self.functions)

        called = reachable(callees(nodes), lambda name: callees(self.functions[name].node_def))
        return [function for name, function in self.functions.items() if name in called]


@cache
def op_definition(op: str) -> Proto | None:
    """None for an op that this TensorFlow lacks."""
    try:
        return tf.Graph().op_def_for_type(op)
    except (tf.errors.NotFoundError, RuntimeError):
        return None


def is_unsafe(op: str) -> bool:
    """Whether an op reaches outside the graph: to files, to Python, to the process or to the network."""
    return bool(_UNSAFE_OPS.fullmatch(op))


def is_random(op: str) -> bool:
    return bool(_RANDOM_OPS.fullmatch(op)) and not holds_state(op)


def holds_state(op: str) -> bool:
    """Whether an op belongs to a queue, an iterator or a lookup table, which only the original program filled."""
    return bool(_STATEFUL_OPS.fullmatch(op))


def node_outputs(node: Node) -> list[tuple[str, str]]:
    """The argument name and the dtype of each output. Empty if the op is unknown."""
    if (definition := op_definition(node.op)) is None:
        return []
    values = {attribute.name: attribute.default_value for attribute in definition.attr} | dict(node.attr)
    found = []
    for argument in definition.output_arg:
        if argument.type_list_attr:
            dtypes = list(values[argument.type_list_attr].list.type)
        else:
            count = values[argument.number_attr].i if argument.number_attr else 1
            dtypes = [argument.type or values[argument.type_attr].type] * count
        found += [(argument.name, tf.as_dtype(dtype).base_dtype.name) for dtype in dtypes]
    return found


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def output_index(tensor: str) -> int:
    return int(tensor.partition(":")[2])


def data_inputs(node: Node) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def control_inputs(node: Node) -> list[str]:
    return [name for name in node.input if name.startswith("^")]


def every_node(graph_def: Proto) -> Iterator[Node]:
    return itertools.chain(graph_def.node, *(function.node_def for function in graph_def.library.function))


def add_variable(graph: Graph, name: str, dtype: Any, shape: Any, key: str = "") -> Node:
    """A resource variable, whose value the checkpoint has under `key` or else under the node's name."""
    shape = v1.AttrValue(shape=tf.TensorShape(shape).as_proto())
    return graph.add(
        name, "VarHandleOp", dtype=type_attribute(dtype), shape=shape, shared_name=v1.AttrValue(s=key.encode())
    )


def add_table(graph: Graph) -> Node:
    """Stands for a lookup table or another resource that a function reads. No graft may depend on it."""
    return graph.add("table", "HashTableV2", key_dtype=type_attribute("string"), value_dtype=type_attribute("int64"))


def rewrite_node(node: Node, op: str, inputs: Iterable[str] = (), **attributes: Proto) -> None:
    """Changes a node in place. It keeps its name, by which its consumers and its loop refer to it."""
    node.CopyFrom(v1.NodeDef(name=node.name, op=op, input=list(inputs), attr=attributes))


def rename_functions(graph_def: Proto) -> None:
    """Needed for each import, because a gradient rewrites a function and registers it by name for the whole process."""
    suffix = f"graft{next(_IMPORT_NUMBERS)}"
    names = {}
    for function in graph_def.library.function:
        name = function.signature.name
        names[name] = function.signature.name = f"{name}_{suffix}"
    for node in every_node(graph_def):
        node.op = names.get(node.op, node.op)
        for function in _function_attributes(node):
            function.name = names.get(function.name, function.name)


def type_attribute(dtype: Any) -> Proto:
    return v1.AttrValue(type=tf.as_dtype(dtype).base_dtype.as_datatype_enum)


def constant_value(node: Node) -> np.ndarray:
    return tf.make_ndarray(node.attr["value"].tensor)


def as_shape(shape: Proto | tf.TensorShape) -> Shape:
    shape = tf.TensorShape(shape)
    return None if shape.rank is None else shape.as_list()


def show_shape(shape: Shape | tf.TensorShape) -> str:
    sizes = shape if isinstance(shape, list) else as_shape(shape)
    return "[unknown shape]" if sizes is None else str(sizes).replace("None", "?")


def reachable(start: Iterable[_T], neighbours: Callable[[_T], Iterable[_T]]) -> set[_T]:
    reached, pending = set[_T](), list(start)
    while pending:
        if (vertex := pending.pop()) not in reached:
            reached.add(vertex)
            pending += neighbours(vertex)
    return reached


def _function_attributes(node: Node) -> Iterator[Proto]:
    for value in node.attr.values():
        yield from [value.func] if value.HasField("func") else value.list.func
