"""The part of a foreign graph that a run keeps: how it is stored, and how it is imported into the model's graph."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from expframe.core import Tensor, UserError, tf, v1, with_assertion
from expframe.core.tensorflow import assert_ids_in_table
from expframe.graft.gradients import mark_non_differentiable, v1_control_flow
from expframe.graft.graph import Graph, Proto, Shape, rename_functions, show_shape
from expframe.graft.weights import Weight

_IMPORT_SCOPE = "foreign"

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class CutRequest:
    """The settings of a `Graft` that decide what is cut out of the model."""

    input_tensors: dict[str, str]
    output_tensors: dict[str, str]
    constants: dict[str, Any]
    signature: str | None
    allow_ops: list[str]


@dataclass(frozen=True)
class Endpoint:
    """An input or an output. `theirs` is its name in the foreign model, and `tensor` its name in the subgraph."""

    theirs: str
    tensor: str
    dtype: str
    shape: Shape
    value: Any = None


@dataclass(frozen=True)
class Subgraph:
    """A MetaGraph in which inputs and weights are placeholders, and a description of what to feed them.

    `meta` is stored as graph.meta. The other fields, and those of their classes, are the stored keys of graph.json.
    """

    meta: Proto
    request: CutRequest
    inputs: dict[str, Endpoint]
    outputs: dict[str, Endpoint]
    fills: list[Endpoint]
    """Inputs that have the same `value` for every example."""
    weights: dict[str, Weight]
    """By the placeholder that stands for each."""
    opaque_exits: list[str]
    """The results of loops that have no control-flow context, so that no gradient can pass them."""

    def write(self, folder: Path) -> None:
        (folder / "graph.meta").write_bytes(self.meta.SerializeToString(deterministic=True))
        description = {name: value for name, value in vars(self).items() if name != "meta"}
        (folder / "graph.json").write_bytes(json.dumps(description, default=asdict, indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> Subgraph:
        try:
            description = json.loads((folder / "graph.json").read_bytes())
            return cls(
                v1.MetaGraphDef.FromString((folder / "graph.meta").read_bytes()),
                CutRequest(**description["request"]),
                {name: Endpoint(**fields) for name, fields in description["inputs"].items()},
                {name: Endpoint(**fields) for name, fields in description["outputs"].items()},
                [Endpoint(**fields) for fields in description["fills"]],
                {name: Weight(**fields) for name, fields in description["weights"].items()},
                description["opaque_exits"],
            )
        except (OSError, ValueError, KeyError, TypeError, DecodeError) as error:
            raise UserError(f"the grafted graph in {folder} is damaged: {error}") from error

    @property
    def fixed_batch_size(self) -> int | None:
        """An output shows it only if none of its other axes could be the batch."""
        shapes = [end.shape for end in self.inputs.values() if end.shape and end.shape[0]]
        shapes = shapes or [end.shape for end in self.outputs.values() if end.shape and None not in end.shape]
        return shapes[0][0] if shapes else None

    def apply(self, inputs: Tensors, weights: Tensors, batch_size: int | None) -> dict[str, Tensor]:
        """The outputs, for inputs by port and weights by placeholder. With a `batch_size`, it loops over chunks."""
        if batch_size is None:
            return self._import(inputs, weights, self.opaque_exits)
        nodes = self.meta.graph_def.node
        # Inside the loop over chunks, a condition without a context would be taken for a part of that loop.
        merges = [node.name for node in nodes if node.op == "Merge" and not self.meta.collection_def]
        run = partial(self._import, weights=weights, opaque=[*self.opaque_exits, *merges])
        count = _count_examples(inputs)
        chunks = {port: _split_into_chunks(values, batch_size) for port, values in inputs.items()}
        dtypes = {name: tf.as_dtype(end.dtype) for name, end in self.outputs.items()}
        # The gradient of a loop or a condition works only inside a loop of the same version of control flow.
        with v1_control_flow() if any(node.op == "Switch" for node in nodes) else nullcontext():
            results = tf.map_fn(run, chunks, fn_output_signature=dtypes, parallel_iterations=1)
        return {name: _join_chunks(results[name], count) for name in self.outputs}

    def _import(self, inputs: Tensors, weights: Tensors, opaque: Sequence[str]) -> dict[str, Tensor]:
        graph, count = v1.get_default_graph(), _count_examples(inputs)
        prefix = graph.unique_name(_IMPORT_SCOPE, mark_as_used=False)
        meta = v1.MetaGraphDef()
        meta.CopyFrom(self.meta)
        rename_functions(meta.graph_def)
        for node in meta.graph_def.node:
            if node.op == "Enter":  # Two loops of one name would be run as one.
                node.attr["frame_name"].s = f"{prefix}/".encode() + node.attr["frame_name"].s
        fed = {self.inputs[port].tensor: values for port, values in inputs.items()}
        for fill in self.fills:
            fed[fill.tensor] = tf.fill([count, *(fill.shape or [])[1:]], tf.constant(fill.value, fill.dtype))
        # A value from outside a loop enters it only through an op that is built in the ordinary way.
        fed |= {placeholder: tf.identity(values) for placeholder, values in weights.items()}
        try:
            v1.train.import_meta_graph(meta, import_scope=_IMPORT_SCOPE, input_map=fed)
        except ValueError as error:
            given = ", ".join(f"{self.inputs[port].theirs} {show_shape(inputs[port].shape)}" for port in inputs)
            reason = re.sub(r"\{\{node (\S+)\}\}[^']*", r"\1", str(error).splitlines()[0]).replace(f"{prefix}/", "")
            raise ValueError(f"the graph cannot take {given}. TensorFlow says: {reason}") from error
        for name, table in self._lookups():
            gather = graph.get_operation_by_name(f"{prefix}/{name}")
            check = assert_ids_in_table(gather.inputs[1], table.shape[0], f"{table.name}, a table")
            gather._add_control_input(check)  # An imported op can be made to wait in no public way.
        for name in opaque:
            why = f"its gradient would pass the loop or condition at {name}, which only a .meta or a SavedModel allows."
            mark_non_differentiable(graph.get_tensor_by_name(f"{prefix}/{name}:0"), why)
        return {
            name: _require_batch_first(graph.get_tensor_by_name(f"{prefix}/{end.tensor}"), count, end.theirs)
            for name, end in self.outputs.items()
        }

    def _lookups(self) -> Iterator[tuple[str, Weight]]:
        """Each op that gathers rows of a weight, and that weight. A loop or a branch can take no op from outside."""
        graph = Graph(self.meta.graph_def)
        conditional = graph.under_control_flow()
        for node in graph.nodes.values():
            if node.name not in conditional and (table := self.weights.get(graph.gathered_table(node) or "")):
                yield node.name, table


def _count_examples(inputs: Tensors) -> Tensor:
    first = next(iter(inputs.values()))
    return first.shape[0] or tf.shape(first)[0]


def _require_batch_first(values: Tensor, count: Tensor, name: str) -> Tensor:
    rule = f"{name} must have the batch as its first axis"
    if values.shape.rank == 0:
        raise ValueError(f"{rule}, and is a scalar.")
    rows = values.shape[0] if values.shape.rank else None
    if rows is not None and rows != tf.get_static_value(count):
        advice = "If the graph takes only batches of one size, set batch_size."
        raise ValueError(f"{rule}, and is {show_shape(values.shape)}. {advice}")
    return with_assertion(values, tf.equal(tf.shape(values)[:1], count), f"{rule}.")


def _split_into_chunks(values: Tensor, size: int) -> Tensor:
    """[batch, ...] -> [chunks, size, ...]. Copies of the last example pad it, as zeros need not be a valid one."""
    shape = tf.shape(values)
    padding = tf.tile(values[-1:], [-shape[0] % size, *[1] * (values.shape.rank - 1)])
    chunks = tf.reshape(tf.concat([values, padding], 0), tf.concat([[-(-shape[0] // size), size], shape[1:]], 0))
    return tf.ensure_shape(chunks, tf.TensorShape([None, size]) + values.shape[1:])


def _join_chunks(chunks: Tensor, count: Tensor) -> Tensor:
    shape = tf.shape(chunks)
    values = tf.reshape(chunks, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))[:count]
    return tf.ensure_shape(values, tf.TensorShape([None]) + chunks.shape[2:])
