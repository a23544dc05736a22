"""Fills a component from the safetensors of the Hugging Face model that its `path` names."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from expframe.config.model import ComponentConfig
from expframe.contract import Component, Scope
from expframe.core import UserError, listing, naming_key, suggest
from expframe.data.vocabulary import Vocabulary
from expframe.huggingface.description import Description
from expframe.huggingface.model_files import ModelFiles
from expframe.huggingface.tensors import StoredTensor, open_tensors
from expframe.sources.base import Blocks, VariableSpec, WeightAssignment, WeightSource

KIND = "huggingface"
"""Of its record in run.json."""
RETRAINED = "retrained"
"""Marks that record in a fork of a run that has trained the weights, so that they are no longer the model's own."""

_UNUSED_SHOWN = 6


@dataclass(frozen=True)
class HuggingFaceModel(Component):
    """A component that is a Hugging Face model. The run keeps all of that model but its weights."""

    path: str
    """`hf:NAME`, `hf:NAME@REVISION`, or a folder with config.json and safetensors."""

    def describe(self, scope: Scope) -> Description:
        def store(folder: Path) -> dict[str, Any]:
            with naming_key("", UserError, ValueError):
                return {"kind": "architecture", "summary": str(Description.store(self.path, folder))}

        return Description.read(scope.stored(store))


class HuggingFaceWeights(WeightSource):
    """The model's own weights, from the commit whose config the component has stored."""

    setting = "path"
    is_fallback = True

    @classmethod
    def recognise(cls, component: ComponentConfig) -> bool:
        return issubclass(component.cls, HuggingFaceModel)

    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        return None  # The model's config gives every shape.

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        if not variables:
            return WeightAssignment({}, {})
        key, description = f"model.{self.folder.name}.path", Description.read(self.folder)
        origin = description.origin
        with naming_key(key):
            tensors = open_tensors(ModelFiles(origin.pinned), description)
        unused, weights = dict(tensors), {}
        for spec in variables:
            name = description.tensor_name(spec.local_name)
            if (tensor := unused.pop(name, None)) is None:
                raise UserError(f"{key}: {origin.location} lacks the tensor {name}. {suggest(name, unused)}")
            if not tensor.is_float:
                raise UserError(
                    f"{key}: {name} of {origin.location} is {tensor.dtype}. If the model is quantized, name the one "
                    "that it was made from."
                )
            if tensor.shape != (spec.shape if spec.is_table else spec.shape[::-1]):
                shape = tensor.shape if spec.is_table else tensor.shape[::-1]
                raise spec.shape_error(f"{key}: the model's config does not fit its weights", name, shape)
            weights[spec.name] = partial(_blocks, tensor, spec)
        summary = f"{len(weights)} tensors from {origin.location}" + (f"@{origin.commit:.12}" if origin.commit else "")
        if unused:
            summary += f"\nnot used: {listing((tensor.key for tensor in unused.values()), _UNUSED_SHOWN)}"
        record = {"kind": KIND, "summary": summary, **asdict(origin), "unused": list(unused)}
        return WeightAssignment(weights, record)


def _blocks(tensor: StoredTensor, spec: VariableSpec) -> Blocks:
    """PyTorch stores a kernel as [outputs, inputs]."""
    return map(tensor.read, spec.row_ranges()) if spec.is_table else iter([tensor.read().T])
