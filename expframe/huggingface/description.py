"""All of an encoder but its weights, which is what a run keeps beside its checkpoints."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from expframe.huggingface.architecture import FAMILIES, Architecture
from expframe.huggingface.model_files import ModelFiles, Origin, require_libraries
from expframe.huggingface.sentence_modules import Dense, Module, read_modules
from expframe.huggingface.tokenizer import SETTINGS_FILES, tokens_digest

_ORIGIN = "origin.json"


@dataclass(frozen=True)
class Description:
    architecture: Architecture
    modules: list[Module]
    origin: Origin
    tokens: str | None
    """A digest of its tokenizer's tokens, if it came with one."""

    @classmethod
    def of(cls, files: ModelFiles) -> "Description":
        require_libraries(files.location)
        return cls(Architecture.read(files), read_modules(files), files.origin, tokens_digest(files))

    @classmethod
    def store(cls, location: str, folder: Path) -> "Description":
        """Copies a model's small files into a folder as they are, and notes where they came from."""
        description = cls.of(files := ModelFiles(location))
        for name in SETTINGS_FILES:
            files.find(name, optional=True)
        for name, path in files.found.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        (folder / _ORIGIN).write_text(json.dumps(asdict(description.origin) | {"tokens": description.tokens}))
        return description

    @classmethod
    def read(cls, folder: Path) -> "Description":
        """What `store` wrote."""
        files = ModelFiles(str(folder.absolute()))
        noted = files.json(_ORIGIN)
        origin = Origin(noted["location"], noted["commit"])
        return cls(Architecture.read(files), read_modules(files), origin, noted["tokens"])

    @property
    def dense_modules(self) -> list[Dense]:
        return [module for module in self.modules if isinstance(module, Dense)]

    def tensor_name(self, variable: str) -> str:
        """Hugging Face's name for one of our variables. That of a Dense module begins with the module's folder."""
        part, _, role = variable.rpartition("/")
        for module in self.dense_modules:
            if module.name == part:
                return f"{module.folder}/linear.{'bias' if role == 'bias' else 'weight'}"
        return self.architecture.tensor_name(variable)

    def __str__(self) -> str:
        architecture = self.architecture
        size = f"{architecture.layers} layers of width {architecture.width}"
        return f"{FAMILIES[architecture.family].title}, {size}; {', '.join(map(str, self.modules))}"
