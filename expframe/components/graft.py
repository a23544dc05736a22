from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from expframe.config.structure import Count
from expframe.contract.component import Component, Scope
from expframe.contract.wires import Features
from expframe.core.tensorflow import Tensor
from expframe.files.locations import display_name
from expframe.graft import importing
from expframe.graft import wires as graft_wires
from expframe.graft.cutting import Values, cut
from expframe.graft.loading import load
from expframe.graft.part import Part, Request
from expframe.graft.weights import Weight


@dataclass(frozen=True)
class Graft(Component):
    """A TensorFlow model that came without its code, from any of its tensors to any others.

    It always runs as in prediction. Its variables keep their names, so `freeze` can choose among them.
    """

    path: str
    """A checkpoint with its .meta, a SavedModel or a frozen .pb: the folder, the prefix or any of the files."""
    input_tensors: dict[str, str] = field(default_factory=dict)
    """The tensor, or the key in the signature, that each port feeds. By default, the one of the port's name."""
    output_tensors: dict[str, str] = field(default_factory=dict)
    """The tensor, or the key in the signature, of each output. By default, the signature's outputs."""
    output_shapes: dict[str, list[int | None]] = field(default_factory=dict)
    """The shapes of outputs where the graph does not know them, as in `[null, 128]`."""
    constants: dict[str, Any] = field(default_factory=dict)
    """Fixed values for tensors, such as `false` for a training switch."""
    signature: str | None = None
    """The signature whose keys are meant. By default `serving_default`, or the only one."""
    batch_size: Count | Literal["auto"] = "auto"
    """The only batch size that the graph can take, if it has one and its shapes do not show it."""
    markers: list[Literal["bos", "eos"]] = field(default_factory=list)
    """The special tokens that the graph expects before and after each text."""
    allow_ops: list[str] = field(default_factory=list)
    """Types of op that may run although they use files, call Python or draw random numbers."""

    def build(self, scope: Scope, **ports: Features) -> dict[str, Features]:
        request = Request(**{it.name: getattr(self, it.name) for it in fields(Request)})
        values = Values()
        part = Part.read(scope.stored(partial(self._store, request, ports, values)))
        if part.request != request or part.inputs.keys() != ports.keys():
            raise ValueError(
                "a fork or `from_run` keeps the graph that its run stored, so its ports and tensors cannot change."
            )
        weights = {placeholder: _variable(scope, weight, values) for placeholder, weight in part.weights.items()}
        fed = graft_wires.inputs(part, ports, self.markers)
        size = graft_wires.fixed_batch_size(part) if self.batch_size == "auto" else self.batch_size
        results = importing.apply(part, {port: it.values for port, it in fed.items()}, weights, size)
        return graft_wires.outputs(part, results, fed.values(), self.output_shapes)

    def _store(self, request: Request, ports: Mapping[str, Features], values: Values, folder: Path) -> dict[str, Any]:
        model = load(self.path)
        part, found = cut(model, request, {port: it.values.dtype.name for port, it in ports.items()})
        part.write(folder)
        values.update(found)
        notes = graft_wires.notes(part, ports)
        summary = "\n".join([f"from {display_name(self.path)}", *notes])
        return {"kind": "graft", "summary": summary, "path": str(model.file), **model.checksums()}


def _variable(scope: Scope, weight: Weight, values: Values) -> Tensor:
    def first_value(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return values[weight.name]()

    if weight.trainable and weight.dtype != "float32" and scope.learns(weight.name):
        raise ValueError(f"{weight.name} is {weight.dtype}, and only float32 can be trained. Freeze it.")
    value = scope.variable(weight.name, weight.shape, first_value, dtype=weight.dtype, trainable=weight.trainable)
    return scope.resource(weight.name).handle if weight.is_resource else value
