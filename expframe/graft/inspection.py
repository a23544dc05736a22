"""The description that `mode=inspect` gives of a foreign model, which ends in a config that grafts it."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from expframe.core import UserError, listing
from expframe.graft.endpoints import EndpointGuesser, fed_tensors, inputs_that_bypass, needed_nodes
from expframe.graft.graph import Shape, TensorType, is_unsafe, node_name
from expframe.graft.model_files import ForeignModel, MissingGraphError, load_model
from expframe.graft.rewrites import may_default_to_training, remove_dropout, remove_writes
from expframe.graft.unsigned import explain_missing_signature, lacks_signature
from expframe.graft.weights import WeightIndex
from expframe.sources.checkpoint_reader import CheckpointReader

Row = Sequence[object]


def describe(location: str) -> str:
    try:
        model = load_model(location)
    except MissingGraphError:
        return "\n".join(_describe_weights_only(CheckpointReader(location), location))
    if lacks_signature(model):
        return "\n".join([explain_missing_signature(model), *_stored_variables(model.checkpoint)])
    return "\n".join(_Description(model, location).lines())


def _describe_weights_only(checkpoint: CheckpointReader, location: str) -> Iterator[str]:
    yield f"{location}: a checkpoint without a graph, so it can fill components but cannot be grafted"
    yield from _stored_variables(checkpoint)
    yield "\nTo start a component from it, with `scope` and `rename` where the names differ:"
    yield f"  init: {{checkpoint: {json.dumps(location)}}}"


def _stored_variables(checkpoint: CheckpointReader) -> Iterator[str]:
    rows = [(name, TensorType(checkpoint.dtypes[name], list(shape))) for name, shape in checkpoint.shapes.items()]
    return _section("Variables", rows)


class _Description:
    """Sorts a model's tensors into inputs, outputs and training switches, as a graft would see them."""

    def __init__(self, model: ForeignModel, location: str) -> None:
        self._model, self._location = model, location
        self._graph = graph = model.graph
        self._weights, guesser = WeightIndex(model), EndpointGuesser(graph)
        inputs, outputs = model.signature(None, "inputs"), model.signature(None, "outputs")
        self._keys = {graph.resolve(tensor): key for key, tensor in (inputs | outputs).items()}
        results = list(dict.fromkeys([*map(graph.resolve, outputs.values()), *guesser.outputs()]))
        remove_writes(graph)
        in_training = needed_nodes(graph, results)
        self._dropouts = [name for name in remove_dropout(graph) if name in in_training]
        self._needed = needed_nodes(graph, results)
        fed = list(dict.fromkeys([*fed_tensors(graph, in_training), *guesser.inputs()]))
        for node in graph.select(in_training):
            if node.op == "PlaceholderWithDefault" or may_default_to_training(graph, node):
                fed.append(f"{node.name}:0")
        self._types = graph.infer_types([*fed, *results])
        self._rates = [tensor for tensor in fed if node_name(tensor) in in_training - self._needed]
        self._switches = [tensor for tensor in fed if self._types[tensor].is_flag]
        self._inputs = [tensor for tensor in fed if tensor not in (*self._rates, *self._switches)]
        self._outputs = [tensor for tensor in results if self._types[tensor].shape != []]

    def lines(self) -> Iterator[str]:
        model, graph = self._model, self._graph
        version = model.meta.meta_info_def.tensorflow_version
        yield f"{self._location}: a {model.kind}" + (f" of TensorFlow {version}" if version else "")
        yield f"  graph       {model.graph_file}"
        if model.signature_names:
            yield f"  signatures  {listing(model.signature_names)}"
        ops = {node.op for node in graph.select(self._needed)}
        if refused := sorted(op for op in ops if is_unsafe(op) or graph.is_unknown(op)):
            yield f"  needs ops that a graft refuses: {listing(refused)}"
        yield from _section("Inputs", map(self._tensor_row, self._inputs))
        yield from _section("Likely outputs", map(self._tensor_row, self._outputs))
        switches = [(tensor, "set it in `constants`") for tensor in self._switches]
        switches += [(tensor, "a dropout rate, which a graft does not need") for tensor in self._rates]
        switches += [(name, "dropout, off in a graft") for name in self._dropouts]
        yield from _section("Training switches", switches)
        yield from self._variables()
        yield from self._example_config()

    def _tensor_row(self, tensor: str) -> Row:
        notes = [f"`{self._keys[tensor]}` in the signature"] if tensor in self._keys else []
        if node_name(tensor) not in self._needed:
            notes.append("not needed for the outputs below")
        return tensor, self._types[tensor], "; ".join(notes)

    def _variables(self) -> Iterator[str]:
        nodes = [node for node in self._graph.nodes.values() if node.name in self._weights]
        weights = [self._weights.declared(node) for node in nodes if node.name in self._needed or not self._outputs]
        rows = [
            (weight.name, TensorType(weight.dtype, list(weight.shape)), "" if weight.trainable else "never trained")
            for weight in weights
        ]
        yield from _section(f"Variables ({sum(math.prod(weight.shape) for weight in weights):,} values)", rows)
        if others := len(nodes) - len(weights):
            yield f"  and {others:,} that these outputs do not need, such as an optimizer's"
        try:
            for weight in weights:
                self._weights.locate(self._graph[weight.name])
        except (UserError, ValueError) as error:
            yield f"  It cannot be grafted as it is: {error}"

    def _example_config(self) -> Iterator[str]:
        graph, types = self._graph, self._types
        if not (floats := [tensor for tensor in self._outputs if "float" in str(types[tensor].dtype)]):
            return
        output = min(floats, key=lambda tensor: not _is_batch_first(types[tensor].shape))
        needed = needed_nodes(graph, [output])
        fed = [
            tensor if types[tensor].is_numeric else [*inputs_that_bypass(graph, node_name(tensor), [output]), tensor][0]
            for tensor in self._inputs
            if node_name(tensor) in needed and graph[tensor].op != "PlaceholderWithDefault"
        ]
        ports: dict[str, str] = {}
        for tensor in dict.fromkeys(fed):
            port = _port_name(self._keys.get(tensor) or node_name(tensor).rpartition("/")[2])
            ports[f"{port}_{len(ports)}" if port in ports else port] = tensor
        yield "\nTo build on it, put this under `model` and wire a head to `base`:\n  base:"
        yield "    _target_: expframe.components.Graft"
        yield f"    path: {json.dumps(self._location)}"
        yield f"    inputs: {{{', '.join(f'{port}: data.{port}' for port in ports)}}}"
        yield f"    input_tensors: {{{', '.join(f'{port}: {json.dumps(ports[port])}' for port in ports)}}}"
        yield f"    output_tensors: {{features: {json.dumps(output)}}}"
        if switches := {tensor: False for tensor in self._switches if node_name(tensor) in needed}:
            yield f"    constants: {json.dumps(switches)}"
        yield "    freeze: true"


def _is_batch_first(shape: Shape) -> bool:
    return not shape or shape[0] is None or None not in shape


def _port_name(name: str) -> str:
    word = re.sub(r"\W", "_", name).lower()
    return word if word[0].isalpha() and word not in ("path", "scope", "self") else f"x_{word}"


def _section(title: str, rows: Iterable[Row]) -> Iterator[str]:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield f"\n{title}:" + ("" if cells else " none")
    for row in cells:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
