"""Gives signatures to a TensorFlow 2 SavedModel that has none, and so no inputs or outputs to graft.

Such a model still holds each function that was traced, with its arguments and the variables that it reads. A call of
each is added to the graph. Nothing of the model is run, as it would be by `tf.saved_model.load`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from expframe.core import tf, v1
from expframe.graft.graph import Graph, Proto, TensorType, add_table, add_variable, as_shape, type_attribute
from expframe.sources.checkpoint_reader import CheckpointReader

_TRAINING_ARGUMENT = re.compile(r"(is_)?train(ing)?")
_PYTHON_VALUES = ("bool_value", "int64_value", "float64_value", "string_value")


@dataclass(frozen=True)
class _Trace:
    """A function as it was traced for one set of arguments: some tensors, and Python values that are built in."""

    name: str
    tensors: list[tuple[str, Proto]]
    settings: dict[str, object]

    @property
    def is_training(self) -> bool:
        return any(value for name, value in self.settings.items() if _TRAINING_ARGUMENT.fullmatch(name))

    def arguments(self) -> str:
        """What tells it from other traces, apart from the size of the batch and a training switch."""
        shapes = ((key, spec, as_shape(spec.shape)) for key, spec in self.tensors)
        shown = [
            f"{key}: {TensorType(tf.as_dtype(spec.dtype).name, shape and [None, *shape[1:]])}"
            for key, spec, shape in shapes
        ]
        shown += [f"{key}={value!r}" for key, value in self.settings.items() if not _TRAINING_ARGUMENT.fullmatch(key)]
        return ", ".join(shown)

    def unknown_sizes(self) -> int:
        return sum(size.size < 0 for _, spec in self.tensors for size in spec.shape.dim)


def add_signatures(meta: Proto, checkpoint: CheckpointReader) -> None:
    """One for each of the model's functions, under its name, or `name@1` and so on for traces that differ."""
    calls, objects = _Calls(meta, checkpoint), meta.object_graph_def
    for child in objects.nodes[0].children:
        traces = calls.distinct_traces(objects.nodes[child.node_id])
        for number, trace in enumerate(traces, 1):
            name = f"{child.local_name}@{number}" if len(traces) > 1 else child.local_name
            calls.add(trace, _node_name(name), meta.signature_def[name])
    # The graph's own nodes only save and restore.
    meta.graph_def.ClearField("node")
    meta.graph_def.node.extend(calls.graph.nodes.values())


