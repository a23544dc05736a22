"""What building a graph needs from outside its config: the sources on a first run, and after that the run folder."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from expframe.config.model import RunPart
from expframe.config.schema import Config
from expframe.core import UserError, listing, naming_key
from expframe.data.corpus import Corpus
from expframe.data.fields import Field, TokenField, build_fields
from expframe.data.new_tokens import describe_added, describe_unknown, with_new_tokens
from expframe.data.vocabulary import Vocabulary
from expframe.files.inputs import check_exists
from expframe.files.locations import display_name
from expframe.files.outputs import copy_folder
from expframe.files.text import read_word_list
from expframe.runs import RunFolder
from expframe.sources import sources_of
from expframe.sources.base import Blocks, VariableSpec, WeightAssignment, WeightSource
from expframe.sources.warm_start import WarmStart
from expframe.sources.word_vectors import WordVectors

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
        self.notes: dict[str, str] = {}
        """After `fit_fields`: for each field with an earlier vocabulary, what it has gained, or what it lacks."""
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
        return with_words_of_sources(vocabulary, count, self._sources_reading(vocabulary.name))

    def warm_started_field(self, field: TokenField) -> RunPart | None:
        """The field of another run that the components which read this one are warm-started with, if they are."""
        found: list[tuple[RunPart, TokenField]] = []
        for source in self._sources_reading(field.name):
            alike = [pair for pair in source.earlier_fields() if pair[1].holds_classes == field.holds_classes]
            found += [pair for pair in alike if pair[1].name == field.name] or alike
        if any(theirs.vocabulary.tokens != found[0][1].vocabulary.tokens for _, theirs in found[1:]):
            choices = listing(dict.fromkeys(f"{part.name} of {part.path}" for part, _ in found))
            raise UserError(
                f"{field.key}.vocab.extend: its components start from several vocabularies: {choices}. "
                f"Name the one to extend, as in {field.key}.from_run={{path: RUN, name: NAME}}."
            )
        return found[0][0] if found else None

    def bind(self, variables: Iterable[VariableSpec]) -> None:
        """Checks every source against the variables that were built, and notes which fills which."""
        variables, missing = [variable for variable in variables if not variable.is_adapter], dict[str, str]()
        new_rows = dict[str, np.ndarray]()
        for component, sources in self._sources.items():
            own = [variable for variable in variables if variable.component == component]
            fillers = self._fillers_of_new_rows(sources, own)
            for source in (source for source in sources if source not in fillers):
                taken = self.weights.keys() | missing.keys() if source.is_fallback else set()
                assignment = source.supply([variable for variable in own if variable.name not in taken])
                if twice := assignment.weights.keys() & self.weights.keys():
                    raise _two_sources_error(next(spec for spec in own if spec.name == min(twice)), sources)
                self._assign(component, assignment)
                missing |= assignment.missing
                new_rows |= assignment.new_rows
            for filler in fillers:
                self._fill_new_rows(filler, own, new_rows)
        for name, message in missing.items():
            if name not in self.weights:
                raise UserError(message)

    def _sources_reading(self, owner: str) -> list[WeightSource]:
        return [source for name in readers_of(self._config, owner) for source in self._sources[name]]

    def _assign(self, component: str, assignment: WeightAssignment) -> None:
        self.weights |= assignment.weights
        if assignment.record:
            self.records.setdefault(component, []).append(assignment.record | {"variables": list(assignment.weights)})

    def _fillers_of_new_rows(self, sources: list[WeightSource], own: list[VariableSpec]) -> list[WordVectors]:
        """Vectors that come after a warm start, and are only for the words that `vocab.extend` adds to its table."""
        tables = [spec for spec in own if spec.is_table]
        if len(tables) != 1 or not is_extended(self._config, tables[0]):
            return []
        return _vectors_beside_warm_start(sources)

    def _fill_new_rows(self, vectors: WordVectors, own: list[VariableSpec], new_rows: Mapping[str, np.ndarray]) -> None:
        table = next(spec for spec in own if spec.is_table)
        if (earlier := self.weights.get(table.name)) is None:
            self._assign(table.component, vectors.supply(own))
        elif table.name in new_rows:
            found = vectors.supply_rows(table, new_rows[table.name])
            self.weights[table.name] = lambda: found.over(earlier())
            self.records[table.component].append(found.record)


BuildResources = FirstRunResources | StoredResources
"""Answers the builder's questions about pretrained parts, so that it need not know whether this is a first run."""


