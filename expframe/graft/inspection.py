"""The description that `mode=inspect` gives of a foreign model, which ends in a config that grafts it."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence

from expframe.core import listing
from expframe.graft.endpoints import EndpointGuesser, fed_tensors, inputs_that_bypass, needed_nodes
from expframe.graft.example_config import example_config, port_name
from expframe.graft.graph import Graph, Shape, TensorType, is_unsafe, node_name
from expframe.graft.model_files import ForeignModel, MissingGraphError, load_model
from expframe.graft.rewrites import may_default_to_training, remove_dropout, remove_writes
from expframe.graft.subgraph import CutRequest
from expframe.graft.weights import WeightIndex
from expframe.sources.checkpoint_reader import CheckpointReader

Row = Sequence[object]


def describe(location: str) -> str:
    try:
        model = load_model(location)
    except MissingGraphError:
        return "\n".join(_describe_weights_only(CheckpointReader(location), location))
    return "\n".join(_Description(model, location).lines())


def _describe_weights_only(checkpoint: CheckpointReader, location: str) -> Iterator[str]:
    yield f"{location}: a checkpoint without a graph, so it can fill components but cannot be grafted"
    rows = [(name, TensorType(checkpoint.dtypes[name], list(shape))) for name, shape in checkpoint.shapes.items()]
    yield from _section("Variables", rows)
    yield "\nTo start a component from it, with `scope` and `rename` where the names differ:"
    yield f"  init: {{checkpoint: {json.dumps(location)}}}"


class _Description:
    """Sorts a model's tensors into inputs, outputs and training switches, as a graft would see them."""

    def __init__(self, model: ForeignModel, location: str) -> None:
        self._unedited, self._location = model, location
        self._model = model = model.copy()
        self._graph = graph = model.graph
        self._weights, guesser = WeightIndex(model), EndpointGuesser(graph)
        self._signature = None if model.default_signature else next(iter(model.signature_names), None)
        inputs, outputs = (model.signature(self._signature, side) for side in ("inputs", "outputs"))
        self._names = model.names(self._signature)
        self._keys = {graph.resolve(tensor): key for key, tensor in (inputs | outputs).items()}
        # A Keras model lists its layers, so there is nothing to guess.
        results = list(
            dict.fromkeys([*map(graph.resolve, outputs.values()), *([] if model.layers else guesser.outputs())])
        )
        remove_writes(graph)
        in_training = needed_nodes(graph, results)
        self._dropouts = [name for name in remove_dropout(graph) if name in in_training]
        self._needed = needed_nodes(graph, results)
        fed = list(dict.fromkeys([*fed_tensors(graph, in_training), *guesser.inputs()]))
        for node in graph.select(in_training):
            if node.op == "PlaceholderWithDefault" or may_default_to_training(graph, node):
                fed.append(f"{node.name}:0")
        self._types = graph.infer_types([*fed, *results, *model.layers.values()])
        self._rates = [tensor for tensor in fed if node_name(tensor) in in_training - self._needed]
        self._switches = [tensor for tensor in fed if self._types[tensor].is_flag]
        self._inputs = [tensor for tensor in fed if tensor not in (*self._rates, *self._switches)]
        self._outputs = [tensor for tensor in results if self._types[tensor].shape != []]

    def lines(self) -> Iterator[str]:
        model, graph = self._model, self._graph
        version = model.meta.meta_info_def.tensorflow_version
        yield f"{self._location}: a {model.kind}" + (f" of TensorFlow {version}" if version else "")
        yield f"  graph       {model.graph_file}"
        if model.signature_names and not model.layers:
            yield f"  signatures  {listing(model.describe_signatures())}"
        ops = {node.op for node in graph.select(self._needed)}
        if refused := sorted(op for op in ops if is_unsafe(op) or graph.is_unknown(op)):
            yield f"  needs ops that a graft refuses: {listing(refused)}"
        yield from _section("Inputs", map(self._tensor_row, self._inputs))
        yield from _section("Outputs" if model.layers else "Likely outputs", map(self._tensor_row, self._outputs))
        if model.layers:
            yield from _section("Layers, each of which can be an output or an input", self._layer_rows())
            yield "  For a new task, name one before the last in output_tensors, such as a pooling layer."
        switches = [(tensor, "set it in `constants`") for tensor in self._switches]
        switches += [(tensor, "a dropout rate, which a graft does not need") for tensor in self._rates]
        switches += [(name, "dropout, off in a graft") for name in self._dropouts]
        yield from _section("Training switches", switches)
        yield from self._variables()
        yield from self._example_config()

    def _tensor_row(self, tensor: str) -> Row:
        is_keras = bool(self._model.layers)
        notes = [f"`{self._keys[tensor]}` in the signature"] if tensor in self._keys and not is_keras else []
        if tensor not in self._outputs and tensor not in _read_by(self._graph, self._needed):
            notes.append("not needed for the outputs below")
        return self._names.get(tensor, tensor) if is_keras else tensor, self._types[tensor], "; ".join(notes)

    def _layer_rows(self) -> Iterator[Row]:
        """With the inputs that each needs, if there are several. That tells the calls of a shared layer apart."""
        inputs = self._inputs if len(self._inputs) > 1 else []
        reached = {self._names.get(tensor, tensor): self._graph.descendants([node_name(tensor)]) for tensor in inputs}
        for name, tensor in self._model.layers.items():
            needed = [key for key, nodes in reached.items() if node_name(tensor) in nodes]
            yield name, self._types[tensor], f"from {listing(needed)}" if needed else ""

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

    def _example_config(self) -> Iterator[str]:
        floats = [tensor for tensor in self._outputs if "float" in str(self._types[tensor].dtype)]
        floats.sort(key=lambda tensor: not _is_batch_first(self._types[tensor].shape))
        return example_config(self._unedited, self._location, map(self._request_for, floats))

    def _request_for(self, output: str) -> CutRequest:
        """With only the inputs and switches that this output needs, as a graft refuses any other."""
        graph, layers = self._graph, self._model.layers.values()
        inputs = [
            tensor
            if self._types[tensor].is_numeric
            else [*inputs_that_bypass(graph, node_name(tensor), [output], layers), tensor][0]
            for tensor in self._inputs
            if tensor in _read_by(graph, needed_nodes(graph, [output])) and graph[tensor].op != "PlaceholderWithDefault"
        ]
        read = _read_by(graph, needed_nodes(graph, [output], inputs))
        ports: dict[str, str] = {}
        for tensor in dict.fromkeys(tensor for tensor in inputs if tensor in read):
            port = port_name(self._names.get(tensor) or self._keys.get(tensor) or node_name(tensor))
            ports[f"{port}_{len(ports)}" if port in ports else port] = self._names.get(tensor, tensor)
        switches = {tensor: False for tensor in self._switches if tensor in read}
        return CutRequest(ports, {"features": self._names.get(output, output)}, switches, self._signature, [])


def _read_by(graph: Graph, names: set[str]) -> set[str]:
    """The tensors that these nodes read. They may need one output of an iterator, and not its labels."""
    inputs = (name for node in graph.select(names) for name in node.input)
    return {f"{name[1:]}:0" if name.startswith("^") else name for name in inputs}


def _is_batch_first(shape: Shape) -> bool:
    return not shape or shape[0] is None or None not in shape


def _section(title: str, rows: Iterable[Row]) -> Iterator[str]:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield f"\n{title}:" + ("" if cells else " none")
    for row in cells:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
