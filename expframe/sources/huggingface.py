"""Fills a component from the safetensors of the Hugging Face model that its `path` names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast

import numpy as np

from expframe.config.model import ComponentConfig
from expframe.config.structure import Fraction
from expframe.contract import Component, Scope
from expframe.core import UserError, listing, naming_key, suggest
from expframe.data.corpus import Corpus
from expframe.data.vocabulary import Vocabulary
from expframe.files.digests import sha256_of
from expframe.files.inputs import files_in
from expframe.huggingface.architecture import Architecture
from expframe.huggingface.description import Description, GeneratorDescription
from expframe.huggingface.generators import OUTPUT_BIAS
from expframe.huggingface.model_files import ModelFiles, Origin
from expframe.huggingface.tensors import StoredTensor
from expframe.huggingface.tokenizer import ModelTokenizer, digest
from expframe.sources.base import Blocks, VariableSpec, WeightAssignment, WeightSource

KIND = "huggingface"
"""Of its record in run.json."""
RETRAINED = "retrained"
"""Marks that record in a fork of a run that has trained the weights, so that they are no longer the model's own."""

_UNUSED_SHOWN = 6

_D = TypeVar("_D", bound=Description)


@dataclass(frozen=True)
class HuggingFaceModel(Component, Generic[_D]):
    """A component that is a Hugging Face model. The run keeps all of that model but its weights."""

    description_class: ClassVar[type[Description]]

    path: str
    """`hf:NAME`, `hf:NAME@REVISION`, or a folder with config.json and safetensors."""
    dropout: Fraction | Literal["auto"] = "auto"
    """The rate of every dropout in it. `auto` takes each from the model's config."""

    def describe(self, scope: Scope) -> _D:
        def store(folder: Path) -> dict[str, Any]:
            with naming_key("", UserError, ValueError):
                description = self.description_class.store(self.path, folder)
            return {"kind": "architecture", "summary": str(description)} | _checksums(
                description.origin, files_in(folder)
            )

        return cast(_D, self.description_class.read(scope.stored(store)))

    @staticmethod
    def tokenizer_of(
        vocabulary: Vocabulary | None, port: str, description: Description, stack: Architecture, reserved: int = 0
    ) -> ModelTokenizer:
        """That of the text at a port, which leaves `reserved` positions of the stack free.

        Any other tokenizer's ids would look up the rows of unrelated tokens, and nothing would fail.
        """
        if vocabulary is None:
            raise ValueError(f"`{port}` must be wired to a text field.")
        tokenizer, key = vocabulary.subwords, f"data.fields.{vocabulary.name}.tokenizer"
        if not isinstance(tokenizer, ModelTokenizer) or description.tokens not in (None, digest(vocabulary.tokens)):
            raise ValueError(f"it needs the ids of its own tokenizer. Set {key}.pretrained={description.origin.pinned}")
        if len(vocabulary) > stack.rows:
            raise ValueError(f"it has rows for {stack.rows:,} tokens, and {key} has {len(vocabulary):,}.")
        if tokenizer.max_length > (limit := stack.max_length - reserved):
            raise ValueError(f"it takes at most {limit:,} tokens. Set {key}.max_length={limit}")
        return tokenizer


@dataclass(frozen=True)
class HuggingFaceGenerator(HuggingFaceModel[GeneratorDescription]):
    """A Hugging Face model that writes text."""

    description_class = GeneratorDescription

    label_smoothing: Fraction = 0.0
    """The fraction of each label's probability that is spread over all tokens, in training."""

    def decode_defaults(self, scope: Scope) -> Mapping[str, Any]:
        return self.describe(scope).generation.defaults


class HuggingFaceWeights(WeightSource):
    """The model's own weights, from the commit whose config the component has stored."""

    setting = "path"
    is_fallback = True

    def __init__(self, name: str, component: ComponentConfig, corpus: Corpus, seed: int, folder: Path) -> None:
        super().__init__(name, component, corpus, seed, folder)
        self._description_class = cast(type[HuggingFaceModel[Any]], component.cls).description_class

    @classmethod
    def recognise(cls, component: ComponentConfig) -> bool:
        return issubclass(component.cls, HuggingFaceModel)

    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        return None  # The model's config gives every shape.

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        if not variables:
            return WeightAssignment({}, {})
        key, description = f"model.{self.folder.name}.path", self._description_class.read(self.folder)
        origin = description.origin
        with naming_key(key):
            tensors = description.open_tensors(files := ModelFiles(origin.pinned))
        unused, weights = dict(tensors), {}
        for spec in variables:
            name = description.tensor_name(spec.local_name)
            if (tensor := unused.pop(name, None)) is None:
                if name == OUTPUT_BIAS:  # Most files leave out this buffer of zeros.
                    weights[spec.name] = partial(_zeros, spec)
                    continue
                raise UserError(f"{key}: {origin.location} lacks the tensor {name}. {suggest(name, unused)}")
            if not tensor.is_float:
                raise UserError(
                    f"{key}: {name} of {origin.location} is {tensor.dtype}. If the model is quantized, name the one "
                    "that it was made from."
                )
            is_transposed = description.is_transposed(spec.local_name)
            if (shape := tensor.shape[::-1] if is_transposed else tensor.shape) != spec.shape:
                raise spec.shape_error(f"{key}: the model's config does not fit its weights", name, shape)
            weights[spec.name] = partial(_blocks, tensor, spec, is_transposed)
        summary = f"{len(weights)} tensors from {origin.location}" + (f"@{origin.commit:.12}" if origin.commit else "")
        if unused:
            summary += f"\nnot used: {listing((tensor.key for tensor in unused.values()), _UNUSED_SHOWN)}"
        record = {"kind": KIND, "summary": summary, **asdict(origin), "unused": list(unused)}
        return WeightAssignment(weights, record | _checksums(origin, files.found))


def _checksums(origin: Origin, names: Iterable[str]) -> dict[str, Any]:
    """For the record of a model in a folder: the checksums of those of these files that it has. The hub has commits."""
    files = [] if origin.commit else [Path(origin.location, name) for name in names]
    checksums = {str(file): f"sha256:{sha256_of(file)}" for file in files if file.is_file()}
    return {"checksums": checksums} if checksums else {}


def _blocks(tensor: StoredTensor, spec: VariableSpec, is_transposed: bool) -> Blocks:
    if spec.is_table:
        return map(tensor.read, spec.row_ranges())
    return iter([tensor.read().T if is_transposed else tensor.read()])


def _zeros(spec: VariableSpec) -> Blocks:
    return iter([np.zeros(spec.shape, np.float32)])
