"""All of a pretrained model but its weights, which is what a run keeps beside its checkpoints."""

import json
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from expframe.core import UserError, listing
from expframe.huggingface.architecture import FAMILIES, Architecture
from expframe.huggingface.generation import Generation
from expframe.huggingface.generators import GENERATORS, OUTPUT_TABLE, Generator, GeneratorFamily
from expframe.huggingface.marian import MARIAN_FILES
from expframe.huggingface.model_files import ModelFiles, Origin, require_libraries
from expframe.huggingface.sentence_modules import Dense, Module, read_modules
from expframe.huggingface.tensors import StoredTensor, list_tensors
from expframe.huggingface.tokenizer import SETTINGS_FILES, tokens_digest

_ORIGIN = "origin.json"

_Self = TypeVar("_Self", bound="Description")


@dataclass(frozen=True)
class Description(ABC):
    origin: Origin
    tokens: str | None
    """A digest of its tokenizer's tokens, if it came with one."""

    @classmethod
    def of(cls: type[_Self], files: ModelFiles) -> _Self:
        require_libraries(files.location)
        parts = cls._read_parts(files)
        return cls(files.origin, tokens_digest(files), *parts)

    @classmethod
    def store(cls: type[_Self], location: str, folder: Path) -> _Self:
        """Copies a model's small files into a folder as they are, and notes where they came from."""
        description = cls.of(files := ModelFiles(location))
        for name in description.kept_files:
            files.find(name, optional=True)
        for name, path in files.found.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        (folder / _ORIGIN).write_text(json.dumps(asdict(description.origin) | {"tokens": description.tokens}))
        return description

    @classmethod
    def read(cls: type[_Self], folder: Path) -> _Self:
        """What `store` wrote."""
        files = ModelFiles(str(folder.absolute()))
        noted = files.json(_ORIGIN)
        return cls(Origin(noted["location"], noted["commit"]), noted["tokens"], *cls._read_parts(files))

    @property
    def kept_files(self) -> Sequence[str]:
        """What a run keeps besides the files that describing the model has read."""
        return SETTINGS_FILES

    def is_transposed(self, variable: str) -> bool:
        """Whether Hugging Face stores a variable's axes the other way round, as PyTorch does a kernel's."""
        return variable.endswith("kernel")

    @classmethod
    @abstractmethod
    def _read_parts(cls, files: ModelFiles) -> tuple[Any, ...]:
        """The subclass's own fields."""

    @abstractmethod
    def tensor_name(self, variable: str) -> str:
        """Hugging Face's name for one of our variables, in a model without a head."""

    @abstractmethod
    def open_tensors(self, files: ModelFiles) -> dict[str, StoredTensor]:
        """Every weight, by the name that `tensor_name` gives it, whatever class the model was saved from."""


@dataclass(frozen=True)
class EncoderDescription(Description):
    architecture: Architecture
    modules: list[Module]

    @classmethod
    def _read_parts(cls, files: ModelFiles) -> tuple[Any, ...]:
        return Architecture.read(files), read_modules(files)

    @property
    def dense_modules(self) -> list[Dense]:
        return [module for module in self.modules if isinstance(module, Dense)]

    def tensor_name(self, variable: str) -> str:
        """That of a Dense module begins with the module's folder."""
        part, _, role = variable.rpartition("/")
        for module in self.dense_modules:
            if module.name == part:
                return f"{module.folder}/linear.{'bias' if role == 'bias' else 'weight'}"
        return self.architecture.tensor_name(variable)

    def open_tensors(self, files: ModelFiles) -> dict[str, StoredTensor]:
        tensors, table = list_tensors(files), self.tensor_name("table")
        # A class with a head puts a prefix before the encoder's names, and `architectures` cannot be trusted to say so.
        prefix = min((tensor.key.removesuffix(table) for tensor in tensors if tensor.key.endswith(table)), default="")
        named = {_modern_name(tensor.key.removeprefix(prefix)): tensor for tensor in tensors}
        for module in self.dense_modules:
            named |= {f"{module.folder}/{tensor.key}": tensor for tensor in list_tensors(files, f"{module.folder}/")}
        return named

    def __str__(self) -> str:
        architecture = self.architecture
        size = f"{architecture.layers} layers of width {architecture.width}"
        return f"{FAMILIES[architecture.family].title}, {size}; {', '.join(map(str, self.modules))}"


@dataclass(frozen=True)
class GeneratorDescription(Description):
    generator: Generator
    generation: Generation

    @classmethod
    def _read_parts(cls, files: ModelFiles) -> tuple[Any, ...]:
        generator = Generator.read(files)
        return generator, Generation.read(files, generator.decoder.rows)

    @property
    def family(self) -> GeneratorFamily:
        return GENERATORS[self.generator.family]

    @property
    def kept_files(self) -> Sequence[str]:
        return (*SETTINGS_FILES, *(MARIAN_FILES if self.generator.family == "marian" else ()))

    def is_transposed(self, variable: str) -> bool:
        return self.family.transposes and super().is_transposed(variable)

    def tensor_name(self, variable: str) -> str:
        return self.generator.tensor_name(variable)

    def open_tensors(self, files: ModelFiles) -> dict[str, StoredTensor]:
        named = {tensor.key.removeprefix(self.family.prefix): tensor for tensor in list_tensors(files)}
        # A tied matrix is stored under any one of its names, or under several.
        table, copies = self.tensor_name("table"), ["decoder.embed_tokens.weight", "encoder.embed_tokens.weight"]
        copies += [OUTPUT_TABLE] if self.generator.tied else []
        if found := [named.pop(name) for name in (table, *copies) if name in named]:
            if other := next((copy for copy in found[1:] if not copy.begins_like(found[0])), None):
                raise UserError(
                    f"{other.key} of {files.location} differs from {found[0].key}, though its config.json ties them. "
                    "If the output layer is its own, set tie_word_embeddings to false there."
                )
            named[table] = found[0]
            named |= {} if self.generator.tied else {OUTPUT_TABLE: named.get(OUTPUT_TABLE, found[0])}
        return named

    def __str__(self) -> str:
        generator, generation = self.generator, self.generation
        layers = " + ".join(str(stack.layers) for stack in (generator.encoder, generator.decoder) if stack)
        lines = [f"{self.family.title}, {layers} layers of width {generator.decoder.width}"]
        if generation.defaults:
            lines.append(f"decode defaults to {listing(f'{k}={v}' for k, v in generation.defaults.items())}")
        if generation.ignored:
            lines.append(f"generation settings not used: {listing(generation.ignored)}")
        return "\n".join(lines)


def _modern_name(name: str) -> str:
    return re.sub(r"\.beta\Z", ".bias", re.sub(r"\.gamma\Z", ".weight", name))
