"""Cuts from a foreign model the part that leads from some tensors to others."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from expframe.core.console import warn
from expframe.core.errors import listing, suggest
from expframe.core.tensorflow import tf, v1
from expframe.graft import checks, constants, ops, prediction
from expframe.graft.contexts import Contexts
from expframe.graft.ends import Ends, entries_after, fed_tensors, needs
from expframe.graft.graph import Node, Proto, become, control_inputs, data_inputs, node_name, type_attribute
from expframe.graft.loading import ForeignModel
from expframe.graft.part import End, Part, Request
from expframe.graft.tensors import TensorType, dtype_of, find, types_of
from expframe.graft.weights import Weight, Weights

Values = dict[str, Callable[[], np.ndarray]]


def cut(model: ForeignModel, request: Request, ports: Mapping[str, str]) -> tuple[Part, Values]:
    """The part, and a way to read each of its weights. `ports` has the dtype of each. The model is used up."""
    return _Cutter(model, request, ports).cut()


class _Cutter:
    def __init__(self, model: ForeignModel, request: Request, ports: Mapping[str, str]) -> None:
        self._request, self._ports = request, ports
        self._graph = model.graph
        self._weights = Weights(model)
        self._contexts = Contexts(model.meta)
        self._signature = model.signature(request.signature)
        self._in_loops = self._graph.in_loops()
        self._outputs = self._find_outputs()
        self._inputs = self._find_inputs()
        self._constants = {name: self._find(f"constants.{name}", name, "inputs") for name in request.constants}
        given = [*self._inputs.values(), *self._constants.values()]
        if twice := [tensor for tensor in given if given.count(tensor) > 1]:
            raise ValueError(f"input_tensors and constants give {twice[0]} more than one value. Remove one.")
        self._types = types_of(self._graph, [*given, *self._outputs.values()])

    def cut(self) -> tuple[Part, Values]:
        graph, request = self._graph, self._request
        outputs = {name: self._leave(name, tensor) for name, tensor in self._outputs.items()}
        inputs = {port: self._enter(port, tensor) for port, tensor in self._inputs.items()}
        results = [it.tensor for it in outputs.values()]
        prediction.drop_writes(graph)
        in_training = graph.ancestors(results)
        prediction.drop_dropout(graph)
        fills = list(self._fix_constants(in_training, graph.ancestors(results)))

        needed = self._contexts.closure(graph, graph.ancestors(results))
        checks.check_ops(graph, needed, results, request.allow_ops)
        checks.check_fed(graph, needed, [node_name(it.tensor) for it in (*inputs.values(), *fills)], results)
        live = prediction.live_nodes(graph, needed)
        for node in graph.among(live):
            checks.check_repeatable(graph, node, request.allow_ops)
        for port, end in inputs.items():
            if node_name(end.tensor) not in needed:
                raise ValueError(f"input_tensors.{port}: the outputs do not depend on {end.theirs}. Remove the port.")

        # A weight that only a shut branch or a control edge needs has no gradient to learn from.
        learning = graph.ancestors(results, lambda node: data_inputs(node) if node.name in live else ()) & live
        weights, values = dict[str, Weight](), Values()
        for node in graph.among(needed):
            if node.name in self._weights and node.name not in map(node_name, self._constants.values()):
                weight, (shape, values[node.name]) = self._weights.declared(node), self._weights.source(node)
                trainable = weight.trainable and node.name in learning
                weights[self._lift(node, weight)] = replace(weight, shape=shape, trainable=trainable)
        needed |= set(map(node_name, weights))
        on_record = self._contexts.loop_exits()
        exits = [it for it in graph.among(needed) if it.op == "Exit" and it.name not in on_record]
        needed |= {self._follow(node) for node in exits}
        return Part(self._meta(needed), request, inputs, outputs, fills, weights, [it.name for it in exits]), values

    def _find_outputs(self) -> dict[str, str]:
        named = self._request.output_tensors or {key: key for key in self._signature.outputs}
        if not named:
            raise ValueError(f"output_tensors is needed. Likely outputs are: {listing(Ends(self._graph).outputs())}.")
        return {name: self._find(f"output_tensors.{name}", it, "outputs") for name, it in named.items()}

    def _find_inputs(self) -> dict[str, str]:
        named, keys = self._request.input_tensors, list(self._signature.inputs)
        for port in named.keys() - self._ports.keys():
            raise ValueError(f"input_tensors.{port} is not a port in `inputs`. {suggest(port, self._ports)}")
        if not self._ports:
            fed = fed_tensors(self._graph, needs(self._graph, self._outputs.values()))
            raise ValueError(f"it has no `inputs`. Wire a port for each of: {listing(fed)}.")
        only = keys[0] if len(keys) == len(self._ports) == 1 else None
        return {
            port: self._find(f"input_tensors.{port}", named.get(port, only or port), "inputs") for port in self._ports
        }

    def _find(self, key: str, name: str, side: str) -> str:
        def likely() -> Iterator[str]:
            yield from getattr(Ends(self._graph), side)()

        with _about(key):
            tensor = find(self._graph, name, getattr(self._signature, side), likely())
            if node_name(tensor) in self._in_loops and not key.startswith("constants"):
                raise ValueError(f"{name} has a value only inside a loop. Likely {side} are: {listing(likely())}.")
        return tensor

    def _leave(self, name: str, tensor: str) -> End:
        kind = self._types[tensor]
        if not kind.is_numeric:
            likely = listing(Ends(self._graph).outputs())
            raise ValueError(
                f"output_tensors.{name}: {tensor} is {kind}, and no numbers. Likely outputs are: {likely}."
            )
        dtype = kind.dtype or "float32"
        node = self._graph.add("graft_output", "Identity", [tensor], T=type_attribute(dtype))
        return End(tensor, f"{node.name}:0", dtype, kind.shape)

    def _enter(self, port: str, tensor: str) -> End:
        kind = self._types[tensor]
        if not kind.is_numeric:
            later = listing(entries_after(self._graph, node_name(tensor), self._outputs.values()))
            raise ValueError(f"input_tensors.{port}: {tensor} is {kind}, and a wire has numbers. Feed one of: {later}.")
        return self._placeholder(tensor, replace(kind, dtype=kind.dtype or self._ports[port]))

    def _placeholder(self, tensor: str, kind: TensorType, value: Any = None) -> End:
        node = self._graph.add("graft_input", "Placeholder", dtype=type_attribute(kind.dtype), shape=_any_shape())
        constants.replace(self._graph, tensor, node)
        return End(tensor, f"{node.name}:0", str(kind.dtype), kind.shape, value)

    def _fix_constants(self, in_training: set[str], in_prediction: set[str]) -> Iterator[End]:
        for name, tensor in self._constants.items():
            kind, node = self._types[tensor], node_name(tensor)
            with _about(f"constants.{name}"):
                value = constants.checked(self._request.constants[name], kind)
                if node in in_training - in_prediction and not np.isin(value, (0, 1)).all():
                    raise ValueError("a graft's dropout is always off. Remove this, and put a Dropout after the graft.")
            if node not in in_training:
                warn(f"the constant {name} has no effect, as the graft's outputs do not depend on it.")
            elif node not in self._in_loops and constants.is_per_example(self._graph, tensor, value, kind):
                yield self._placeholder(tensor, kind, value.item())
            else:
                constants.fix(self._graph, tensor, value, kind, node in self._in_loops)

    def _lift(self, node: Node, weight: Weight) -> str:
        """Makes a weight an input of the graph, and returns its placeholder."""
        dtype = type_attribute(dtype_of(self._graph, f"{node.name}:0"))
        fed = self._graph.add(f"{weight.name}/graft_value", "Placeholder", dtype=dtype, shape=_any_shape())
        become(node, "Identity", [f"{fed.name}:0", *control_inputs(node)], T=dtype)
        return f"{fed.name}:0"

    def _follow(self, end: Node) -> str:
        """Puts an op after an exit, whose loop's record the gradient of its reader would otherwise ask for."""
        after = self._graph.add(f"{end.name}/value", "Identity", T=end.attr["T"])
        self._graph.redirect({f"{end.name}:0": f"{after.name}:0"})
        after.input.append(f"{end.name}:0")
        return after.name

    def _meta(self, needed: set[str]) -> Proto:
        meta = v1.MetaGraphDef(graph_def=self._graph.extract(needed))
        self._contexts.write(meta, needed)
        # An import lowers the version of the whole graph to its own, which only an op that was since retired needs.
        if not any((known := ops.definition(it.op)) and known.deprecation.version for it in meta.graph_def.node):
            meta.graph_def.versions.producer = tf.version.GRAPH_DEF_VERSION
        return meta


def _any_shape() -> Proto:
    return v1.AttrValue(shape=tf.TensorShape(None).as_proto())


@contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from error