def readers_of(config: Config, owner: str) -> list[str]:
    """The components that are given the vocabulary of field `owner`. One with `same_as` counts as its owner."""
    fields = {name for name, field in config.data.fields.items() if owner in (name, field.vocab.same_as)}
    readers = []
    for name, component in config.model.items():
        wired = {wire.removeprefix("data.") for wire in component.inputs.values() if wire.startswith("data.")}
        if fields & {*wired, component.arguments.get("vocabulary")}:
            readers.append(component.same_as or name)
    return list(dict.fromkeys(readers))


def is_extended(config: Config, variable: VariableSpec) -> bool:
    """Whether its rows are the tokens of a field that has `vocab.extend`."""
    return variable.vocabulary is not None and config.data.fields[variable.vocabulary.name].vocab.extend


def with_words_of_sources(
    vocabulary: Vocabulary, count: int | Literal["all", "auto"], sources: Iterable[WeightSource]
) -> Vocabulary:
    """Adds the words that `vocab.from_vectors` asks for, from the first source that has any."""
    wanted = _WORDS_FROM_VECTORS if count == "auto" else count
    for source in sources:
        if (extended := source.extend_vocabulary(vocabulary, wanted)) is not None:
            return extended
    if count == "auto":
        return vocabulary
    key = f"data.fields.{vocabulary.name}.vocab.from_vectors"
    raise UserError(f"{key} needs an embedding of that field with init.vectors.")


def _vectors_beside_warm_start(sources: list[WeightSource]) -> list[WordVectors]:
    if not any(isinstance(source, WarmStart) for source in sources):
        return []
    return [source for source in sources if isinstance(source, WordVectors) and not source.init.width_only]


def _two_sources_error(variable: VariableSpec, sources: list[WeightSource]) -> UserError:
    message = f"model.{variable.component}.init gives {variable.name} two sources. Remove one."
    if variable.is_table and (vocabulary := variable.vocabulary) and _vectors_beside_warm_start(sources):
        key = f"data.fields.{vocabulary.name}.vocab.extend"
        message += "" if vocabulary.subwords else f" To take only the new words' rows from the vectors, add {key}=true"
    return UserError(message)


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
    """The fields of a first run. A vocabulary comes from another run, from a word list, or from the corpus.

    With `vocab.extend`, the corpus's other tokens follow those of the run or the list.
    """

    def vocabulary_of(field: TokenField) -> Vocabulary:
        settings = field.config.vocab
        earlier, origin = _earlier_vocabulary(field, corpus, resources)
        if earlier is not None and not settings.extend:
            if field.config.from_run:
                resources.notes[field.name] = describe_unknown(field, earlier, corpus.counts(field.name), origin)
            return earlier
        counts = corpus.counts(field.name)
        vocabulary = field.fit_vocabulary(counts) if earlier is None else with_new_tokens(field, earlier, counts)
        if settings.from_vectors:
            vocabulary = resources.extend_vocabulary(vocabulary, settings.from_vectors)
        if len(vocabulary) == len(vocabulary.specials):
            raise UserError(field.explain_empty_vocabulary(corpus.train))
        if earlier is not None:
            resources.notes[field.name] = describe_added(field, earlier, vocabulary, origin)
        return vocabulary

    return build_fields(corpus.data, vocabulary_of, lambda field: field.fit(corpus.train))


def _earlier_vocabulary(
    field: TokenField, corpus: Corpus, resources: FirstRunResources
) -> tuple[Vocabulary | None, str]:
    """The vocabulary that a field begins with, if it has one, and where that is from."""
    settings = field.config.vocab
    if settings.path:
        words = read_word_list(settings.path, corpus.data.encoding)
        return field.vocabulary_from_list(words), display_name(settings.path)
    part = RunPart.of(field.config.from_run) if field.config.from_run else None
    if part is None and settings.extend:
        part = resources.warm_started_field(field)
    return (_vocabulary_from_run(field, part), part.path) if part else (None, "")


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
