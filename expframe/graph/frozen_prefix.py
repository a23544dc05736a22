"""Finds the frozen, deterministic start of a model: the outputs that stay the same from one step to the next.

It reads the ops that a component has built, so the component need not declare anything, and cannot declare it wrongly.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import xxhash

from expframe.contract import Features, GraphPath, Loss, Prediction
from expframe.core import Tensor, tf
from expframe.files.digests import digest_of
from expframe.graph.builder import Model
from expframe.graph.variables import Variable
from expframe.graph.wiring import DATA

# TensorFlow calls these ops stateful, yet they only read variables, check values, or belong to a loop or a call.
_HARMLESS_STATE = re.compile(
    r"VarHandleOp|ReadVariableOp|ResourceGather(Nd)?|VariableShape|DisableCopyOnRead|Assert|CheckNumerics(V2)?|Empty"
    r"|While|If|Case|StatefulPartitionedCall|TensorArray.*"
)
_PRODUCT = re.compile(r".*(MatMul|Conv[23]D|Conv2d|Einsum|LSTM|GRU|RNN).*|Conv")
_SCOPE = re.compile(r"\w+/(\w+)/")


@dataclass(frozen=True, eq=False)
class FrozenOutput:
    """An output of a component, as in `encoder.first`, with all that computes it."""

    name: str
    features: Features
    computation: "Computation"


def frozen_prefix(
    model: Model, path: GraphPath, step: int, objection: Callable[[FrozenOutput], str | None]
) -> tuple[list[FrozenOutput], dict[str, str]]:
    """The last outputs before the heads that training cannot change at this step, and why not later ones, by component.

    The search goes from the heads towards the data, and passes over any output that `objection` has a reason against.
    """
    outputs = model.paths[path].outputs
    pending = list(model.paths[path].of_kind(Prediction if path == "predict" else Loss))
    found, reasons, seen = list[FrozenOutput](), dict[str, str](), set[int]()
    while pending:
        for wire in model.wires[pending.pop(0)].values():
            # In prediction, whatever needs an answer is absent.
            given = outputs.get(wire.source, {})
            if wire.source == DATA or (key := wire.output or next(iter(given), "")) not in given:
                continue
            if id(features := given[key]) in seen:
                continue
            seen.add(id(features))
            if isinstance(features, Features) and all(map(tf.is_symbolic_tensor, _parts(features))):
                output = FrozenOutput(f"{wire.source}.{key}", features, Computation(model, features))
                if not (reason := output.computation.why_it_changes(step) or objection(output)):
                    found.append(output)
                    continue
                reasons.setdefault(wire.source, f"{output.name} {reason}")
            pending.append(wire.source)
    return found, reasons


def same_output(model: Model, path: GraphPath, output: FrozenOutput) -> FrozenOutput:
    """The output of that name in another graph of the same model."""
    component, _, key = output.name.partition(".")
    features = cast(Features, model.paths[path].outputs[component][key])
    return FrozenOutput(output.name, features, Computation(model, features))


def fields_read(model: Model, op: Any, fed: Iterable[Tensor]) -> set[str]:
    """The fields that running an op still needs when these tensors are fed."""
    fields = _field_of_placeholder(model)
    return {fields[needed] for needed in _ancestors([op], partial(_needed_by, fed=set(fed))) if needed in fields}


class Computation:
    """The ops that some features are computed by, from the data and the variables."""

    def __init__(self, model: Model, features: Features) -> None:
        self._model = model
        self.tensors = _parts(features)
        """The values, and the lengths if there are any."""
        self._ops = _ancestors([tensor.op for tensor in self.tensors], _needed_by)
        self._value_ops = _ancestors(_origins(self.tensors), lambda op: _origins(op.inputs))
        self._owners = {shard.variable.handle.op: owner for owner in model.variables.values() for shard in owner.shards}
        self.variables = list(dict.fromkeys(self._owners[op] for op in self._ops if op in self._owners))
        self.inputs = {op.outputs[0]: self._fields[op] for op in self._ops if op in self._fields}
        """The placeholders that it reads, with the field of each."""
        self.arguments = [op.outputs[0] for op in self._value_ops if op in self._fields]
        """Those that its values come from, in the order by which `digest` knows them."""

    def why_it_changes(self, step: int) -> str | None:
        """Why the same batch may give other values at another step, as the end of a sentence about the features."""
        model = self._model
        for variable in self.variables:
            if model.thaw_step(variable) <= step:
                return f"depends on {variable.spec.name}, which learns"
        counters = model.step.op, model.micro_batch.op
        for op in self._ops:
            # Only a scope reads the step: for dropout and for `training`, which are off while all is frozen.
            if any(given.op in counters for given in op.inputs):
                component = model.config.model.get(name := _component_of(op))
                if component is None or component.thaw_step() <= step:
                    return f"differs from step to step, as model.{name} is in training mode, with any dropout on"
            is_ours = op in self._fields or op in self._owners or op in counters
            # A hook may feed a placeholder that has a default.
            can_be_fed = op.type == "Placeholder" or (op.type == "PlaceholderWithDefault" and model.config.hooks)
            if not is_ours and (can_be_fed or op.type == "VarHandleOp"):
                return f"depends on {op.name}, which is neither data nor a variable of the model"
        for kind in sorted(self._kinds):
            if "PyFunc" in kind or (
                self._graph.op_def_for_type(kind).is_stateful and not _HARMLESS_STATE.fullmatch(kind)
            ):
                return f"may differ from step to step, as it is computed with the op {kind}"
        return None if all(map(self._graph.is_feedable, self.tensors)) else "is a constant"

    @property
    def multiplied_weights(self) -> int:
        """A rough cost: how many weights each position is multiplied with. Looking up a table's rows costs nothing."""
        if not any(map(_PRODUCT.fullmatch, self._kinds)):
            return 0
        return sum(math.prod(variable.spec.shape) for variable in self.variables if not variable.spec.is_table)

    def digest(self, digest_of_weights: Callable[[Variable], str]) -> str:
        """Changes with any op, constant or weight, and so with a component's settings and code, but not with names."""
        ops = self._value_ops
        numbers = {op: number for number, op in enumerate(ops)}
        placeholders = [tensor.op for tensor in self.arguments]

        def places(tensors: Iterable[Tensor]) -> list[tuple[int, int]]:
            return [(numbers[tensor.op], tensor.value_index) for tensor in map(_origin, tensors)]

        def describe(op: Any) -> object:
            if owner := self._owners.get(op):
                return digest_of_weights(owner), [shard.variable.handle.op for shard in owner.shards].index(op)
            return placeholders.index(op) if op in placeholders else self._describe_node(op.node_def)

        return digest_of(places(self.tensors), [(describe(op), places(op.inputs)) for op in ops])

    @property
    def _graph(self) -> Any:
        return self._model.step.graph

    @cached_property
    def _fields(self) -> dict[Any, str]:
        return _field_of_placeholder(self._model)

    @cached_property
    def _kinds(self) -> set[str]:
        """The types of its ops, with those inside its loops, branches and calls."""
        return {kind for op in self._ops for kind in self._kinds_within(op.node_def)}

    def _kinds_within(self, node: Any) -> Iterator[str]:
        called = [name for value in node.attr.values() for name in _function_names(value)]
        if self._function(node.op):
            called.append(node.op)
        else:
            yield node.op
        for name in called:
            for inner in self._function(name).node_def:
                yield from self._kinds_within(inner)

    def _describe_node(self, node: Any) -> object:
        """Its type and attributes, with each function that it calls spelt out, as their names are numbered."""
        attributes = {
            key: list(map(self._describe_function, _function_names(value)))
            or xxhash.xxh3_128_hexdigest(value.SerializeToString(deterministic=True))
            for key, value in sorted(node.attr.items())
            if key not in ("frame_name", "shared_name") and (not key.startswith("_") or key.startswith("_Xla"))
        }
        return self._describe_function(node.op) if self._function(node.op) else node.op, attributes

    def _describe_function(self, name: str) -> object:
        function = self._function(name)
        members = (*function.signature.input_arg, *function.node_def)
        numbers = {member.name: number for number, member in enumerate(members)}

        def places(tensors: Iterable[str]) -> list[tuple[int, str]]:
            parts = (tensor.partition(":") for tensor in tensors if not tensor.startswith("^"))
            return [(numbers[node], output) for node, _, output in parts]

        results = places(function.ret[result.name] for result in function.signature.output_arg)
        return results, [(self._describe_node(node), places(node.input)) for node in function.node_def]

    def _function(self, name: str) -> Any:
        # The public way to a function is to serialise the whole graph.
        function = self._graph._get_function(name)
        return function and function.cached_definition


