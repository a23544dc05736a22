"""A part of someone else's saved TensorFlow model."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from expframe.config.structure import Count
from expframe.contract import Component, Features, Scope
from expframe.core import Tensor
from expframe.files.locations import display_name
from expframe.graft.cutter import Cutter, WeightReaders
from expframe.graft.model_files import load_model
from expframe.graft.ports import adapt_inputs, adapt_outputs, describe_adaptations
from expframe.graft.subgraph import CutRequest, Subgraph
from expframe.graft.weights import Weight
from expframe.layers.feed_forward import is_adapted
from expframe.layers.handles import temporary_handle


@dataclass(frozen=True)
class Graft(Component):
    """Reuses a saved TensorFlow or Keras model without its code: the part from any of its tensors to any others.

    It always runs as in prediction. Its variables keep their names, so `freeze` can choose among them.
    """

    path: str
    """A .keras or .h5 file, a SavedModel, a frozen .pb or a checkpoint with its .meta: its folder, prefix or a file."""
    input_tensors: dict[str, str] = field(default_factory=dict)
    """The tensor, Keras layer or key in the signature that each port feeds. By default, the one named like the port."""
    output_tensors: dict[str, str] = field(default_factory=dict)
    """The tensor, Keras layer or key in the signature of each output. By default, the signature's outputs."""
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
        request = CutRequest(**{setting.name: getattr(self, setting.name) for setting in fields(CutRequest)})
        readers = WeightReaders()  # Filled on a first run, which is the only one that calls initializers.

        def store(folder: Path) -> dict[str, Any]:
            model = load_model(self.path)
            subgraph, found = Cutter(model, request, {port: x.values.dtype.name for port, x in ports.items()}).cut()
            subgraph.write(folder)
            readers.update(found)
            summary = "\n".join([f"from {display_name(self.path)}", *describe_adaptations(subgraph, ports)])
            return {"kind": "graft", "summary": summary, "path": str(model.graph_file), **model.checksums()}

        subgraph = Subgraph.read(scope.stored(store))
        if subgraph.request != request or subgraph.inputs.keys() != ports.keys():
            raise ValueError(
                "a fork or `from_run` keeps the graph that its run stored, so its ports and tensors cannot change."
            )
        weights = {tensor: _variable(scope, weight, readers) for tensor, weight in subgraph.weights.items()}
        fed = adapt_inputs(subgraph, ports, self.markers)
        batch_size = subgraph.fixed_batch_size if self.batch_size == "auto" else self.batch_size
        results = subgraph.apply({port: x.values for port, x in fed.items()}, weights, batch_size)
        return adapt_outputs(subgraph, results, fed.values(), self.output_shapes)


def _variable(scope: Scope, weight: Weight, readers: WeightReaders) -> Tensor:
    name, dtype = weight.name, weight.dtype
    if weight.trainable and dtype != "float32" and scope.learns(name):
        raise ValueError(f"{name} is {dtype}, and only float32 can be trained. Freeze it.")
    value = scope.variable(name, weight.shape, lambda *_: readers[name](), dtype=dtype, trainable=weight.trainable)
    if not weight.is_resource:
        return value
    # With LoRA the value is a sum, which no variable holds.
    return temporary_handle(value) if is_adapted(value) else scope.resource(name).handle
