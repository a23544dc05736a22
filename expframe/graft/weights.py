"""Finds a foreign graph's weights, be they variables or frozen into constants, and their values."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from expframe.core.errors import listing
from expframe.core.tensorflow import tf, v1
from expframe.graft.graph import VARIABLES, Graph, Node, constant_value, data_inputs, node_name
from expframe.graft.loading import ForeignModel
from expframe.graft.tensors import TensorType, shape_list, show

_MOST_BYTES_IN_A_CONSTANT = 1024
_STATISTIC = re.compile(r"(moving|running|pop|population)_(mean|var)|ExponentialMovingAverage")
# Freezing leaves the op that read each variable. Optimising removes even that, and then only its use tells a weight.
_FORMER_READ = re.compile(r".*/(read|ReadVariableOp(_\d+)?)")
_LAYERS = r"(Batch)?MatMul.*|Conv[23]D.*|DepthwiseConv2dNative"
_WEIGHT_INPUTS = {
    rf"{_LAYERS}|BiasAdd.*": (1,),
    r"Gather(V2)?": (0,),
    r"FusedBatchNorm.*": (1, 2),
}


@dataclass(frozen=True)
class Weight:
    name: str
    dtype: str
    shape: list[int]
    trainable: bool
    is_resource: bool
    """Whether the graph takes a handle to it, and not its value."""


def weight_nodes(graph: Graph) -> dict[str, bool]:
    """The nodes that hold weights, and for a constant whether it was a trained one."""
    found = {node.name: True for node in graph.nodes.values() if node.op in VARIABLES}
    trained = set() if found else {node_name(graph.origin(it)) for it in _read_as_weights(graph)}
    in_loops = graph.in_loops()
    for node in graph.nodes.values():
        if node.op == "Const" and node.name not in in_loops and _declared(node).is_numeric:
            was_trained = node.name in trained and not node.input and not _STATISTIC.search(node.name)
            if was_trained or node.attr["value"].ByteSize() > _MOST_BYTES_IN_A_CONSTANT:
                found[node.name] = was_trained
    return found


def _read_as_weights(graph: Graph) -> Iterator[str]:
    statistics = {it for node in graph.nodes.values() if "FusedBatchNorm" in node.op for it in data_inputs(node)[3:]}
    for node in graph.nodes.values():
        if node.op == "Identity" and _FORMER_READ.fullmatch(node.name) and f"{node.name}:0" not in statistics:
            yield node.input[0]
        if node.op in ("Add", "AddV2") and re.fullmatch(_LAYERS, graph[node.input[0]].op):
            yield node.input[1]
        for pattern, positions in _WEIGHT_INPUTS.items():
            if re.fullmatch(pattern, node.op):
                yield from (node.input[position] for position in positions)


def _declared(node: Node) -> TensorType:
    shape = node.attr["value"].tensor.tensor_shape if node.op == "Const" else node.attr["shape"].shape
    return TensorType(tf.as_dtype(node.attr["dtype"].type).name, shape_list(tf.TensorShape(shape)))


class Weights:
    """Made before the graph is edited, while its saver still says which variable is stored under which key."""

    def __init__(self, model: ForeignModel) -> None:
        self._model = model
        self._nodes = weight_nodes(model.graph)
        self._trainable = _trainable_variables(model)
        self._keys = _restored_from(model)
        # The parts of a partitioned variable come one after the other, and share one stored tensor.
        self._read = lru_cache(1)(lambda key: model.checkpoint.read(key))

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    def declared(self, node: Node) -> Weight:
        """As the graph has it, whether or not its value was shipped."""
        kind = _declared(node)
        trainable = self._nodes[node.name] and "float" in str(kind.dtype)
        if node.op != "Const":
            listed = self._trainable is None or node.name in self._trainable
            trainable = trainable and listed and not (self._trainable is None and _STATISTIC.search(node.name))
        shape = [size or 0 for size in kind.shape or []]
        return Weight(node.name, str(kind.dtype), shape, trainable, node.op == "VarHandleOp")

    def source(self, node: Node) -> tuple[list[int], Callable[[], np.ndarray]]:
        """The shape of a weight's value, and a way to read it."""
        if node.op == "Const":
            return self.declared(node).shape, partial(constant_value, v1.NodeDef(attr=node.attr))
        checkpoint = self._model.checkpoint
        shared = node.attr["shared_name"].s.decode() if "shared_name" in node.attr else node.name
        places = [*self._keys[node.name], (node.name, ""), (shared, "")]
        key, part = next((place for place in places if place[0] in checkpoint.shapes), (None, ""))
        if key is None:
            raise ValueError(
                f"the outputs need the variable {node.name}, and {checkpoint.prefix} lacks it. "
                f"It has: {listing(checkpoint.shapes)}."
            )
        slices = _slices(part)
        shape = list(np.broadcast_to(0, checkpoint.shapes[key])[slices].shape)
        declared = _declared(node)
        # Old graphs spell an unknown shape as they do a scalar's.
        if declared.shape and not tf.TensorShape(declared.shape).is_compatible_with(shape):
            raise ValueError(
                f"{node.name} is {show(declared.shape)} in the graph and {show(list(shape))} in {checkpoint.prefix}, "
                "so the two are not of one model."
            )
        return shape, lambda: self._read(key)[slices]


