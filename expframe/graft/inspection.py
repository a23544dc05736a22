"""Describes a foreign model to someone who wants to build on it."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from expframe.core.errors import UserError, listing
from expframe.graft import ops
from expframe.graft.checks import is_on
from expframe.graft.ends import Ends, entries_after, fed_tensors, needs
from expframe.graft.graph import Graph, node_name
from expframe.graft.loading import ForeignModel, NoGraph, load
from expframe.graft.prediction import drop_dropout, drop_writes
from expframe.graft.tensors import Shape, TensorType, types_of
from expframe.graft.weights import Weights
from expframe.sources.checkpoint_reader import CheckpointReader

Row = Sequence[object]


def describe(location: str) -> str:
    try:
        lines = _Description(load(location), location).lines()
    except NoGraph:
        lines = _weights_alone(CheckpointReader(location), location)
    return "\n".join(lines)


def _weights_alone(checkpoint: CheckpointReader, location: str) -> Iterator[str]:
    yield f"{location}: a checkpoint without a graph, so it can fill components but cannot be grafted"
    rows = [(name, TensorType(checkpoint.dtypes[name], list(shape))) for name, shape in checkpoint.shapes.items()]
    yield from _section("Variables", rows)
    yield "\nTo start a component from it, with `scope` and `rename` where the names differ:"
    yield f"  init: {{checkpoint: {json.dumps(location)}}}"


class _Description:
    def __init__(self, model: ForeignModel, location: str) -> None:
        self._model, self._location = model, location
        self._graph = graph = model.graph
        self._weights = Weights(model)
        self._signature = model.signature(None)
        ends = Ends(graph)
        self._keys = {graph.current(it): key for key, it in (self._signature.inputs | self._signature.outputs).items()}
        self._outputs = list(dict.fromkeys([*map(graph.current, self._signature.outputs.values()), *ends.outputs()]))
        drop_writes(graph)
        in_training = needs(graph, self._outputs)
        self._dropouts = [name for name in drop_dropout(graph) if name in in_training]
        self._needed = needs(graph, self._outputs)
        fed = list(dict.fromkeys([*fed_tensors(graph, in_training), *ends.inputs()]))
        defaults = [it for it in graph.among(in_training) if it.op == "PlaceholderWithDefault" or is_on(graph, it)]
        fed += [f"{it.name}:0" for it in defaults]
        self._types = types_of(graph, [*fed, *self._outputs])
        self._rates = [it for it in fed if node_name(it) in in_training - self._needed]
        self._switches = [it for it in fed if self._types[it].dtype == "bool" and not self._types[it].shape]
        self._inputs = [it for it in fed if it not in (*self._rates, *self._switches)]
        self._outputs = [it for it in self._outputs if self._types[it].shape != []]

    def lines(self) -> Iterator[str]:
        model, graph = self._model, self._graph
        version = model.meta.meta_info_def.tensorflow_version
        yield f"{self._location}: a {model.kind}" + (f" of TensorFlow {version}" if version else "")
        yield f"  graph       {model.file}"
        if model.signatures:
            yield f"  signatures  {listing(model.signatures)}"
        if odd := sorted({it.op for it in graph.among(self._needed) if _is_odd(graph, it.op)}):
            yield f"  needs ops that a graft refuses: {listing(odd)}"
        yield from _section("Inputs", map(self._row, self._inputs))
        yield from _section("Likely outputs", map(self._row, self._outputs))
        switches = [(it, "set it in `constants`") for it in self._switches]
        switches += [(it, "a dropout rate, which a graft does not need") for it in self._rates]
        yield from _section("Training switches", switches + [(it, "dropout, off in a graft") for it in self._dropouts])
        yield from self._variables()
        yield from self._block()

    def _row(self, tensor: str) -> Row:
        notes = [f"`{self._keys[tensor]}` in the signature"] if tensor in self._keys else []
        if node_name(tensor) not in self._needed:
            notes.append("not needed for the outputs below")
        return tensor, self._types[tensor], "; ".join(notes)

    def _variables(self) -> Iterator[str]:
        nodes = [it for it in self._graph.nodes.values() if it.name in self._weights]
        weights = [self._weights.declared(it) for it in nodes if it.name in self._needed or not self._outputs]
        rows = [
            (it.name, TensorType(it.dtype, list(it.shape)), "" if it.trainable else "never trained") for it in weights
        ]
        yield from _section(f"Variables ({sum(math.prod(it.shape) for it in weights):,} values)", rows)
        if others := len(nodes) - len(weights):
            yield f"  and {others:,} that these outputs do not need, such as an optimizer's"
        try:
            for weight in weights:
                self._weights.source(self._graph[weight.name])
        except (UserError, ValueError) as error:
            yield f"  It cannot be grafted as it is: {error}"

    def _block(self) -> Iterator[str]:
        graph = self._graph
        if not (real := [it for it in self._outputs if "float" in str(self._types[it].dtype)]):
            return
        output = min(real, key=lambda it: not _has_clear_batch(self._types[it].shape))
        needed = needs(graph, [output])
        fed = [it for it in self._inputs if node_name(it) in needed and graph[it].op != "PlaceholderWithDefault"]
        fed = [
            it if self._types[it].is_numeric else [*entries_after(graph, node_name(it), [output]), it][0] for it in fed
        ]
        ports: dict[str, str] = {}
        for tensor in dict.fromkeys(fed):
            port = _identifier(self._keys.get(tensor) or node_name(tensor).rpartition("/")[2])
            ports[f"{port}_{len(ports)}" if port in ports else port] = tensor
        yield "\nTo build on it, put this under `model` and wire a head to `base`:\n  base:"
        yield "    _target_: expframe.components.Graft"
        yield f"    path: {json.dumps(self._location)}"
        yield f"    inputs: {{{', '.join(f'{port}: data.{port}' for port in ports)}}}"
        yield f"    input_tensors: {{{', '.join(f'{port}: {json.dumps(it)}' for port, it in ports.items())}}}"
        yield f"    output_tensors: {{features: {json.dumps(output)}}}"
        if switches := {it: False for it in self._switches if node_name(it) in needed}:
            yield f"    constants: {json.dumps(switches)}"
        yield "    freeze: true"


def _has_clear_batch(shape: Shape) -> bool:
    return not shape or shape[0] is None or None not in shape


def _is_odd(graph: Graph, op: str) -> bool:
    return ops.is_unsafe(op) or not (ops.definition(op) or op in graph.functions)


def _identifier(name: str) -> str:
    word = re.sub(r"\W", "_", name).lower()
    return word if word[0].isalpha() and word not in ("path", "scope", "self") else f"x_{word}"


def _section(title: str, rows: Iterable[Row]) -> Iterator[str]:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield f"\n{title}:" + ("" if cells else " none")
    for row in cells:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
