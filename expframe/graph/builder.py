"""Composes the components into a graph. It knows no component by name, and no task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expframe.config.schema import Config, DecodeConfig
from expframe.contract.component import GraphPath
from expframe.contract.wires import Features, Loss, Prediction
from expframe.core.errors import UserError, listing
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.data.fields import Batch, Field
from expframe.graph.freezing import check_pattern
from expframe.graph.placement import Placement
from expframe.graph.scope import BuildContext, ComponentScope
from expframe.graph.wiring import DATA, LENGTH, Wire, answer_field, wiring
from expframe.sources.resources import BuildResources

Outputs = dict[str, Any]


@dataclass(frozen=True)
class ModelOutputs:
    """One path through the model."""

    outputs: dict[str, Outputs]
    """By component. In prediction, those that need an answer are absent."""

    def of_kind(self, kind: type) -> dict[str, Any]:
        """The output of this type, for each component that has one."""
        return {name: it for name, outputs in self.outputs.items() for it in outputs.values() if isinstance(it, kind)}


class Model:
    """One set of variables and inputs in the default graph, and any number of paths over them."""

    def __init__(
        self, config: Config, fields: Mapping[str, Field], origins: BuildResources, servers: Sequence[str] = ()
    ) -> None:
        self.config = config
        self.fields = fields
        self.wires = wiring(config)
        self.step = v1.placeholder(tf.int64, [], "step")
        self.micro_batch = v1.placeholder_with_default(tf.constant(0, tf.int64), [], "share")
        self.servers = servers
        self.inputs = {name: _placeholders(field) for name, field in fields.items()}
        self._shared = BuildContext(config, fields, origins, Placement(servers), self.step, self.micro_batch)
        self.variables = self._shared.variables
        self.assignments = self._shared.assignments
        self._main: dict[str, str] = {}
        # Building one whole path makes every variable, checks every wire and tells each component's main output.
        self.evaluation = self.build("evaluate", DecodeConfig())
        if not (heads := self.evaluation.of_kind(Loss)):
            raise UserError("no component of the model gives a loss. Add a head, and wire an answer field to it.")
        for name, component in config.model.items():
            check_pattern(name, component.freeze, self.local_names(name))
            if component.loss_weight != 1 and name not in heads:
                raise UserError(
                    f"model.{name}.loss_weight would have no effect, as only these give a loss: {listing(heads)}."
                )

    def feed(self, batch: Batch) -> dict[Tensor, Any]:
        feed = {self.inputs[name].values: field.values for name, field in batch.items()}
        return feed | {self.inputs[name].lengths: it.lengths for name, it in batch.items() if it.lengths is not None}

    def local_names(self, component: str) -> list[str]:
        return [it.spec.local_name for it in self.variables.values() if it.spec.component == component]

    def answer_field(self, head: str) -> Field:
        return self.fields[answer_field(self.config, self.wires[head], head)]

    def build(self, path: GraphPath, decode: DecodeConfig) -> ModelOutputs:
        data = self._data()
        outputs: dict[str, Outputs] = {}
        for name, wires in self.wires.items():
            present = {port: wire for port, wire in wires.items() if self._reaches(wire, path, outputs)}
            if all(port in present or wire.optional for port, wire in wires.items()):
                ports = {port: wire.pick(outputs.get(wire.source, data)) for port, wire in present.items()}
                with tf.name_scope(f"{path}/{name}"):
                    outputs[name] = self._call(name, ComponentScope(self._shared, name, path, decode), ports)
        return ModelOutputs(outputs)

    def _data(self) -> Outputs:
        lengths = {
            f"{name}.{LENGTH}": Features(it.lengths) for name, it in self.inputs.items() if it.lengths is not None
        }
        return self.inputs | lengths

    def _reaches(self, wire: Wire, path: GraphPath, outputs: Mapping[str, Outputs]) -> bool:
        """Whether a wire carries anything: in prediction there are no answers, nor what is made from them."""
        if path != "predict":
            return True
        if wire.source == DATA:
            return not self.fields[wire.output.partition(".")[0]].config.answer
        return wire.source in outputs and (wire.output or self._main[wire.source]) in outputs[wire.source]

    def _call(self, name: str, scope: ComponentScope, ports: Mapping[str, Any]) -> Outputs:
        try:
            result = self.config.model[name].create().build(scope, **ports)
        except ValueError as error:
            raise UserError(f"model.{name}: {error}") from error
        if isinstance(result, Features | Loss | Prediction):
            result = {"output": result}
        if not isinstance(result, Mapping) or not result:
            raise UserError(
                f"model.{name}: build returned {type(result).__name__}. "
                "It must return Features, a Loss, a Prediction, or a mapping of them."
            )
        self._main.setdefault(name, next(iter(result)))
        return dict(result)


def _placeholders(field: Field) -> Features:
    values = v1.placeholder(field.dtype, [None, *field.shape], f"{DATA}/{field.name}/values")
    lengths = v1.placeholder(tf.int32, [None], f"{DATA}/{field.name}/lengths") if field.is_sequence else None
    return Features(values, lengths, field.vocabulary)
