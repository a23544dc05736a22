"""All the pretrained sources of a first run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from expframe.config.model import ComponentConfig, RunPart
from expframe.config.schema import Config
from expframe.core.errors import UserError
from expframe.data.corpus import Corpus
from expframe.data.vocabulary import Vocabulary
from expframe.files.atomic import copy_folder
from expframe.files.inputs import check_exists
from expframe.pretrained.arrays import Arrays
from expframe.pretrained.origins import Write
from expframe.pretrained.source import Blocks, Source, VariableSpec
from expframe.pretrained.warm_start import WarmStart
from expframe.pretrained.word_vectors import WordVectors
from expframe.runs.folder import RunFolder


def check_sources_exist(config: Config) -> None:
    named = {f"data.fields.{name}.vocab.path": it.vocab.path for name, it in config.data.fields.items()}
    for name, component in config.model.items():
        named |= {f"model.{name}.init.{key}": location for key, location in component.init.locations().items()}
    for key, location in named.items():
        try:
            if location:
                check_exists(location, models=key.endswith(".vectors"))
        except UserError as error:
            raise UserError(f"{key}: {error}") from error


class FirstValues:
    """The `Origins` of a first run. `folder` holds components' files until the run's own folder may be written."""

    def __init__(self, config: Config, corpus: Corpus, folder: Path) -> None:
        self.folder = folder
        self.values: dict[str, Callable[[], Blocks]] = {}
        self.records: dict[str, list[dict[str, Any]]] = {}
        self._config = config
        self._sources = {name: list(_sources(name, it, corpus, config.seed)) for name, it in config.model.items()}

    def shape(self, component: str, variable: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        return next(filter(None, (source.shape(variable, vocabulary) for source in self._sources[component])), None)

    def stored(self, component: str, write: Write) -> Path:
        folder = self.folder / component
        if not folder.exists() and (source := self._config.model[component].from_run):
            # What the other run was made from may be gone.
            part = RunPart.of(source)
            copy_folder(RunFolder(part.path).components / (part.name or component), folder)
        if not folder.exists():
            folder.mkdir()
            self.records[component] = [{"kind": "component", "summary": "pretrained", **write(folder)}]
        return folder

    def vectors_of(self, owner: str) -> WordVectors:
        """The vectors of the first component that reads a field with `owner`'s vocabulary."""
        fields = [name for name, it in self._config.data.fields.items() if owner in (name, it.vocab.same_as)]
        for name, component in self._config.model.items():
            reads = {wire.removeprefix("data.") for wire in component.inputs.values() if wire.startswith("data.")}
            for source in self._sources[name]:
                if isinstance(source, WordVectors) and {*reads, component.arguments.get("vocabulary")} & set(fields):
                    return source
        raise UserError(f"data.fields.{owner}.vocab.from_vectors needs an embedding of that field with init.vectors.")

    def bind(self, variables: Iterable[VariableSpec]) -> None:
        """Checks every source against the variables that were built, and notes which fills which."""
        variables, lacking = list(variables), dict[str, str]()
        for component, sources in self._sources.items():
            for source in sources:
                supply = source.supply([variable for variable in variables if variable.component == component])
                if twice := supply.values.keys() & self.values.keys():
                    raise UserError(f"model.{component}.init gives {min(twice)} two sources. Remove one.")
                self.values |= supply.values
                lacking |= supply.lacking
                if supply.record:
                    self.records.setdefault(component, []).append(supply.record | {"variables": list(supply.values)})
        for name, message in lacking.items():
            if name not in self.values:
                raise UserError(message)


def _sources(name: str, component: ComponentConfig, corpus: Corpus, seed: int) -> Iterator[Source]:
    if component.init.vectors:
        yield WordVectors(name, component.init, corpus, seed)
    if component.init.arrays:
        yield Arrays(name, component.init, seed)
    if component.init.checkpoint or component.from_run:
        yield WarmStart(name, component, seed)