def _slices(part: str) -> tuple[slice, ...]:
    """From the spelling of checkpoints: `10 4 5,5:-` is the second half of the rows of a 10 x 4 matrix."""
    axes = [[int(it) for it in axis.split(",") if it != "-"] for axis in part.split()[-1].split(":")] if part else []
    return tuple(slice(axis[0], sum(axis)) if axis else slice(None) for axis in axes)


def _restored_from(model: ForeignModel) -> dict[str, list[tuple[str, str]]]:
    """The keys and slices that savers fill each variable from. That of the saver which wrote the file comes first."""
    graph, restore = model.graph, model.meta.saver_def.restore_op_name
    own = graph.ancestors([restore]) if node_name(restore) in graph.nodes else set()
    found = defaultdict(list)
    for node in sorted(graph.nodes.values(), key=lambda it: it.name not in own):
        if node.op in ("Assign", "AssignVariableOp") and (place := _place(graph, graph.origin(node.input[1]))):
            found[node_name(graph.origin(node.input[0]))].append(place)
    return found


def _place(graph: Graph, value: str) -> tuple[str, str] | None:
    """The key and slice that a tensor is restored from, if it is."""
    if graph[value].op not in ("RestoreV2", "RestoreSlice", "Restore"):
        return None
    index, lists = int(value.partition(":")[2]), [graph[graph.origin(it)] for it in data_inputs(graph[value])[1:]]
    if any(it.op != "Const" for it in lists):
        return None
    key, *part = (constant_value(it).ravel()[index].decode() for it in lists)
    return key, "".join(part)


def _trainable_variables(model: ForeignModel) -> set[str] | None:
    """None if the model does not say."""
    from tensorflow.core.framework.variable_pb2 import VariableDef

    meta, graph = model.meta, model.graph
    if meta.HasField("object_graph_def"):
        # A call in the graph takes the handles that its function has captured last, in their order.
        objects = meta.object_graph_def
        return {
            node_name(handle)
            for name, handles in graph.calls.items()
            if name in objects.concrete_functions
            for index, handle in zip(objects.concrete_functions[name].bound_inputs[::-1], handles[::-1], strict=False)
            if objects.nodes[index].variable.trainable
        }
    if v1.GraphKeys.TRAINABLE_VARIABLES not in meta.collection_def:
        return None
    listed = meta.collection_def[v1.GraphKeys.TRAINABLE_VARIABLES]
    names = [VariableDef.FromString(it).variable_name for it in listed.bytes_list.value]
    return {node_name(name) for name in (*names, *listed.node_list.value)}
