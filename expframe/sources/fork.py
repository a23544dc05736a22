"""What a fork needs from outside its parent's checkpoint: the first values of the rows that its vocabularies gain."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from expframe.config.schema import Config
from expframe.core import UserError
from expframe.data.corpus import Corpus
from expframe.data.fields import declare_fields
from expframe.data.vocabulary import Vocabulary
from expframe.files.inputs import check_exists
from expframe.runs import RunFolder
from expframe.sources.base import Blocks, VariableSpec
from expframe.sources.resources import StoredResources, is_extended, readers_of, with_words_of_sources
from expframe.sources.rows import MISSING, gather_rows
from expframe.sources.word_vectors import WordVectors

GrowRows = Callable[[np.ndarray], Blocks]
"""From a variable's value in the parent to its value in the fork, which has more rows."""


class ForkResources(StoredResources):
    """The parent's own resources, and the word vectors of a table that gains words. No other source is opened."""

    def __init__(self, parent: RunFolder, config: Config, corpus: Corpus) -> None:
        super().__init__(parent)
        self.grown: dict[str, GrowRows] = {}
        """After `bind`: for each variable that has rows for new words. Any other new rows come from an initializer."""
        self.records: dict[str, list[dict[str, Any]]] = {}
        """After `bind`: what run.json says of the vectors that were read."""
        self._config, self._fields = config, declare_fields(config.data)
        self._vectors = {
            name: WordVectors(name, component, corpus, config.seed, self.folder / name)
            for name, component in config.model.items()
            if WordVectors.recognise(component)
        }

    def extend_vocabulary(self, vocabulary: Vocabulary, count: int | Literal["all", "auto"]) -> Vocabulary:
        readers = (name for name in readers_of(self._config, vocabulary.name) if name in self._vectors)
        return with_words_of_sources(vocabulary, count, map(self._existing_vectors, readers))

    def bind(self, variables: Iterable[VariableSpec]) -> None:
        """Finds the variables that have gained words, and looks those words up in their component's vectors."""
        for spec in variables:
            before = self.shape(spec.component, spec.local_name, None)
            if spec.vocabulary is None or not before or before[0] >= spec.shape[0]:
                continue
            is_weight = spec.trainable and not spec.is_adapter and spec.dtype in ("float32", "float16")
            takes_vectors = spec.is_table and spec.component in self._vectors and is_extended(self._config, spec)
            # A new class begins as on a first run, where its bias is its share of the examples.
            if is_weight and (takes_vectors or not self._fields[spec.vocabulary.name].holds_classes):
                self.grown[spec.name] = self._with_new_words(spec, before[0], takes_vectors)

    def _with_new_words(self, spec: VariableSpec, kept: int, takes_vectors: bool) -> GrowRows:
        rows = np.r_[np.arange(kept), np.full(spec.shape[0] - kept, MISSING)]
        found = None
        if takes_vectors and not self._config.model[spec.component].init.width_only:
            found = self._existing_vectors(spec.component).supply_rows(spec, np.flatnonzero(rows == MISSING))
            self.records.setdefault(spec.component, []).append(found.record)

        def grow(value: np.ndarray) -> Blocks:
            blocks = gather_rows(spec, value.__getitem__, rows, self._config.seed)
            return found.over(blocks) if found else blocks

        return grow

    def _existing_vectors(self, component: str) -> WordVectors:
        source = self._vectors[component]
        for key, location in source.locations(source.init).items():
            try:
                check_exists(location, models=key == source.setting)
            except UserError as error:
                raise UserError(
                    f"model.{component}.init.{key}: {error}\nThe fork's new words take their rows from there. Name "
                    f"the file's place, or draw those rows at random with {source.key}=null"
                ) from error
        return source
