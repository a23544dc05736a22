"""Puts a stored part into the graph that is being built."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial

from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graft.functions import rename_functions
from expframe.graft.gradients import bar, old_control_flow
from expframe.graft.part import Part
from expframe.graft.tensors import shape_list, show

_SCOPE = "foreign"

Tensors = Mapping[str, Tensor]


def apply(part: Part, inputs: Tensors, weights: Tensors, batch_size: int | None) -> dict[str, Tensor]:
    """The outputs, for inputs by port and weights by placeholder. A `batch_size` is the only one that it can take."""
    if batch_size is None:
        return _import(part, inputs, weights, part.opaque_exits)
    # Inside the loop over chunks, a condition that is not on record would be taken for a part of that loop.
    merges = [it.name for it in part.meta.graph_def.node if it.op == "Merge" and not part.meta.collection_def]
    run = partial(_import, part, weights=weights, opaque=[*part.opaque_exits, *merges])
    count = _batch_size(inputs)
    chunks = {port: _chunks(values, batch_size) for port, values in inputs.items()}
    dtypes = {name: tf.as_dtype(end.dtype) for name, end in part.outputs.items()}
    # The gradient of a loop or a condition works only inside a loop of its own kind, be that TensorFlow 1's or 2's.
    is_old = any(node.op == "Switch" for node in part.meta.graph_def.node)
    with old_control_flow() if is_old else nullcontext():
        results = tf.map_fn(run, chunks, fn_output_signature=dtypes, parallel_iterations=1)
    return {name: _joined(results[name], count) for name in part.outputs}


def _import(part: Part, inputs: Tensors, weights: Tensors, opaque: Sequence[str]) -> dict[str, Tensor]:
    graph, count = v1.get_default_graph(), _batch_size(inputs)
    prefix = graph.unique_name(_SCOPE, mark_as_used=False)
    meta = v1.MetaGraphDef()
    meta.CopyFrom(part.meta)
    rename_functions(meta.graph_def)
    for node in meta.graph_def.node:
        if node.op == "Enter":  # Two loops of one name would be run as one.
            node.attr["frame_name"].s = f"{prefix}/".encode() + node.attr["frame_name"].s
    fed = {part.inputs[port].tensor: values for port, values in inputs.items()}
    fed |= {it.tensor: tf.fill([count, *(it.shape or [])[1:]], tf.constant(it.value, it.dtype)) for it in part.fills}
    # A value from outside a loop enters it only through an op that is built in the ordinary way.
    fed |= {placeholder: tf.identity(values) for placeholder, values in weights.items()}
    try:
        v1.train.import_meta_graph(meta, import_scope=_SCOPE, input_map=fed)
    except ValueError as error:
        given = ", ".join(f"{part.inputs[port].theirs} {show(shape_list(it.shape))}" for port, it in inputs.items())
        reason = re.sub(r"\{\{node (\S+)\}\}[^']*", r"\1", str(error).splitlines()[0]).replace(f"{prefix}/", "")
        raise ValueError(f"the graph cannot take {given}. TensorFlow says: {reason}") from error
    for name in opaque:
        reason = f"its gradient would pass the loop or condition at {name}, which only a .meta or a SavedModel allows."
        bar(graph.get_tensor_by_name(f"{prefix}/{name}:0"), reason)
    return {
        name: _one_row_each(graph.get_tensor_by_name(f"{prefix}/{end.tensor}"), count, end.theirs)
        for name, end in part.outputs.items()
    }


def _batch_size(inputs: Tensors) -> Tensor:
    first = next(iter(inputs.values()))
    return first.shape[0] or tf.shape(first)[0]


def _one_row_each(values: Tensor, count: Tensor, name: str) -> Tensor:
    rule = f"{name} must have the batch as its first axis"
    if values.shape.rank == 0:
        raise ValueError(f"{rule}, and is a scalar.")
    rows = values.shape[0] if values.shape.rank else None
    if rows is not None and rows != tf.get_static_value(count):
        raise ValueError(
            f"{rule}, and is {show(shape_list(values.shape))}. If the graph takes only batches of one size, "
            "set batch_size."
        )
    with tf.control_dependencies([require(tf.reduce_all(tf.equal(tf.shape(values)[:1], count)), f"{rule}.")]):
        return tf.identity(values)


def require(condition: Tensor, message: str) -> tf.Operation:
    """An op that fails a step as bad data does."""
    return tf.raw_ops.Assert(condition=condition, data=[tf.constant(message)])


def _chunks(values: Tensor, size: int) -> Tensor:
    """[batch, ...] -> [chunks, size, ...]. Copies of the last example pad it, as zeros need not be a valid one."""
    shape = tf.shape(values)
    padding = tf.tile(values[-1:], [-shape[0] % size, *[1] * (values.shape.rank - 1)])
    chunks = tf.reshape(tf.concat([values, padding], 0), tf.concat([[-(-shape[0] // size), size], shape[1:]], 0))
    return tf.ensure_shape(chunks, tf.TensorShape([None, size]) + values.shape[1:])


def _joined(chunks: Tensor, count: Tensor) -> Tensor:
    shape = tf.shape(chunks)
    values = tf.reshape(chunks, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))[:count]
    return tf.ensure_shape(values, tf.TensorShape([None]) + chunks.shape[2:])
