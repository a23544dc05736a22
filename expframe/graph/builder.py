"""Builds the components into a graph, as their wires say. It knows no particular component or task."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expframe.config.decode import DecodeConfig, Decoding
from expframe.config.schema import Config
from expframe.contract import Features, GraphPath, Loss, Prediction, Text
from expframe.core import Tensor, UserError, format_shape, listing, naming_key, tf, v1
from expframe.core.memory import require_memory
from expframe.data.fields import Batch, Field, TextField
from expframe.graph.lora import Adapter, check_adapted
from expframe.graph.scope import BuildContext, ComponentScope
from expframe.graph.session import gpu_memory
from expframe.graph.variables import Placement, Variable
from expframe.graph.wiring import DATA, LENGTH, Wire, answer_field, wiring
from expframe.layers.products import multiplying_in
from expframe.layers.stepping import stateless
from expframe.sources.resources import BuildResources

Outputs = dict[str, Any]


@dataclass(frozen=True)
class ModelOutputs:
    """What one path gives, by component and output. In prediction, components that need an answer are absent."""

    outputs: dict[str, Outputs]

    def of_kind(self, kind: type) -> dict[str, Any]:
        """The output of this type, for each component that has one."""
        pairs = ((name, output) for name, outputs in self.outputs.items() for output in outputs.values())
        return {name: output for name, output in pairs if isinstance(output, kind)}


class Model:
    """A config's components in the default graph: one set of variables, and placeholders for each field.

    `build` adds a path over them, which is a forward pass for training, evaluation or prediction. `servers` are the
    devices of a cluster's parameter servers. A `merged` model ignores its LoRA adapters, and is right only once
    `lora.merge` has added them to the variables that they adapt. `precision` is the type of its products. A
    `device` holds all its variables, whatever their size.
    """

    def __init__(
        self,
        config: Config,
        fields: Mapping[str, Field],
        resources: BuildResources,
        servers: Sequence[str] = (),
        merged: bool = False,
        precision: str = "float32",
        device: str = "",
    ) -> None:
        self.config, self.fields, self.servers, self.precision = config, fields, servers, precision
        self.wires = wiring(config)
        self.step = v1.placeholder(tf.int64, [], "step")
        self.micro_batch = v1.placeholder_with_default(tf.constant(0, tf.int64), [], "micro_batch")
        self.example_numbers = v1.placeholder_with_default(tf.zeros([0], tf.int64), [None], "example_numbers")
        self.inputs = {name: _placeholders(field) for name, field in fields.items()}
        self.variables: dict[str, Variable] = {}
        self.adapters: dict[str, Adapter] = {}
        self._context = BuildContext(
            config,
            fields,
            resources,
            Placement(servers, only=device),
            self.step,
            self.micro_batch,
            self.example_numbers,
            self.variables,
            {},
            self.adapters,
            merged,
        )
        self.needed_details: set[Tensor] = set()
        """The placeholders of the fields' details that `feed` fills."""
        self._main_outputs: dict[str, str] = {}
        self.paths: dict[GraphPath, ModelOutputs] = {}
        """What `build` last gave for each path."""
        # Building one whole path creates every variable, checks every wire and finds each component's main output.
        self.evaluation = self.build("evaluate", Decoding())
        if not (heads := self.evaluation.of_kind(Loss)):
            raise UserError("no component of the model gives a loss. Add a head, and wire an answer field to it.")
        for name, component in config.model.items():
            if not component.same_as:
                specs = [variable.spec for variable in self.variables_of(name)]
                if component.lora:
                    check_adapted(f"model.{name}.lora", component.lora, specs)
                component.check_freeze(f"model.{name}.freeze", [spec.local_name for spec in specs])
            if component.loss_weight != 1 and name not in heads:
                raise UserError(
                    f"model.{name}.loss_weight would have no effect, as only these give a loss: {listing(heads)}."
                )

    @property
    def assignments(self) -> dict[Variable, Tensor]:
        """What each training step sets variables such as moving means to. Of a shared one's values, their mean."""
        return {variable: _mean(list(values.values())) for variable, values in self._context.assignments.items()}

    @property
    def has_dropout(self) -> bool:
        """Whether the training path draws any masks, once it is built. They alone depend on the micro-batch."""
        return bool(self.micro_batch.consumers())

    def feed(self, batch: Batch) -> dict[Tensor, Any]:
        values = {self.inputs[name].values: field.values for name, field in batch.items()}
        lengths = {name: field.lengths for name, field in batch.items() if field.lengths is not None}
        details = {
            placeholder: batch[name].details[detail]()
            for (name, detail), placeholder in self.details.items()
            if name in batch and placeholder in self.needed_details
        }
        return values | {self.inputs[name].lengths: lengths[name] for name in lengths} | details

    @property
    def details(self) -> dict[tuple[str, str], Tensor]:
        """By the names of the field and of its detail."""
        texts = {name: given for name, given in self.inputs.items() if isinstance(given, Text)}
        return {(name, detail): tensor for name, text in texts.items() for detail, tensor in text.details.items()}

    def need_details_for(self, results: Iterable[Tensor]) -> None:
        """Has `feed` compute the details that these tensors depend on. `build` does so for the heads."""
        ops = {tensor.op for tensor in results if tf.is_symbolic_tensor(tensor)}
        self.needed_details |= {tensor for tensor in self.details.values() if ops & _descendants(tensor)}

    def variables_of(self, component: str) -> list[Variable]:
        """The variables that a component uses. With `same_as`, they are those of the component that it names."""
        owner = self.config.model[component].same_as or component
        return [variable for variable in self.variables.values() if variable.spec.component == owner]

    def thaw_step(self, variable: Variable) -> float:
        return self.config.model[variable.spec.component].thaw_step(variable.spec.local_name)

    def answer_field(self, head: str) -> Field:
        return self.fields[answer_field(self.config, self.wires[head], head)]

    def sequence_field(self, component: str) -> str | None:
        """The field at whose positions a component works, if any. Of a decoder's two, that is its answer."""
        outputs, data = self.evaluation.outputs, self._data()
        given = (wire.pick(outputs.get(wire.source, data)) for wire in self.wires[component].values())
        lengths = {id(value.lengths) for value in given if isinstance(value, Features) and value.lengths is not None}
        fields = [name for name, features in self.inputs.items() if id(features.lengths) in lengths]
        return max(fields, key=lambda name: self.fields[name].config.answer, default=None)

    def require_memory(self, variables: Sequence[Variable], subject: str) -> int:
        """The bytes of these variables. If they cannot fit, it is refused here, before any of them is allocated."""
        sizes = Counter[str]()
        for variable in variables:
            sizes[variable.spec.component] += variable.spec.bytes
        for component, _ in sizes.most_common(1):
            spec = max((variable.spec for variable in self.variables_of(component)), key=lambda spec: spec.bytes)
            largest = f"Its largest part is model.{component}, where {spec.local_name} is {format_shape(spec.shape)}."
            require_memory(sizes.total(), subject, f"{largest} Make it smaller, or use more memory.", gpu_memory())
        return sizes.total()

    def scope(self, component: str) -> ComponentScope:
        """For asking a component about its stored files, outside `build`."""
        return ComponentScope(self._context, component, "predict", Decoding())

    def decoding(self, component: str, decode: DecodeConfig) -> Decoding:
        """The settings that a component decodes with. A pretrained one has defaults of its own."""
        defaults = getattr(self.config.model[component].create(), "decode_defaults", None)
        with naming_key(f"model.{component}", ValueError):
            return decode.resolve(defaults(self.scope(component)) if defaults else {})

    def build(self, path: GraphPath, decode: DecodeConfig) -> ModelOutputs:
        data = self._data()
        outputs: dict[str, Outputs] = {}
        for name, wires in self.wires.items():
            present = {port: wire for port, wire in wires.items() if self._has_value(wire, path, outputs)}
            if all(port in present or wire.optional for port, wire in wires.items()):
                ports = {port: wire.pick(outputs.get(wire.source, data)) for port, wire in present.items()}
                scope = ComponentScope(self._context, name, path, self.decoding(name, decode))
                with tf.name_scope(f"{path}/{name}"), multiplying_in(self.precision):
                    outputs[name] = self._build_component(name, scope, ports)
        built = self.paths[path] = ModelOutputs(outputs)
        self.need_details_for(loss.total for loss in built.of_kind(Loss).values())
        self.need_details_for(prediction.values for prediction in built.of_kind(Prediction).values())
        return built

    def _data(self) -> Outputs:
        """The outputs of the source `data`: each field, and the lengths of each that is a sequence."""
        sequences = {name: features for name, features in self.inputs.items() if features.lengths is not None}
        return self.inputs | {f"{name}.{LENGTH}": Features(features.lengths) for name, features in sequences.items()}

    def _has_value(self, wire: Wire, path: GraphPath, outputs: Mapping[str, Outputs]) -> bool:
        """Whether a wire carries anything: in prediction there are no answers, nor anything computed from them."""
        if path != "predict":
            return True
        if wire.source == DATA:
            return self.fields[wire.output.partition(".")[0]].config.is_input
        return wire.source in outputs and (wire.output or self._main_outputs[wire.source]) in outputs[wire.source]

    def _build_component(self, name: str, scope: ComponentScope, ports: Mapping[str, Any]) -> Outputs:
        with naming_key(f"model.{name}", ValueError):
            result = self.config.model[name].create().build(scope, **ports)
        if isinstance(result, Features | Loss | Prediction):
            result = {"output": result}
        if not isinstance(result, Mapping) or not result:
            raise UserError(
                f"model.{name}: build returned {type(result).__name__}. "
                "It must return Features, a Loss, a Prediction, or a mapping of them."
            )
        self._main_outputs.setdefault(name, next(iter(result)))
        return dict(result)


def _mean(values: list[Tensor]) -> Tensor:
    if len(values) == 1:
        return values[0]
    return tf.reduce_mean(tf.stack(values), 0)


def _placeholders(field: Field) -> Features:
    values = v1.placeholder(field.dtype, [None, *field.shape], f"{DATA}/{field.name}/values")
    lengths = v1.placeholder(tf.int32, [None], f"{DATA}/{field.name}/lengths") if field.is_sequence else None
    details = {
        detail.name: v1.placeholder(tf.int32, [None, *detail.shape], f"{DATA}/{field.name}/{detail.name}")
        for detail in field.details
    }
    return as_input(field, values, lengths, details)


def as_input(field: Field, values: Tensor, lengths: Tensor | None, details: Mapping[str, Tensor]) -> Features:
    """What the wire from a field carries."""
    if details and isinstance(field, TextField):
        return Text(values, lengths, field.vocabulary, details, field.tokenizer.has_windows)
    return Features(values, lengths, field.vocabulary, stepper=stateless(tf.identity) if field.config.window else None)


def _descendants(tensor: Tensor) -> set[Any]:
    found, pending = set(), [tensor.op]
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += [consumer for output in op.outputs for consumer in output.consumers()]
    return found
