"""Reads a text answer whose values may be lists: of the tokens of one text, or of several references."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import regex

from expframe.config.hydra_adapter import quoted
from expframe.core import shell_word
from expframe.data.columns import ColumnBuilder, OtherReferences, TokenColumn
from expframe.data.fields.base import Field, short_repr
from expframe.data.references import MultiReference, all_references, as_answer

# Longer than nearly all words of these scripts. Thai and its neighbours spell a word with more letters.
UNSPACED_PHRASE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]{5}|\p{Line_Break=Complex_Context}{12}")

_WHOLE_TEXT = regex.compile(rf"\S\s+\S|\w\w\p{{Sentence_Terminal}}\Z|{UNSPACED_PHRASE.pattern}")
_SAMPLE_SIZE = 200


def are_texts(items: Sequence[Any]) -> bool:
    """A list of tokens has a phrase or an abbreviation here and there, but not in most of its items."""
    found = [not isinstance(item, str) or bool(_WHOLE_TEXT.search(item)) for item in items if item]
    return 2 * sum(found) > len(found)


def are_references(lists: Sequence[Sequence[Any]]) -> bool:
    """Whether most of a column's lists hold texts. It is one decision, so `["Yes", "Sure"]` is read as the rest are."""
    votes = [are_texts(items) for items in lists if len(items) > 1]
    return 2 * sum(votes) > len(votes)


class AnswerColumnBuilder(ColumnBuilder):
    """Gathers the first reference of each example as the column, and any others beside it.

    From the first list of several items on, it holds a sample of values back, which decide what such lists mean.
    """

    def __init__(self, field: Field, new_builder: Callable[[], ColumnBuilder]) -> None:
        self._field, self._first, self._others = field, new_builder(), new_builder()
        self._new_builder = new_builder
        self._rows, self._count = array("q"), 0
        self._sample: list[Any] = []
        self._are_references: bool | None = None
        self._split_list: list[Any] = []
        self._split_count = 0

    def read_literally(self) -> None:
        self._are_references = False

    def add(self, value: Any) -> None:
        value = list(value) if isinstance(value, tuple) else value
        if self._are_references is not None or not (self._sample or (isinstance(value, list) and len(value) > 1)):
            self._add(value)
            return
        # An error must come now, while the reader is still at this line.
        for item in value if _is_nested(value) else [value]:
            self._new_builder().add(item)
        self._sample.append(value)
        if len(self._sample) == _SAMPLE_SIZE:
            self._decide()

    def finish(self) -> TokenColumn:
        self._decide()
        first, others = (cast(TokenColumn, builder.finish()) for builder in (self._first, self._others))
        return replace(first, others=OtherReferences(others, np.asarray(self._rows, np.int64))) if self._rows else first

    def warnings(self) -> list[str]:
        self._decide()
        if not self._split_count:
            return self._first.warnings()
        column = self._field.config.column or self._field.name
        joining = shell_word(f"{self._field.key}.column=[{quoted(column) if isinstance(column, str) else column}]")
        return [
            f"is a list of texts in {self._split_count:,} of the examples, such as {short_repr(self._split_list)}. "
            f"They are read as several references, of which the loss uses the first. If they are parts of one text, "
            f"add {joining}"
        ]

    def _decide(self) -> None:
        if sample := self._sample:
            self._are_references = are_references([value for value in sample if isinstance(value, list)])
            self._sample = []
            for value in sample:
                self._add(value)

    def _add(self, value: Any) -> None:
        others: Sequence[Any] = ()
        if isinstance(value, list) and (self._are_references or _is_nested(value)):
            if len(value) > 1:
                self._split_list, self._split_count = self._split_list or value, self._split_count + 1
            value = as_answer(map(_as_text, value))
        if isinstance(value, MultiReference):
            value, *others = all_references(value)
        self._first.add(value)
        for other in others:
            self._others.add(other)
            self._rows.append(self._count)
        self._count += 1


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, list) for item in value)


def _as_text(reference: Any) -> str:
    """Of a text, or of a list of its tokens."""
    tokens = reference if isinstance(reference, list) else [reference]
    tokens = [token.decode() if isinstance(token, bytes) else token for token in tokens]
    if not all(isinstance(token, str) for token in tokens):
        raise ValueError(f"must be text, not {short_repr(reference)}")
    return " ".join(tokens)
