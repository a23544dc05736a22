"""What a graph needs to know of pretrained sources while it is built."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from expframe.config.data import TOKEN_KINDS
from expframe.config.model import ComponentConfig, RunPart
from expframe.config.schema import Config
from expframe.core.errors import UserError
from expframe.data.corpus import Corpus
from expframe.data.fields import ArrayField, Field, TokenField
from expframe.data.vocabulary import Vocabulary
from expframe.files.inputs import check_exists
from expframe.files.outputs import copy_folder
from expframe.runs.fields import load_vocabulary
from expframe.runs.folder import RunFolder
from expframe.sources.arrays import Arrays
from expframe.sources.base import Blocks, VariableSpec, WeightSource
from expframe.sources.rows import read_word_list
from expframe.sources.warm_start import WarmStart
from expframe.sources.word_vectors import WordVectors

Write = Callable[[Path], Mapping[str, Any]]


class BuildResources(Protocol):
    """On a first run the sources answer. Ever after, the run folder does."""

    folder: Path
    """Holds a folder for each component that stores files."""

    def shape(self, component: str, variable: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        """The shape that a table's source gives it."""

    def stored(self, component: str, write: Write) -> Path:
        """A component's folder, which `write` fills if this is the first run."""


class StoredResources:
    def __init__(self, run: RunFolder) -> None:
        self.folder = run.components
        self._variables = run.manifest().variables

    def shape(self, component: str, variable: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        return self._variables.get(f"{component}/{variable}", {}).get("shape")

    def stored(self, component: str, write: Write) -> Path:
        if not (self.folder / component).is_dir():
            raise UserError(f"{self.folder / component} is missing, and model.{component} cannot be built without it.")
        return self.folder / component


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


class FirstRunResources:
    """The `Origins` of a first run. `folder` holds components' files until the run's own folder may be written."""

    def __init__(self, config: Config, corpus: Corpus, folder: Path) -> None:
        self.folder = folder
        self.weights: dict[str, Callable[[], Blocks]] = {}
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
                if twice := supply.values.keys() & self.weights.keys():
                    raise UserError(f"model.{component}.init gives {min(twice)} two sources. Remove one.")
                self.weights |= supply.values
                lacking |= supply.lacking
                if supply.record:
                    self.records.setdefault(component, []).append(supply.record | {"variables": list(supply.values)})
        for name, message in lacking.items():
            if name not in self.weights:
                raise UserError(message)


def _sources(name: str, component: ComponentConfig, corpus: Corpus, seed: int) -> Iterator[WeightSource]:
    if component.init.vectors:
        yield WordVectors(name, component.init, corpus, seed)
    if component.init.arrays:
        yield Arrays(name, component.init, seed)
    if component.init.checkpoint or component.from_run:
        yield WarmStart(name, component, seed)


def fit_fields(corpus: Corpus, sources: FirstRunResources) -> dict[str, Field]:
    vocabularies = {name: _vocabulary(name, corpus, sources) for name in corpus.data.vocabulary_owners}
    return {
        name: TokenField(name, config, vocabularies[config.vocab.same_as or name])
        if config.kind in TOKEN_KINDS
        else ArrayField.like(name, config, corpus.train)
        for name, config in corpus.data.fields.items()
    }


def _vocabulary(name: str, corpus: Corpus, sources: FirstRunResources) -> Vocabulary:
    field = corpus.data.fields[name]
    if field.from_run:
        part = RunPart.of(field.from_run)
        taken = load_vocabulary(RunFolder(part.path), part.name or name)
        if (taken.subwords is not None) != (field.tokenizer == "sentencepiece"):
            units, tokenizer = ("subwords", "sentencepiece") if taken.subwords else ("no subwords", "what that run has")
            raise UserError(
                f"data.fields.{name}.tokenizer is {field.tokenizer}, and the vocabulary of {part.path} has {units}. "
                f"Set it to {tokenizer}."
            )
        return replace(taken, name=name)
    if field.vocab.path:
        return Vocabulary.from_list(name, read_word_list(field.vocab.path, corpus.data.encoding), field)
    vocabulary = Vocabulary.from_counts(name, corpus.counts(name), field)
    if field.vocab.from_vectors:
        return sources.vectors_of(name).extend(vocabulary, field.vocab.from_vectors)
    if len(vocabulary) == len(vocabulary.specials):
        raise UserError(
            f"no token of field {name} occurs {field.vocab.min_count} times, so its vocabulary is empty. "
            f"Add data.fields.{name}.vocab.min_count=1, or give more data."
        )
    return vocabulary
