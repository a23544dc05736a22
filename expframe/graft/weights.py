"""Finds a foreign graph's weights, be they variables or frozen into constants, and their values."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from expframe.core import listing, tf, v1
from expframe.graft import graph as graphs
from expframe.graft.graph import Graph, Node, TensorType, constant_value, data_inputs, node_name
from expframe.graft.model_files import ForeignModel

_MAX_CONSTANT_BYTES = 1024
_MOVING_STATISTIC = re.compile(r"(moving|running|pop|population)_(mean|var)|ExponentialMovingAverage")
# Freezing leaves the op that read each variable. Optimising removes even that, and then only its use shows a weight.
_FORMER_READ = re.compile(r".*/(read|ReadVariableOp(_\d+)?)")
_LAYER_OPS = r"(Batch)?MatMul.*|Conv[23]D.*|DepthwiseConv2dNative"
_WEIGHT_POSITIONS = {rf"{_LAYER_OPS}|BiasAdd.*": (1,), r"Gather(V2)?": (0,), r"FusedBatchNorm.*": (1, 2)}


@dataclass(frozen=True)
class Weight:
    """A foreign variable or constant that becomes a variable of the run. With `is_resource`, ops take its handle."""

    name: str
    dtype: str
    shape: list[int]
    trainable: bool
    is_resource: bool


def weight_nodes(graph: Graph) -> dict[str, bool]:
    """The nodes that hold weights, and whether each may be trained.

    They are the variables, the constants that a frozen graph has in their place, and any other large constant.
    """
    found = {node.name: True for node in graph.nodes.values() if node.op in graphs.VARIABLE_OPS}
    trained = set() if found else {node_name(graph.origin(tensor)) for tensor in _read_as_weights(graph)}
    in_loops = graph.in_loops()
    for node in graph.nodes.values():
        if node.op == "Const" and node.name not in in_loops and _declared_type(node).is_numeric:
            was_trained = node.name in trained and not node.input and not _MOVING_STATISTIC.search(node.name)
            if was_trained or node.attr["value"].ByteSize() > _MAX_CONSTANT_BYTES:
                found[node.name] = was_trained
    return found


def _read_as_weights(graph: Graph) -> Iterator[str]:
    nodes = graph.nodes.values()
    statistics = {name for node in nodes if "FusedBatchNorm" in node.op for name in data_inputs(node)[3:]}
    for node in nodes:
        if node.op == "Identity" and _FORMER_READ.fullmatch(node.name) and f"{node.name}:0" not in statistics:
            yield node.input[0]
        if node.op in ("Add", "AddV2") and re.fullmatch(_LAYER_OPS, graph[node.input[0]].op):
            yield node.input[1]
        for pattern, positions in _WEIGHT_POSITIONS.items():
            if re.fullmatch(pattern, node.op):
                yield from (node.input[position] for position in positions)


def _declared_type(node: Node) -> TensorType:
    shape = node.attr["value"].tensor.tensor_shape if node.op == "Const" else node.attr["shape"].shape
    return TensorType(tf.as_dtype(node.attr["dtype"].type).name, graphs.as_shape(shape))


class WeightIndex:
    """Where each weight's value is. Make it before editing the graph, whose saver ops map variables to their keys."""

    def __init__(self, model: ForeignModel) -> None:
        self._model = model
        self._nodes = weight_nodes(model.graph)
        self._trainable = _trainable_variables(model)
        self._keys = _checkpoint_entries(model)
        # The parts of a partitioned variable come one after the other, and share one stored tensor.
        self._read = lru_cache(1)(lambda key: model.checkpoint.read(key))

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    def declared(self, node: Node) -> Weight:
        """The weight as the graph declares it, whether or not the checkpoint has its value."""
        declared = _declared_type(node)
        trainable = self._nodes[node.name] and "float" in str(declared.dtype)
        if node.op != "Const":
            listed = self._trainable
            trainable &= not _MOVING_STATISTIC.search(node.name) if listed is None else node.name in listed
        shape = [size or 0 for size in declared.shape or []]
        return Weight(node.name, str(declared.dtype), shape, trainable, node.op == "VarHandleOp")

    def locate(self, node: Node) -> tuple[list[int], Callable[[], np.ndarray]]:
        """The shape of a weight's value, and a function that reads it."""
        if node.op == "Const":
            return self.declared(node).shape, partial(constant_value, v1.NodeDef(attr=node.attr))
        checkpoint = self._model.checkpoint
        shared = node.attr["shared_name"].s.decode() if "shared_name" in node.attr else node.name
        entries = [*self._keys[node.name], (node.name, ""), (shared, "")]
        key, slice_spec = next((entry for entry in entries if entry[0] in checkpoint.shapes), (None, ""))
        if key is None:
            raise ValueError(
                f"the outputs need the variable {node.name}, and {checkpoint.prefix} lacks it. "
                f"It has: {listing(checkpoint.shapes)}."
            )
        slices = _parse_slices(slice_spec)
        shape = list(np.broadcast_to(0, checkpoint.shapes[key])[slices].shape)
        declared = _declared_type(node)
        # Old graphs spell an unknown shape as they do a scalar's.
        if declared.shape and not tf.TensorShape(declared.shape).is_compatible_with(shape):
            raise ValueError(
                f"{node.name} is {graphs.show_shape(declared.shape)} in the graph and {shape} in {checkpoint.prefix}, "
                "so the two are not from the same model."
            )
        return shape, lambda: self._read(key)[slices]


