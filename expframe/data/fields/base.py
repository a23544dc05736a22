"""The protocol of field kinds."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from expframe.config.data import FieldConfig, VocabConfig
from expframe.config.hydra_adapter import quoted
from expframe.core import Tensor, UserError, choose, shell_word
from expframe.data.columns import ColumnBuilder, Examples
from expframe.data.fields.details import Detail
from expframe.data.tokenizers import TOKENIZERS
from expframe.data.vocabulary import LookupTables, Vocabulary


class FieldBatch(NamedTuple):
    """One field of a batch: values [batch, ...], and for a padded sequence the true lengths [batch]."""

    values: np.ndarray
    lengths: np.ndarray | None = None

    @property
    def details(self) -> Mapping[str, Callable[[], np.ndarray]]:
        """What computes each of the field's `details` for this batch."""
        return {}


Batch = dict[str, FieldBatch]
Encode = Callable[[np.ndarray], FieldBatch]
"""From the rows of some examples to their batch."""


class ClassCounts(NamedTuple):
    """How often the training examples have each class, by its id, and how many examples there are."""

    by_class: tuple[int, ...]
    examples: int


@dataclass(frozen=True)
class Field(ABC):
    """Owns all that depends on a field's kind, from the raw value in a file to the answer of a SavedModel.

    A field is declared from its config alone, which is enough to read a corpus. A first run then fits it to the
    training examples and stores its `facts`, from which every later start restores it.
    """

    name: str
    config: FieldConfig
    shape: tuple[int | None, ...] = ()
    """Of one example in the graph, where None is a length that varies."""
    dtype: str = "float32"
    vocabulary: Vocabulary | None = None
    range: tuple[float, float] | None = None
    """The lowest and highest training value, for a kind that records them."""
    counts: ClassCounts | None = None
    """For classes, while a run trains."""

    is_text: ClassVar[bool] = False
    """Whether a value is free text, which may hold any mark that could also separate columns."""
    is_scalar: ClassVar[bool] = False
    """Whether a value is one class or number, which can stand before a text on its line."""
    holds_classes: ClassVar[bool] = False
    """Whether its ids are classes, which a classifier can choose among."""
    is_tags: ClassVar[bool] = False
    """Whether a value has a class for each word of a text."""
    is_label_set: ClassVar[bool] = False
    """Whether a value is any number of classes, in no order."""
    takes_array_settings: ClassVar[bool] = False
    """Whether `dtype` and `length` apply."""

    @property
    def key(self) -> str:
        return f"data.fields.{self.name}"

    @property
    def is_sequence(self) -> bool:
        """Whether its batches are padded, and come with lengths."""
        return None in self.shape

    @property
    def is_label(self) -> bool:
        """Whether a value is one class."""
        return self.holds_classes and self.is_scalar

    @property
    def holds_many_numbers(self) -> bool:
        """Whether a value is a list of numbers, which commas may separate."""
        return self.vocabulary is None and not self.is_scalar

    @property
    def details(self) -> tuple[Detail, ...]:
        """What it can tell a component besides its values and lengths."""
        return ()

    def check(self, fields: Mapping[str, "Field"]) -> None:
        """Refuses settings that do not fit this kind, or the other fields."""
        config, vocab = self.config, self.config.vocab
        if not self.takes_array_settings and (config.dtype != "auto" or config.length):
            raise UserError(f"{self.key}: `dtype` and `length` are for fields of kind array.")
        if self.vocabulary is None and vocab != VocabConfig():
            raise UserError(f"{self.key}: a field of kind {config.kind} has no `vocab`.")
        # Stored configs name a tokenizer for every kind, so one is refused only where it would have to learn.
        tokenizer = choose(TOKENIZERS, config.tokenizer_name, f"{self.key}.tokenizer")
        if tokenizer.is_pretrained and (not self.is_text or vocab.from_vectors or vocab.path):
            raise UserError(f"{self.key}: a pretrained tokenizer is for a text, and brings its own vocabulary.")
        if config.window and not (self.is_text and config.answer and len(fields) == 1):
            raise UserError(
                f"{self.key}: `window` is for a language model, whose only field is a text with `answer: true`."
            )
        if config.prefix and (config.answer or not tokenizer.is_pretrained):
            raise UserError(
                f"{self.key}: a `prefix` tells a pretrained model its task, so it is for an input that has a "
                f"pretrained tokenizer. Set {self.key}.prefix=null."
            )
        if tokenizer.learns_subwords and (not self.is_text or vocab.from_vectors or vocab.path):
            raise UserError(
                f"{self.key}: subwords are learned from a text, so they cannot come from `vocab.path` or vectors."
            )

    @abstractmethod
    def column_builder(self) -> ColumnBuilder: ...

    def is_ignored(self, value: Any) -> bool:
        """Whether a raw value is one that `ignore` lists."""
        return _plain_spelling(value) in self._ignored

    def advice_to_ignore(self, values: Iterable[str]) -> str:
        """The override that adds these values to `ignore`, as it is typed in a shell."""
        return shell_word(f"{self.key}.ignore=[{','.join(map(quoted, [*self.config.ignore, *values]))}]")

    @cached_property
    def _ignored(self) -> set[str]:
        return set(map(_plain_spelling, self.config.ignore))

    def fit(self, train: Examples) -> "Field":
        """The field with all that it learns from the training examples, besides its vocabulary."""
        return self

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What run.json keeps of the fitted field."""

    def restore(self, facts: Mapping[str, Any]) -> "Field":
        """The field as `fit` left it."""
        return self

    def save(self, folder: Path) -> None:  # noqa: B027
        """Writes the files that a run keeps for this field."""

    def assets(self) -> dict[str, bytes]:
        """The files that the caller of a SavedModel needs for this field, by name."""
        return {}

    @abstractmethod
    def encoder(self, examples: Examples) -> Encode:
        """Checks the field's column, and returns the function that makes batches of it."""

    @abstractmethod
    def decode(self, batch: FieldBatch) -> list[Any]:
        """Predictions, in the form in which users write answers."""

    @abstractmethod
    def references(self, examples: Examples) -> list[Any]:
        """The values as they were read, in the form that `decode` gives. No word has become unknown.

        A text that has several references is a `MultiReference`.
        """

    @abstractmethod
    def serving_spec(self, inputs: Mapping[str, "Field"]) -> tuple[str, list[int | None]]:
        """The type and shape in which a SavedModel with these inputs takes the field."""

    @abstractmethod
    def serving_input(self, given: Mapping[str, Tensor], tables: LookupTables) -> tuple[Tensor, Tensor | None]:
        """`encoder` in the graph: the values and lengths, from the tensors that the caller gives for all fields."""

    @abstractmethod
    def serving_output(self, values: Tensor, lengths: Tensor | None, tables: LookupTables) -> Tensor:
        """`decode` in the graph."""

    @property
    def serving_note(self) -> str:
        """What the caller of a SavedModel must know about the field, besides its type and shape."""
        return ""


def format_value(value: Any) -> str:
    """A prediction or a reference as a line of text."""
    if isinstance(value, str):
        return value
    if isinstance(value, frozenset):
        return ",".join(map(str, sorted(value, key=lambda name: (isinstance(name, str), name))))
    # Float32's shortest form, where Python's float would show seventeen digits.
    items = value if isinstance(value, list) else np.ravel(np.float32(value) if isinstance(value, float) else value)
    return " ".join(map(str, items))


def _plain_spelling(value: Any) -> str:
    """A raw value as text, spelt alike whether it has been through JSON, YAML or pandas."""
    text = "null" if value is None else " ".join(str(value).split())
    return text.lower() if text.lower() in ("nan", "null", "true", "false") else re.sub(r"(?<=\d)\.0+\Z", "", text)


def short_repr(value: Any) -> str:
    """A raw value, for an error message."""
    return f"{value.tolist() if isinstance(value, np.ndarray | np.generic) else value!r:.60}"