class _Calls:
    """A new graph that calls a SavedModel's functions."""

    def __init__(self, meta: Proto, checkpoint: CheckpointReader) -> None:
        self.graph = Graph(v1.GraphDef())
        self._saved, self._objects = Graph(meta.graph_def), meta.object_graph_def
        self._variables = _variable_names(self._objects, checkpoint)
        self._captured: dict[int, str] = {}

    def distinct_traces(self, saved: Proto) -> list[_Trace]:
        """Of those with the same arguments, the one for prediction, and for batches of any size if there is one."""
        bare = saved.bare_concrete_function
        names = [*saved.function.concrete_functions, *filter(None, [bare.concrete_function_name])]
        spec = saved.function.function_spec if saved.HasField("function") else bare.function_spec
        traces = [trace for name in names if (trace := self._read_trace(name, spec))]
        traces = [trace for trace in traces if not trace.is_training] or traces
        best = {trace.arguments(): trace for trace in sorted(traces, key=_Trace.unknown_sizes)}
        return [best[arguments] for arguments in sorted(best)]

    def add(self, trace: _Trace, name: str, signature: Proto) -> None:
        saved, declared = self._objects.concrete_functions[trace.name], self._saved.functions[trace.name].signature
        signature.method_name, inputs = trace.arguments(), []
        for key, spec in trace.tensors:
            attributes = {"dtype": type_attribute(spec.dtype), "shape": v1.AttrValue(shape=spec.shape)}
            inputs.append(f"{self.graph.add(_node_name(f'{name}_{key}'), 'Placeholder', **attributes).name}:0")
            signature.inputs[key].name = inputs[-1]
        inputs += map(self._capture, saved.bound_inputs)
        # It needs no types, because every call is replaced by its function's body before the graph is imported.
        call = self.graph.add(name, "StatefulPartitionedCall", inputs, f=v1.AttrValue(func={"name": trace.name}))
        keys = [key for key, value in _leaves(saved.output_signature, "") if value.HasField("tensor_spec_value")]
        for index, _ in enumerate(declared.output_arg):
            key = keys[index] if len(keys) == len(declared.output_arg) else str(index)
            signature.outputs[key if key[:1].isalpha() else f"output_{key or 0}"].name = f"{call.name}:{index}"

    def _read_trace(self, name: str, spec: Proto) -> _Trace | None:
        """None if it takes no tensor, or one that is ragged or sparse."""
        saved = self._objects.concrete_functions[name]
        positional, named = saved.canonicalized_input_signature.tuple_value.values
        listed = (pair.value for pair in spec.fullargspec.named_tuple_value.values if pair.key == "args")
        parameters = [value.string_value for values in listed for value in values.list_value.values][spec.is_method :]
        leaves = list[tuple[str, Proto]]()
        for index, value in enumerate(positional.tuple_value.values):
            leaves += _leaves(value, parameters[index] if index < len(parameters) else f"args_{index}")
        leaves += _leaves(named, "")
        tensors = [(key, value.tensor_spec_value) for key, value in leaves if value.HasField("tensor_spec_value")]
        declared = self._saved.functions[name].signature.input_arg
        if not tensors or len(tensors) + len(saved.bound_inputs) != len(declared):
            return None
        counts = Counter(key for key, _ in tensors)
        tensors = [(key if counts[key] == 1 else f"{key}_{index}", spec) for index, (key, spec) in enumerate(tensors)]
        kinds = ((key, value, value.WhichOneof("kind")) for key, value in leaves)
        settings = {key: getattr(value, kind) for key, value, kind in kinds if kind in _PYTHON_VALUES}
        return _Trace(name, tensors, settings)

    def _capture(self, index: int) -> str:
        """The tensor for one of the model's objects that a function reads."""
        if index not in self._captured:
            saved = self._objects.nodes[index]
            if index in self._variables:
                name, key = self._variables[index]
                node = add_variable(self.graph, name, saved.variable.dtype, saved.variable.shape, key)
            elif saved.HasField("constant"):
                node = self.graph.add(saved.constant.operation, "Const", **self._saved[saved.constant.operation].attr)
            else:
                node = add_table(self.graph)
            self._captured[index] = f"{node.name}:0"
        return self._captured[index]


def _variable_names(objects: Proto, checkpoint: CheckpointReader) -> dict[int, tuple[str, str]]:
    """The name and the checkpoint's key of each variable. One without a name of its own gets its attribute's path."""
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

    stored = TrackableObjectGraph.FromString(checkpoint.read("_CHECKPOINTABLE_OBJECT_GRAPH").tobytes())
    counts = Counter(node.variable.name for node in objects.nodes)
    found = {}
    # The checkpoint numbers the objects as the graph does, and leaves out the functions at the end.
    for index, (node, entry) in enumerate(zip(objects.nodes, stored.nodes, strict=False)):
        if node.HasField("variable") and entry.attributes:
            name, key = node.variable.name, entry.attributes[0].checkpoint_key
            is_named = counts[name] == 1 and name not in ("", "Variable")
            found[index] = _node_name(name if is_named else key.partition("/.ATTRIBUTES")[0]), key
    return found


def _leaves(value: Proto, name: str) -> Iterator[tuple[str, Proto]]:
    """The parts of a StructuredValue in the order of `tf.nest.flatten`, named by their keys or their positions."""
    if value.HasField("dict_value"):
        children = sorted(value.dict_value.fields.items())
    elif value.HasField("named_tuple_value"):
        children = [(pair.key, pair.value) for pair in value.named_tuple_value.values]
    elif value.HasField("list_value") or value.HasField("tuple_value"):
        items = [*value.list_value.values, *value.tuple_value.values]
        children = [(f"{name}_{index}" if name else str(index), item) for index, item in enumerate(items)]
    else:
        yield name, value
        return
    for key, child in children:
        yield from _leaves(child, key)


def _node_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9./-]+", "_", name).strip("_/-") or "unnamed"
