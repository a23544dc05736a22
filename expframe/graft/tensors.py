"""Finds tensors by the names that users give, and tells their types and shapes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from expframe.core.errors import listing, suggest
from expframe.core.tensorflow import tf
from expframe.graft import ops
from expframe.graft.functions import rename_functions
from expframe.graft.graph import Graph, node_name

Shape = list[int | None] | None
"""None where even the number of axes is unknown."""


@dataclass(frozen=True)
class TensorType:
    dtype: str | None
    shape: Shape

    def __str__(self) -> str:
        return f"{self.dtype or 'unknown type'} {show(self.shape)}"

    @property
    def is_numeric(self) -> bool:
        return self.dtype is None or bool(re.fullmatch(r"bool|(u?int|b?float)\d+", self.dtype))


def show(shape: Shape) -> str:
    return "[unknown shape]" if shape is None else f"[{', '.join('?' if it is None else str(it) for it in shape)}]"


def shape_list(shape: tf.TensorShape) -> Shape:
    return None if shape.rank is None else shape.as_list()


def find(graph: Graph, name: str, keys: Mapping[str, str], likely: Iterable[str]) -> str:
    """The tensor that is meant by `node:index`, by a signature's key, or by a node's name."""
    spelt = keys.get(name, name)
    tensor = graph.current(spelt if ":" in spelt else f"{spelt}:0")
    index = tensor.partition(":")[2]
    if node_name(tensor) not in graph.nodes or not index.isdecimal() or tensor.startswith("^"):
        near = suggest(name, [*keys, *(f"{it.name}:0" for it in graph.nodes.values() if ops.outputs(it))])
        near = f"{near} " if near.startswith("Did") else ""
        raise ValueError(f"the graph has no tensor {name}. {near}Likely ones are: {listing([*keys] or likely)}.")
    node = graph[tensor]
    if ops.definition(node.op) and int(index) >= (count := len(ops.outputs(node))):
        own = [f"{node.name}:{index}" for index in range(count)]
        raise ValueError(f"{name} is no output of that {node.op} op. Likely tensors are: {listing(own or likely)}.")
    return tensor


def types_of(graph: Graph, tensors: Iterable[str]) -> dict[str, TensorType]:
    """As far as they can be inferred without running anything."""
    tensors = list(tensors)
    needed = graph.ancestors(tensors)
    # Inferring a shape may evaluate the ops that it depends on, so unsafe ones are not even imported.
    barred = {
        node.name
        for node in graph.among(needed)
        for it in (node, *(inner for function in graph.called_by([node]) for inner in function.node_def))
        if ops.is_unsafe(it.op) or not (ops.definition(it.op) or it.op in graph.functions)
    }
    sound = [it for it in tensors if not barred or barred.isdisjoint(graph.ancestors([it]))]
    graph_def = graph.extract(graph.ancestors(sound))
    rename_functions(graph_def)
    with tf.Graph().as_default():
        try:
            imported = tf.import_graph_def(graph_def, return_elements=sound) if sound else []
            found = {
                name: TensorType(it.dtype.base_dtype.name, shape_list(it.shape))
                for name, it in zip(sound, imported, strict=True)
            }
        except (ValueError, tf.errors.OpError):
            found = {}
    # Old placeholders and the results of loops have a shape only in what was recorded with the graph.
    return {it: found[it] if it in found and found[it].shape is not None else _recorded(graph, it) for it in tensors}


def dtype_of(graph: Graph, tensor: str) -> tf.DType | None:
    outputs = ops.outputs(graph[tensor])
    return outputs[int(tensor.partition(":")[2])][1] if outputs else None


def _recorded(graph: Graph, tensor: str) -> TensorType:
    node, index, dtype = graph[tensor], int(tensor.partition(":")[2]), dtype_of(graph, tensor)
    shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
    return TensorType(dtype and dtype.name, shape_list(tf.TensorShape(shapes[index])) if index < len(shapes) else None)