def _parse_slices(spec: str) -> tuple[slice, ...]:
    """In a checkpoint's notation, `10 4 5,5:-` is the second half of the rows of a 10 x 4 matrix."""
    axes = [[int(n) for n in axis.split(",") if n != "-"] for axis in spec.split()[-1].split(":")] if spec else []
    return tuple(slice(axis[0], sum(axis)) if axis else slice(None) for axis in axes)


def _checkpoint_entries(model: ForeignModel) -> dict[str, list[tuple[str, str]]]:
    """The keys and slices that savers fill each variable from. That of the saver which wrote the file comes first."""
    graph, restore = model.graph, model.meta.saver_def.restore_op_name
    own = graph.ancestors([restore]) if node_name(restore) in graph.nodes else set()
    found = defaultdict(list)
    for node in sorted(graph.nodes.values(), key=lambda node: node.name not in own):
        if node.op in ("Assign", "AssignVariableOp") and (entry := _restored_entry(graph, graph.origin(node.input[1]))):
            found[node_name(graph.origin(node.input[0]))].append(entry)
    return found


def _restored_entry(graph: Graph, value: str) -> tuple[str, str] | None:
    """The key and slice that a tensor is restored from, if it is."""
    if graph[value].op not in ("RestoreV2", "RestoreSlice", "Restore"):
        return None
    lists = [graph[graph.origin(tensor)] for tensor in data_inputs(graph[value])[1:]]
    if any(node.op != "Const" for node in lists):
        return None
    key, *slice_spec = (constant_value(node).ravel()[graphs.output_index(value)].decode() for node in lists)
    return key, "".join(slice_spec)


def _trainable_variables(model: ForeignModel) -> set[str] | None:
    """None if the model does not say."""
    from tensorflow.core.framework.variable_pb2 import VariableDef

    meta, graph = model.meta, model.graph
    if meta.HasField("object_graph_def"):
        # The last arguments of a call are the variables that its function captured, in their order.
        objects = meta.object_graph_def
        return {
            node_name(handle)
            for name, handles in graph.inlined_calls.items()
            if name in objects.concrete_functions
            for index, handle in zip(objects.concrete_functions[name].bound_inputs[::-1], handles[::-1], strict=False)
            if objects.nodes[index].variable.trainable
        }
    if v1.GraphKeys.TRAINABLE_VARIABLES not in meta.collection_def:
        return None
    listed = meta.collection_def[v1.GraphKeys.TRAINABLE_VARIABLES]
    names = [VariableDef.FromString(serialized).variable_name for serialized in listed.bytes_list.value]
    return {node_name(name) for name in (*names, *listed.node_list.value)}
