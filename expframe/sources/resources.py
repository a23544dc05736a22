"""What building a graph needs from outside its config: the sources on a first run, and after that the run folder."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from expframe.config.model import RunPart
from expframe.config.schema import Config
from expframe.core import UserError, naming_key
from expframe.data.corpus import Corpus
from expframe.data.fields import Field, TokenField, build_fields
from expframe.data.vocabulary import Vocabulary
from expframe.files.inputs import check_exists
from expframe.files.outputs import copy_folder
from expframe.files.text import read_word_list
from expframe.runs import RunFolder
from expframe.sources import sources_of
from expframe.sources.base import Blocks, VariableSpec

WriteFiles = Callable[[Path], Mapping[str, Any]]
"""Fills a component's folder, and returns what run.json should say of its source."""

_WORDS_FROM_VECTORS = 100_000


class StoredResources:
    """The resources of a restore or a fork. They come from the run folder, as the sources may be gone."""

    def __init__(self, run: RunFolder) -> None:
        self.folder = run.components
        self._variables = run.manifest().variables

    def shape(self, component: str, variable: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        return self._variables.get(f"{component}/{variable}", {}).get("shape")

    def stored(self, component: str, write: WriteFiles) -> Path:
        if not (self.folder / component).is_dir():
            raise UserError(f"{self.folder / component} is missing, and model.{component} cannot be built without it.")
        return self.folder / component


class FirstRunResources:
    """The resources of a first run: every component's weight sources, opened."""

    def __init__(self, config: Config, corpus: Corpus, folder: Path) -> None:
        """`folder` holds the components' files until the run's own folder may be written."""
        self.folder = folder
        self.weights: dict[str, Callable[[], Blocks]] = {}
        """After `bind`: the initial weights of each variable that a source fills."""
        self.records: dict[str, list[dict[str, Any]]] = {}
        """After `bind`: what run.json says of each component's sources."""
        self._config = config
        self._sources = {
            name: [source(name, component, corpus, config.seed, folder / name) for source in sources_of(component)]
            for name, component in config.model.items()
        }

    def shape(self, component: str, variable: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        """The shape that a table's source gives it."""
        return next(filter(None, (source.shape(variable, vocabulary) for source in self._sources[component])), None)

    def stored(self, component: str, write: WriteFiles) -> Path:
        """The folder in which a component keeps its own files, which `write` fills."""
        folder = self.folder / component
        if not folder.exists() and (from_run := self._config.model[component].from_run):
            # What the other run was made from may be gone.
            part = RunPart.of(from_run)
            copy_folder(RunFolder(part.path).components / (part.name or component), folder)
        if not folder.exists():
            folder.mkdir()
            self.records[component] = [{"kind": "component", "summary": "pretrained", **write(folder)}]
        return folder

    def extend_vocabulary(self, vocabulary: Vocabulary, count: int | Literal["all", "auto"]) -> Vocabulary:
        """Adds words from the first source that has any, among those of the components that read the vocabulary."""
        owner, wanted = vocabulary.name, _WORDS_FROM_VECTORS if count == "auto" else count
        fields = {name for name, field in self._config.data.fields.items() if owner in (name, field.vocab.same_as)}
        for name, component in self._config.model.items():
            wired = {wire.removeprefix("data.") for wire in component.inputs.values() if wire.startswith("data.")}
            for source in self._sources[name] if fields & {*wired, component.arguments.get("vocabulary")} else ():
                if (extended := source.extend_vocabulary(vocabulary, wanted)) is not None:
                    return extended
        if count == "auto":
            return vocabulary
        raise UserError(f"data.fields.{owner}.vocab.from_vectors needs an embedding of that field with init.vectors.")

    def bind(self, variables: Iterable[VariableSpec]) -> None:
        """Checks every source against the variables that were built, and notes which fills which."""
        variables, missing = [variable for variable in variables if not variable.is_adapter], dict[str, str]()
        for component, sources in self._sources.items():
            for source in sources:
                taken = self.weights.keys() | missing.keys() if source.is_fallback else set()
                own = [variable for variable in variables if variable.component == component]
                assignment = source.supply([variable for variable in own if variable.name not in taken])
                if twice := assignment.weights.keys() & self.weights.keys():
                    raise UserError(f"model.{component}.init gives {min(twice)} two sources. Remove one.")
                self.weights |= assignment.weights
                missing |= assignment.missing
                if assignment.record:
                    record = assignment.record | {"variables": list(assignment.weights)}
                    self.records.setdefault(component, []).append(record)
        for name, message in missing.items():
            if name not in self.weights:
                raise UserError(message)


BuildResources = FirstRunResources | StoredResources
"""Answers the builder's questions about pretrained parts, so that it need not know whether this is a first run."""


def check_sources_exist(config: Config) -> None:
    """Refuses a missing file at once, and not after a large corpus has been read."""
    for name, field in config.data.fields.items():
        if field.vocab.path:
            with naming_key(f"data.fields.{name}.vocab.path"):
                check_exists(field.vocab.path, models=False)
    for name, component in config.model.items():
        for source in sources_of(component):
            for key, location in source.locations(component.init).items():
                with naming_key(f"model.{name}.init.{key}"):
                    check_exists(location, models=source.takes_hub_models and key == source.setting)


def fit_fields(corpus: Corpus, resources: FirstRunResources) -> dict[str, Field]:
    """The fields of a first run. A vocabulary comes from another run, from a word list, or from the corpus."""

    def vocabulary_of(field: TokenField) -> Vocabulary:
        settings = field.config.vocab
        if field.config.from_run:
            return _vocabulary_from_run(field, RunPart.of(field.config.from_run))
        if settings.path:
            return field.vocabulary_from_list(read_word_list(settings.path, corpus.data.encoding))
        vocabulary = field.fit_vocabulary(corpus.counts(field.name))
        if settings.from_vectors:
            vocabulary = resources.extend_vocabulary(vocabulary, settings.from_vectors)
        if len(vocabulary) == len(vocabulary.specials):
            raise UserError(field.explain_empty_vocabulary(corpus.train))
        return vocabulary

    return build_fields(corpus.data, vocabulary_of, lambda field: field.fit(corpus.train))


def _vocabulary_from_run(field: TokenField, part: RunPart) -> Vocabulary:
    theirs = RunFolder(part.path).load_token_field(part.name or field.name)
    if (vocabulary := field.tokenizer.adopt(theirs.vocabulary, theirs.tokenizer)) is None:
        if field.tokenizer.is_pretrained and theirs.tokenizer.is_pretrained:
            raise UserError(f"{field.key}.lowercase is part of the tokenizer that {part.path} keeps. Leave it out.")
        raise UserError(
            f"{field.key}.tokenizer is {field.config.tokenizer}, and the vocabulary of {part.path} has "
            f"{'subwords' if theirs.tokenizer.learns_subwords else 'no subwords'}. Set it to {theirs.config.tokenizer}."
        )
    return replace(vocabulary, name=field.name)
