"""Gives tensors of a foreign graph the fixed values that a user names."""

from typing import Any

import numpy as np

from expframe.core.tensorflow import tf, v1
from expframe.graft import ops
from expframe.graft.graph import Graph, Node, become, data_inputs, type_attribute
from expframe.graft.tensors import TensorType, show


def checked(value: Any, kind: TensorType) -> np.ndarray:
    """The value in the tensor's type. A scalar fits any shape."""
    try:
        given = np.asarray(value)
        array = given.astype(tf.as_dtype(kind.dtype or "float32").as_numpy_dtype)
        fits = (given.dtype.kind == "U") != kind.is_numeric and (
            array.dtype.kind not in "biu" or (array == given).all()
        )
    except (ValueError, TypeError):
        fits = False
    if not fits:
        raise ValueError(f"it is {kind}, and cannot hold {value!r}.")
    if array.ndim and not tf.TensorShape(kind.shape).is_compatible_with(array.shape):
        raise ValueError(f"it is {kind}, and the value is {show(list(array.shape))}.")
    return array


def is_per_example(graph: Graph, tensor: str, value: np.ndarray, kind: TensorType) -> bool:
    """Whether a scalar has to be repeated for each example of a batch, as for the zero state of a recurrent net."""
    shape = kind.shape or [0]
    return not value.ndim and shape[0] is None and None not in shape[1:] and not ops.is_random(graph[tensor].op)


def fix(graph: Graph, tensor: str, value: np.ndarray, kind: TensorType, in_loop: bool) -> None:
    node = graph[tensor]
    is_random = ops.is_random(node.op) and "Shuffle" not in node.op
    shape = kind.shape if kind.shape and None not in kind.shape and not is_random else None
    dtype = type_attribute(kind.dtype or "float32")
    attributes = {"dtype": dtype, "value": v1.AttrValue(tensor=tf.make_tensor_proto(value.tolist(), dtype.type, shape))}
    if is_random:
        filling = graph.add(f"{node.name}/value", "Const", _awaiting(node), **attributes)
        index_type = type_attribute(node.attr["T"].type)
        become(node, "Fill", [node.input[0], f"{filling.name}:0"], T=dtype, index_type=index_type)
    elif node.op == "Const" or (in_loop and len(ops.outputs(node)) == 1):
        become(node, "Const", _awaiting(node), **attributes)
    else:
        constant = graph.add(f"{node.name}/value", "Const", _awaiting(node) if in_loop else (), **attributes)
        replace(graph, tensor, constant)


def replace(graph: Graph, tensor: str, node: Node) -> None:
    graph.redirect({tensor: f"{node.name}:0", f"^{graph[tensor].name}": f"^{node.name}"})


def _awaiting(node: Node) -> list[str]:
    """A node without inputs belongs to the loop or branch of those that it waits for."""
    return [f"^{it.partition(':')[0]}" for it in data_inputs(node)] + [it for it in node.input if it.startswith("^")]
