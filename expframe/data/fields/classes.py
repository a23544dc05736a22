"""The kinds `label` and `tags`, whose tokens are classes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from expframe.core import Tensor
from expframe.data.columns import Examples
from expframe.data.fields.base import FieldBatch, short_repr
from expframe.data.fields.tokens import TokenField, without_padding
from expframe.data.tokenizers import Tokenizer
from expframe.data.tokenizers.whitespace import WhitespaceTokenizer, replace_all
from expframe.data.vocabulary import SPECIALS, Vocabulary

# What pandas makes of whole numbers in a column that ever had a gap.
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


class ClassField(TokenField):
    """A field of classes. They are listed in their natural order, and whole numbers come back as ints."""

    holds_classes = True

    @property
    def specials(self) -> dict[str, str]:
        # A model must never predict "unknown", but it may be given a class that training lacked.
        return {} if self.config.answer else {"unk": SPECIALS["unk"]}

    def join_items(self, items: list[Any], value: Any) -> str:
        if not all(isinstance(item, str | int) for item in items):
            raise ValueError(f"must be a name or a whole number, not {short_repr(value)}")
        return " ".join(map(str, items))

    def fit_vocabulary(self, counts: Mapping[str, int]) -> Vocabulary:
        vocabulary = super().fit_vocabulary(counts)
        classes = vocabulary.tokens[len(self.specials) :]
        in_order = sorted(classes, key=int if _are_whole_numbers(classes) else str)
        return replace(vocabulary, tokens=[*self.specials.values(), *in_order])

    def decode(self, batch: FieldBatch) -> list[Any]:
        return [self._answer([self.vocabulary.tokens[row] for row in ids]) for ids in without_padding(batch)]

    def references(self, examples: Examples) -> list[Any]:
        return [self._answer(self.column(examples).tokens(row)) for row in examples.rows]

    def _answer(self, tokens: list[str]) -> Any:
        classes = [int(token) if self._is_numbered and _are_whole_numbers([token]) else token for token in tokens]
        return classes if self.is_sequence else next(iter(classes), "")

    @cached_property
    def _is_numbered(self) -> bool:
        return _are_whole_numbers(self.vocabulary.tokens)


class TagsField(ClassField):
    """A class for each token of a text, separated by spaces: ids [batch, time], with lengths."""

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return WhitespaceTokenizer(self.config)

    def join_items(self, items: list[Any], value: Any) -> str:
        text = super().join_items(items, value)
        if any(len(str(item).split()) != 1 for item in items):
            raise ValueError(f"must have tags of one word each, not {short_repr(value)}")
        return text


@dataclass(frozen=True)
class LabelField(ClassField):
    """One class for each example: ids [batch]."""

    shape: tuple[int | None, ...] = ()
    is_scalar = True

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return LabelTokenizer(self.config)

    def join_items(self, items: list[Any], value: Any) -> str:
        if len(items) != 1:
            raise ValueError(f"must be one label, not {len(items)} values. For one-hot rows, store their argmax")
        return super().join_items(items, value)


class LabelTokenizer(WhitespaceTokenizer):
    """Takes the whole text as one token, and 3.0 as the class 3."""

    def split(self, text: str) -> list[str]:
        label = " ".join(super().split(text))
        if whole := _WHOLE_FLOAT.fullmatch(label):
            return [whole[1]]
        return [label] if label else []

    def split_tensor(self, given: Tensor) -> Tensor:
        labels = replace_all(self.normalise_tensor(given), (r"^(-?\p{Nd}+)\.0+$", "\\1"))
        return Tokenizer.split_tensor(self, labels[:, None])


def _are_whole_numbers(tokens: Iterable[str]) -> bool:
    return all(re.fullmatch(r"0|-?[1-9][0-9]*", token) for token in tokens)
