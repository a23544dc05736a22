"""All the pretrained sources of a first run."""

from collections.abc import Callable, Iterable
from typing import Any

from expframe.config.schema import Config
from expframe.core.errors import UserError
from expframe.data.corpus import Corpus
from expframe.data.vocabulary import Vocabulary
from expframe.files.inputs import locate
from expframe.pretrained.source import Blocks, Source, VariableSpec
from expframe.pretrained.word_vectors import WordVectors


def check_sources_exist(config: Config) -> None:
    for name, component in config.model.items():
        for key, location in component.init.locations().items():
            try:
                locate(location)
            except UserError as error:
                raise UserError(f"model.{name}.init.{key}: {error}") from error


class FirstValues:
    def __init__(self, config: Config, corpus: Corpus) -> None:
        self._sources: dict[str, list[Source]] = {name: [] for name in config.model}
        for name, component in config.model.items():
            if component.init.vectors:
                self._sources[name].append(WordVectors(name, component.init, corpus, config.seed))
        self.values: dict[str, Callable[[], Blocks]] = {}
        self.records: dict[str, list[dict[str, Any]]] = {}

    def width(self, component: str, local_name: str, vocabulary: Vocabulary | None) -> int | None:
        widths = (source.width(local_name, vocabulary) for source in self._sources[component])
        return next(filter(None, widths), None)

    def bind(self, variables: Iterable[VariableSpec]) -> None:
        """Checks every source against the variables that were built, and notes which fills which."""
        variables = list(variables)
        for component, sources in self._sources.items():
            for source in sources:
                supply = source.supply([variable for variable in variables if variable.component == component])
                if twice := supply.values.keys() & self.values.keys():
                    raise UserError(f"model.{component}.init gives {min(twice)} two sources. Remove one.")
                self.values |= supply.values
                self.records.setdefault(component, []).append(supply.record | {"variables": list(supply.values)})