def _parts(features: Features) -> list[Tensor]:
    return [part for part in (features.values, features.lengths) if part is not None]


def _field_of_placeholder(model: Model) -> dict[Any, str]:
    fields = {part.op: name for name, fed in model.inputs.items() for part in _parts(fed)}
    return fields | {detail.op: name for (name, _), detail in model.details.items()}


def _origin(tensor: Tensor) -> Tensor:
    """Looks through the op that attaches a hand-written gradient, which only the training path has."""
    while tensor.op.type in ("Identity", "IdentityN"):
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor


def _origins(tensors: Iterable[Tensor]) -> list[Any]:
    return [_origin(tensor).op for tensor in tensors]


def _needed_by(op: Any, fed: Collection[Tensor] = frozenset()) -> list[Any]:
    return [given.op for given in op.inputs if given not in fed] + op.control_inputs


def _ancestors(last: Iterable[Any], parents: Callable[[Any], list[Any]]) -> list[Any]:
    """Some ops and all before them, in an order that depends only on how those are connected."""
    ops = list(dict.fromkeys(last))
    seen = set(ops)
    for op in ops:
        for earlier in parents(op):
            if earlier not in seen:
                seen.add(earlier)
                ops.append(earlier)
    return ops


def _component_of(op: Any) -> str:
    return match[1] if (match := _SCOPE.match(op.name)) else op.name


def _function_names(attribute: Any) -> list[str]:
    return [function.name for function in (attribute.func, *attribute.list.func) if function.name]
