"""Fields as the graph sees them: how examples become arrays, and arrays become answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from expframe.config.data import DataConfig, FieldConfig
from expframe.data.columns import TokenColumn
from expframe.data.examples import Examples
from expframe.data.tokenizers import tokenizer_for
from expframe.data.vocabulary import Vocabulary


class Values(NamedTuple):
    """One field of a batch."""

    values: np.ndarray
    lengths: np.ndarray | None = None


Batch = dict[str, Values]


@dataclass(frozen=True)
class Field:
    name: str
    config: FieldConfig
    vocabulary: Vocabulary

    def decode(self, batch: Values) -> list[Any]:
        """Predictions in the form that users write answers in."""
        assert batch.lengths is not None
        join, tokens = tokenizer_for(self.config).join, self.vocabulary.tokens
        return [join([tokens[i] for i in ids[:n]]) for ids, n in zip(batch.values, batch.lengths, strict=True)]

    def originals(self, examples: Examples) -> list[Any]:
        """The values as they were read: no word becomes unknown."""
        join, column = tokenizer_for(self.config).join, examples.columns[self.name]
        return [join(column.tokens(row)) for row in examples.rows]


def fields_of(data: DataConfig, vocabularies: Mapping[str, Vocabulary]) -> dict[str, Field]:
    return {name: Field(name, it, vocabularies[it.vocab.same_as or name]) for name, it in data.fields.items()}


class Encoder:
    """Makes batches of some examples."""

    def __init__(self, examples: Examples, fields: Mapping[str, Field]) -> None:
        self._examples = examples
        self._fields = fields
        self._recodes = {name: fields[name].vocabulary.lookup(it.types) for name, it in examples.columns.items()}

    def batch(self, indices: np.ndarray) -> Batch:
        rows = self._examples.rows[indices]
        return {name: self._values(name, column, rows) for name, column in self._examples.columns.items()}

    def _values(self, name: str, column: TokenColumn, rows: np.ndarray) -> Values:
        pad = self._fields[name].vocabulary.special("pad")
        return Values(column.padded(rows, self._recodes[name], pad), column.lengths[rows])
