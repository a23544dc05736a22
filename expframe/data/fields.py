"""Fields as the graph sees them: how examples become arrays, and arrays become answers."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from expframe.config.data import FieldConfig
from expframe.core.errors import UserError
from expframe.data import subwords
from expframe.data.columns import ArrayColumn, Examples, TokenColumn, blocks
from expframe.data.id_column import IdColumn
from expframe.data.tokenizers import tokenizer_for
from expframe.data.vocabulary import Vocabulary, are_whole_numbers


class FieldBatch(NamedTuple):
    """One field of a batch."""

    values: np.ndarray
    lengths: np.ndarray | None = None


Batch = dict[str, FieldBatch]
Encode = Callable[[np.ndarray], FieldBatch]
"""From the rows of some examples to their batch."""


@dataclass(frozen=True)
class TokenField:
    """Text or tags, as ids [batch, time] with lengths; or a label, as ids [batch]."""

    name: str
    config: FieldConfig
    vocabulary: Vocabulary
    dtype = "int32"

    @property
    def is_sequence(self) -> bool:
        return self.config.kind != "label"

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (None,) if self.is_sequence else ()

    def encoder(self, examples: Examples) -> Encode:
        ids = self.ids(examples)

        def encode(rows: np.ndarray) -> FieldBatch:
            return (
                FieldBatch(ids.padded(rows), ids.lengths[rows])
                if self.is_sequence
                else FieldBatch(ids.padded(rows)[:, 0])
            )

        return encode

    def facts(self) -> dict[str, Any]:
        words = self.vocabulary
        digest = words.subwords and hashlib.sha256(words.subwords.model).hexdigest()
        return {
            "owner": words.name,
            "size": len(words),
            "specials": dict(words.specials),
            "listed": words.listed,
            "subwords": digest,
        }

    def ids(self, examples: Examples) -> IdColumn:
        return IdColumn(self._column(examples), self.vocabulary)

    def decode(self, batch: FieldBatch) -> list[Any]:
        """Predictions in the form that users write answers in."""
        rows = batch.values.reshape(len(batch.values), -1)
        lengths = [rows.shape[1]] * len(rows) if batch.lengths is None else batch.lengths
        value = self._value if self.vocabulary.subwords is None else subwords.join
        return [value([self.vocabulary.tokens[i] for i in ids[:n]]) for ids, n in zip(rows, lengths, strict=True)]

    def references(self, examples: Examples) -> list[Any]:
        """The values as they were read: no word becomes unknown."""
        return [self._value(self._column(examples).tokens(row)) for row in examples.rows]

    def _value(self, tokens: list[str]) -> Any:
        if self.config.kind == "text":
            return tokenizer_for(self.config).join(tokens)
        classes = [int(it) if self._numbered and are_whole_numbers([it]) else it for it in tokens]
        return classes if self.is_sequence else next(iter(classes), "")

    @cached_property
    def _numbered(self) -> bool:
        return are_whole_numbers(self.vocabulary.tokens)

    def _column(self, examples: Examples) -> TokenColumn:
        return cast(TokenColumn, examples.columns[self.name])


@dataclass(frozen=True)
class ArrayField:
    """An array, as [batch, *shape]; or a number, as [batch, 1]."""

    name: str
    config: FieldConfig
    shape: tuple[int, ...]
    dtype: str
    vocabulary = None

    @classmethod
    def like(cls, name: str, config: FieldConfig, examples: Examples) -> "ArrayField":
        values = _array(examples, name)
        whole = config.kind == "array" and values.dtype.kind in "iu" and values.dtype.itemsize > 1
        return cls(
            name,
            config,
            values.shape[1:],
            ("int32" if whole else "float32") if config.dtype == "auto" else config.dtype,
        )

    def facts(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "dtype": self.dtype}

    @property
    def is_sequence(self) -> bool:
        return self.config.length is not None

    def encoder(self, examples: Examples) -> Encode:
        values, key = _array(examples, self.name), f"data.fields.{self.name}"
        if len(values) and values.shape[1:] != self.shape:
            raise UserError(f"{key} has shape {list(self.shape)} in training, and {list(values.shape[1:])} here.")
        if self.dtype == "int32" and not _fit_int32(values):
            raise UserError(f"{key} is int32, which cannot hold all its values. Train with {key}.dtype=float32.")
        if self.config.length is None:
            return lambda rows: FieldBatch(values[rows].astype(self.dtype))
        lengths = _array(examples, self.config.length)[:, 0]
        if not np.isin(lengths, np.arange(self.shape[0] + 1)).all():
            raise UserError(f"{key}.length: {self.config.length} must hold whole numbers from 0 to {self.shape[0]}.")
        return lambda rows: FieldBatch(values[rows].astype(self.dtype), lengths[rows].astype(np.int32))

    def decode(self, batch: FieldBatch) -> list[Any]:
        return batch.values.ravel().tolist() if self.config.kind == "number" else list(batch.values)

    def references(self, examples: Examples) -> list[Any]:
        return self.decode(FieldBatch(_array(examples, self.name)[examples.rows]))


def _array(examples: Examples, name: str) -> np.ndarray:
    return cast(ArrayColumn, examples.columns[name]).values


def _fit_int32(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return all((values[it] == values[it].astype(np.int32)).all() for it in blocks(len(values), values.size))


Field = TokenField | ArrayField


def format_value(value: Any) -> str:
    """A prediction as a line of text."""
    if isinstance(value, str):
        return value
    # Float32's shortest form, where Python's float would show seventeen digits.
    items = value if isinstance(value, list) else np.ravel(np.float32(value) if isinstance(value, float) else value)
    return " ".join(map(str, items))
