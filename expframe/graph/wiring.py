"""Checks each component's `inputs`, and sorts the components so that each comes after those that feed it."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, get_args, get_type_hints

from expframe.config.schema import Config
from expframe.contract import Features, Table
from expframe.core import UserError, listing, suggest

DATA = "data"
LENGTH = "length"


@dataclass(frozen=True)
class Wire:
    """One entry of a component's `inputs`, such as `x: encoder.final`. It feeds a port: a parameter of `build`."""

    key: str  # In the config.
    source: str
    """`data`, or a component's name."""
    output: str
    """A field, a field's length, a component's output, or "" for its main output."""
    optional: bool
    accepts: tuple[type, ...]

    def pick(self, outputs: Mapping[str, Any]) -> Any:
        """The value that this wire carries, out of its source's outputs."""
        name = self.output or next(iter(outputs), "")
        if name not in outputs:
            hint = suggest(name, outputs, f"{self.source}.")
            raise UserError(f"{self.key}: {self.source} has no output {name}. {hint}")
        if not isinstance(outputs[name], self.accepts):
            fitting = [f"{self.source}.{other}" for other, value in outputs.items() if isinstance(value, self.accepts)]
            hint = f" Did you mean {fitting[0]}?" if fitting else ""
            raise UserError(
                f"{self.key} takes {' or '.join(kind.__name__ for kind in self.accepts)}, and {self.source}.{name} is "
                f"{type(outputs[name]).__name__}.{hint}"
            )
        return outputs[name]


def wiring(config: Config) -> dict[str, dict[str, Wire]]:
    """Each component's wires by port, with every component after those that feed it."""
    wires = {name: _wires(config, name) for name in config.model}
    feeders = {name: [wire.source for wire in ports.values() if wire.source != DATA] for name, ports in wires.items()}
    try:
        return {name: wires[name] for name in TopologicalSorter(feeders).static_order()}
    except CycleError as error:
        raise UserError(f"the model's wires form a cycle: {' -> '.join(error.args[1])}.") from None


def answer_field(config: Config, wires: Mapping[str, Wire], head: str) -> str:
    """The field that a head predicts: the answer that is wired to it."""
    wired = {wire.output for wire in wires.values() if wire.source == DATA}
    answers = {name for name, field in config.data.fields.items() if field.answer and name in wired}
    if len(answers) != 1:
        raise UserError(
            f"model.{head} predicts, so one of its inputs must be a field with `answer: true`. "
            f"Of its inputs, these are: {listing(sorted(answers))}."
        )
    return answers.pop()


def _wires(config: Config, name: str) -> dict[str, Wire]:
    component, key = config.model[name], f"model.{name}.inputs"
    build = component.cls.build  # type: ignore[attr-defined]
    parameters = list(inspect.signature(build).parameters.values())[2:]  # After self and scope.
    ports = {parameter.name: parameter for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}
    any_port = next((parameter for parameter in parameters if parameter.kind is parameter.VAR_KEYWORD), None)
    try:
        hints = get_type_hints(build)
    except NameError:  # An annotation that only type checkers can resolve.
        hints = {}
    wires = {}
    for port, text in component.inputs.items():
        if (parameter := ports.get(port, any_port)) is None:
            hint = suggest(port, ports, f"{key}.")
            raise UserError(f"{key}.{port} is not a port of {component.cls.__name__}. {hint}")
        _check_source(config, f"{key}.{port}", text)
        declared = hints.get(parameter.name)
        accepts = tuple(kind for kind in (Features, Table) if kind in (declared, *get_args(declared))) or (object,)
        source, _, output = text.partition(".")
        wires[port] = Wire(f"{key}.{port}", source, output, parameter.default is not parameter.empty, accepts)
    for port, parameter in ports.items():
        if port not in wires and parameter.default is parameter.empty:
            raise UserError(f"{key}.{port} is needed. Wire it to one of: {listing(_sources(config, name))}.")
    return wires


def _sources(config: Config, excluding: str = "") -> list[str]:
    return [*(name for name in config.model if name != excluding), *(f"{DATA}.{name}" for name in config.data.fields)]


def _check_source(config: Config, key: str, text: str) -> None:
    source = text.removesuffix(f".{LENGTH}") if text.startswith(f"{DATA}.") else text.partition(".")[0]
    if source not in _sources(config):
        raise UserError(f"{key}: there is no {source}. {suggest(source, _sources(config))}")
