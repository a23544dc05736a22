"""Cuts from a foreign model the subgraph between some tensors, and checks that it can run safely and repeatably."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from expframe.core import listing, naming_key, suggest, tf, v1, warn
from expframe.graft import graph as graphs
from expframe.graft import rewrites
from expframe.graft.endpoints import EndpointGuesser, fed_tensors, find_tensor, inputs_that_bypass, needed_nodes
from expframe.graft.gradients import ControlFlowContexts
from expframe.graft.graph import Node, Proto, TensorType, data_inputs, node_name, type_attribute
from expframe.graft.model_files import ForeignModel
from expframe.graft.subgraph import CutRequest, Endpoint, Subgraph
from expframe.graft.weights import Weight, WeightIndex

WeightReaders = dict[str, Callable[[], np.ndarray]]


class Cutter:
    """Resolves the names in a request, and then cuts. It edits the model's graph in place, so a model is cut once."""

    def __init__(self, model: ForeignModel, request: CutRequest, port_dtypes: Mapping[str, str]) -> None:
        self._request, self._port_dtypes, self._graph = request, port_dtypes, model.graph
        self._weights = WeightIndex(model)
        self._contexts = ControlFlowContexts(model.meta)
        self._signature = {side: model.signature(request.signature, side) for side in ("inputs", "outputs")}
        self._model, self._names = model, model.names(request.signature)
        self._in_loops = self._graph.in_loops()
        self._outputs = self._find_outputs()
        self._inputs = self._find_inputs()
        self._constants = {name: self._find(f"constants.{name}", name, "inputs") for name in request.constants}
        given = [*self._inputs.values(), *self._constants.values()]
        if twice := [tensor for tensor in given if given.count(tensor) > 1]:
            raise ValueError(f"input_tensors and constants give {twice[0]} more than one value. Remove one.")
        self._types = self._graph.infer_types([*given, *self._outputs.values()])

    def cut(self) -> tuple[Subgraph, WeightReaders]:
        """The subgraph, and a function that reads each of its weights."""
        graph = self._graph
        outputs = {name: self._add_output(name, tensor) for name, tensor in self._outputs.items()}
        inputs = {port: self._add_input(port, tensor) for port, tensor in self._inputs.items()}
        results = [output.tensor for output in outputs.values()]
        rewrites.remove_writes(graph)
        in_training = graph.ancestors(results)
        rewrites.remove_dropout(graph)
        fills = list(self._set_constants(in_training, graph.ancestors(results)))

        needed = self._contexts.with_gradient_needs(graph, graph.ancestors(results))
        self._check_ops(needed, results)
        self._check_all_fed(needed - {node_name(fed.tensor) for fed in (*inputs.values(), *fills)}, results)
        live = rewrites.live_nodes(graph, needed)
        for node in graph.select(live):
            self._check_repeatable(node)
        for port, fed in inputs.items():
            if node_name(fed.tensor) not in needed:
                raise ValueError(f"input_tensors.{port}: the outputs do not depend on {fed.theirs}. Remove the port.")

        # A weight that only a dead branch or a control edge needs has no gradient to learn from.
        with_gradient = graph.ancestors(results, lambda node: data_inputs(node) if node.name in live else ()) & live
        weights, readers = self._detach_weights(needed, with_gradient)
        needed |= set(map(node_name, weights))
        recorded = self._contexts.loop_exits()
        exits = [node.name for node in graph.select(needed) if node.op == "Exit" and node.name not in recorded]
        needed |= {self._add_identity_after(name) for name in exits}
        return Subgraph(self._extract(needed), self._request, inputs, outputs, fills, weights, exits), readers

    def _find_outputs(self) -> dict[str, str]:
        named = self._request.output_tensors or {key: key for key in self._signature["outputs"]}
        if not named and len(signatures := self._model.describe_signatures()) > 1 and not self._request.signature:
            raise ValueError(f"set `signature` to one of: {listing(signatures)}.")
        if not named:
            raise ValueError(f"output_tensors is needed. Likely outputs are: {listing(self._guess('outputs'))}.")
        return {name: self._find(f"output_tensors.{name}", tensor, "outputs") for name, tensor in named.items()}

    def _find_inputs(self) -> dict[str, str]:
        named, keys, ports = self._request.input_tensors, list(self._signature["inputs"]), self._port_dtypes
        for port in named.keys() - ports.keys():
            raise ValueError(f"input_tensors.{port} is not a port in `inputs`. {suggest(port, ports)}")
        if not ports:
            fed = fed_tensors(self._graph, needed_nodes(self._graph, self._outputs.values()))
            raise ValueError(f"it has no `inputs`. Wire a port for each of: {self._listing(fed)}.")
        only = keys[0] if len(keys) == len(ports) == 1 else None
        return {port: self._find(f"input_tensors.{port}", named.get(port, only or port), "inputs") for port in ports}

    def _find(self, key: str, name: str, side: str) -> str:
        with naming_key(key, ValueError, ValueError):
            likely = self._guess(side)
            tensor = find_tensor(self._graph, name, self._model.layers | self._signature[side], likely)
            if node_name(tensor) in self._in_loops and not key.startswith("constants"):
                raise ValueError(f"{name} has a value only inside a loop. Likely {side} are: {listing(likely)}.")
        return tensor

    def _guess(self, side: str) -> Iterator[str]:
        """A generator, so that the graph is analysed only if a message needs it."""
        yield from getattr(EndpointGuesser(self._graph), side)()

    def _add_output(self, name: str, tensor: str) -> Endpoint:
        if not (found := self._types[tensor]).is_numeric:
            likely = listing(self._guess("outputs"))
            raise ValueError(f"output_tensors.{name}: {tensor} is {found}, not numeric. Likely outputs are: {likely}.")
        dtype = found.dtype or "float32"
        node = self._graph.add("graft_output", "Identity", [tensor], T=type_attribute(dtype))
        return Endpoint(self._names.get(tensor, tensor), f"{node.name}:0", dtype, found.shape)

    def _add_input(self, port: str, tensor: str) -> Endpoint:
        if not (found := self._types[tensor]).is_numeric:
            name = self._names.get(tensor, tensor)
            later = self._listing(self._bypass(node_name(tensor), self._outputs.values()))
            raise ValueError(f"input_tensors.{port}: {name} is {found}, not numeric. Feed one of: {later}.")
        return self._feed(tensor, replace(found, dtype=found.dtype or self._port_dtypes[port]))

    def _feed(self, tensor: str, tensor_type: TensorType, value: Any = None) -> Endpoint:
        node = self._add_placeholder("graft_input", tensor_type.dtype)
        rewrites.replace_tensor(self._graph, tensor, node)
        theirs = self._names.get(tensor, tensor)
        return Endpoint(theirs, f"{node.name}:0", str(tensor_type.dtype), tensor_type.shape, value)

    def _detach_weights(self, needed: set[str], with_gradient: set[str]) -> tuple[dict[str, Weight], WeightReaders]:
        weights, readers = dict[str, Weight](), WeightReaders()
        for node in self._graph.select(needed - set(map(node_name, self._constants.values()))):
            if node.name in self._weights:
                weight = self._weights.declared(node)
                shape, readers[node.name] = self._weights.locate(node)
                trainable = weight.trainable and node.name in with_gradient
                weights[self._feed_weight(node)] = replace(weight, shape=shape, trainable=trainable)
        return weights, readers

    def _feed_weight(self, node: Node) -> str:
        """Makes a weight an input of the graph, and returns its placeholder."""
        fed = self._add_placeholder(f"{node.name}/graft_value", self._graph.dtype(f"{node.name}:0"))
        graphs.rewrite_node(node, "Identity", [f"{fed.name}:0", *graphs.control_inputs(node)], T=fed.attr["dtype"])
        return f"{fed.name}:0"

    def _add_placeholder(self, name: str, dtype: str | None) -> Node:
        any_shape = v1.AttrValue(shape=tf.TensorShape(None).as_proto())
        return self._graph.add(name, "Placeholder", dtype=type_attribute(dtype), shape=any_shape)

    def _set_constants(self, in_training: set[str], in_prediction: set[str]) -> Iterator[Endpoint]:
        """Yields the scalars that must be repeated for each example, such as the zero state of a recurrent net."""
        for name, tensor in self._constants.items():
            tensor_type, node = self._types[tensor], self._graph[tensor]
            with naming_key(f"constants.{name}", ValueError, ValueError):
                value = _convert_constant(self._request.constants[name], tensor_type)
                if node.name in in_training - in_prediction and not np.isin(value, (0, 1)).all():
                    raise ValueError("a graft's dropout is always off. Remove this, and put a Dropout after the graft.")
            shape, in_loop = tensor_type.shape or [0], node.name in self._in_loops
            is_per_example = not value.ndim and shape[0] is None and None not in shape[1:]
            if node.name not in in_training:
                warn(f"the constant {name} has no effect, as the graft's outputs do not depend on it.")
            elif is_per_example and not in_loop and not graphs.is_random(node.op):
                yield self._feed(tensor, tensor_type, value.item())
            else:
                rewrites.set_constant(self._graph, tensor, value, tensor_type, in_loop)

    def _add_identity_after(self, name: str) -> str:
        """Without it, the gradient of an op that reads a loop's exit would ask for that loop's missing context."""
        after = self._graph.add(f"{name}/value", "Identity", T=self._graph[name].attr["T"])
        self._graph.redirect({f"{name}:0": f"{after.name}:0"})
        after.input.append(f"{name}:0")
        return after.name

    def _extract(self, needed: set[str]) -> Proto:
        meta = v1.MetaGraphDef(graph_def=self._graph.extract(needed))
        self._contexts.write(meta, needed)
        # An import lowers the version of the whole graph to its own, which only a deprecated op needs.
        definitions = (graphs.op_definition(node.op) for node in meta.graph_def.node)
        if not any(definition and definition.deprecation.version for definition in definitions):
            meta.graph_def.versions.producer = tf.version.GRAPH_DEF_VERSION
        return meta

    def _check_ops(self, needed: set[str], outputs: list[str]) -> None:
        graph, allowed, present = self._graph, self._request.allow_ops, set()
        # From the outputs back, so that a message is about the op nearest to them: the one to feed past.
        for node in reversed(graph.select(needed)):
            for op in graph.ops_run_by(node):
                present.add(op)
                if graph.is_unknown(op):
                    problem = "this TensorFlow does not have."
                elif graphs.holds_state(op):
                    problem = "only its author's program could fill."
                elif graphs.is_unsafe(op) and op not in allowed:
                    problem = f"can use files or run other code. If you trust the model, set allow_ops: [{op}]."
                else:
                    continue
                raise ValueError(f"{node.name} is a {op} op, which {problem} {self._workaround(node, outputs)}")
        if unused := set(allowed) - present:
            raise ValueError(f"allow_ops has {listing(sorted(unused))}, and the outputs need no such op. Remove it.")

    def _check_all_fed(self, names: set[str], outputs: list[str]) -> None:
        graph, lines = self._graph, []
        unfed = [
            f"{node.name}:0"
            for node in graph.select(names)
            if node.op in graphs.PLACEHOLDER_OPS or rewrites.may_default_to_training(graph, node)
        ]
        for tensor, tensor_type in graph.infer_types(unfed).items():
            if tensor_type.is_flag:
                advice = f'If it tells training from prediction, set constants: {{"{tensor}": false}}.'
            elif tensor_type.is_numeric:
                advice = "Wire a port to it in input_tensors, or give it a value in constants."
            else:
                advice = f"Only numbers can be fed. {self._workaround(graph[tensor], outputs)}"
            lines.append(f"\n  {self._listing([tensor])}  {tensor_type}  {advice}")
        if lines:
            raise ValueError(f"the outputs need values that nothing gives:{''.join(lines)}")

    def _check_repeatable(self, node: Node) -> None:
        graph, running = self._graph, node
        taken = rewrites.constant_condition(graph, node.input[0]) if node.op in ("If", "StatelessIf") else None
        if taken is not None:
            running = v1.NodeDef(op=node.attr["then_branch" if taken else "else_branch"].func.name)
        for op in graph.ops_run_by(running):
            if graphs.is_random(op) and op not in self._request.allow_ops:
                advice = f'Give it a value at which it does nothing, as in constants: {{"{node.name}:0": 0.0}}. '
                raise ValueError(
                    f"{node.name} draws random numbers ({op}), so no two predictions would agree. "
                    f"{advice if op == node.op else ''}To keep it, and give up exact resumption, set allow_ops: [{op}]."
                )
        if node.op.startswith("FusedBatchNorm") and ("is_training" not in node.attr or node.attr["is_training"].b):
            warn(f"{node.name} normalises by the statistics of each batch, so each result depends on the others.")

    def _bypass(self, name: str, outputs: Iterable[str]) -> list[str]:
        return inputs_that_bypass(self._graph, name, outputs, self._model.layers.values())

    def _listing(self, tensors: Iterable[str]) -> str:
        return listing(self._names.get(tensor, tensor) for tensor in tensors)

    def _workaround(self, node: Node, outputs: list[str]) -> str:
        if later := self._bypass(node.name, outputs):
            return f"Feed a later tensor in input_tensors: {self._listing(later)}."
        earlier = [tensor for tensor in data_inputs(node) if self._graph[tensor].op != "Const"]
        return "Choose outputs that do not need it" + (f", such as {listing(earlier)}." if earlier else ".")


def _convert_constant(value: Any, target: TensorType) -> np.ndarray:
    """A value from the config in a tensor's dtype, without rounding. A scalar fits any shape."""
    try:
        given = np.asarray(value)
        array = given.astype(tf.as_dtype(target.dtype or "float32").as_numpy_dtype)
        is_text = given.dtype.kind == "U"
        fits = is_text != target.is_numeric and (array.dtype.kind not in "biu" or (array == given).all())
    except (ValueError, TypeError):
        fits = False
    if not fits:
        raise ValueError(f"it is {target}, and cannot hold {value!r}.")
    if array.ndim and not tf.TensorShape(target.shape).is_compatible_with(array.shape):
        raise ValueError(f"it is {target}, and the value is {list(array.shape)}.")
    return array
