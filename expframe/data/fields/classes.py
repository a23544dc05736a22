"""The kinds `label`, `labels` and `tags`, whose tokens are classes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from expframe.core import Tensor, UserError, tf
from expframe.data.columns import Examples
from expframe.data.fields.base import Field, FieldBatch, short_repr
from expframe.data.fields.tokens import TokenField, without_padding
from expframe.data.tokenizers import Tokenizer
from expframe.data.tokenizers.whitespace import WhitespaceTokenizer, replace_all
from expframe.data.vocabulary import SPECIALS, Vocabulary

# What pandas makes of whole numbers in a column that ever had a gap.
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
LABEL_SEPARATOR = re.compile("[,;|]")
# A list of labels as Python and pandas write it into a cell: ['joy', 'love'].
_PRINTED_LIST = re.compile(r"\s*\[(.*)\]\s*", re.DOTALL)
_INDICATOR = re.compile(r"[01](\.0*)?|true|false", re.IGNORECASE)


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

    @property
    def classes(self) -> list[Any]:
        """By id, as answers name them."""
        return self._named(self.vocabulary.tokens)

    def _answer(self, tokens: list[str]) -> Any:
        return self._named(tokens) if self.is_sequence else next(iter(self._named(tokens)), "")

    def _named(self, tokens: Iterable[str]) -> list[Any]:
        return [int(token) if self._is_numbered and _are_whole_numbers([token]) else token for token in tokens]

    @cached_property
    def _is_numbered(self) -> bool:
        return _are_whole_numbers(self.vocabulary.tokens)


class TagsField(ClassField):
    """A class for each token of a text, separated by spaces: ids [batch, time], with lengths."""

    is_tags = True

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
            raise ValueError(
                f"must be one label, not {len(items)} values. For any number of labels, add {self.key}.kind=labels. "
                "For one-hot rows, store their argmax"
            )
        return super().join_items(items, value)


class LabelsField(ClassField):
    """Any number of classes, as a list or separated by `,`, `;` or `|`: ids [batch, n], with lengths."""

    is_label_set = True

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return LabelSetTokenizer(self.config)

    def check(self, fields: Mapping[str, Field]) -> None:
        super().check(fields)
        if not self.config.answer:
            raise UserError(f"{self.key}: a field of kind labels is for a head to predict. Add {self.key}.answer=true.")

    def join_items(self, items: list[Any], value: Any) -> str:
        super().join_items(items, value)
        if name := next((item for item in map(str, items) if LABEL_SEPARATOR.search(item)), None):
            raise ValueError(f"has the label {short_repr(name)}, and `,`, `;` and `|` separate labels. Rename it")
        return ",".join(map(str, items))

    def _answer(self, tokens: list[str]) -> frozenset[Any]:
        return frozenset(self._named(tokens))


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


class LabelSetTokenizer(WhitespaceTokenizer):
    """Gives each label of a text once, in alphabetical order, so that the way they are listed makes no difference."""

    def split(self, text: str) -> list[str]:
        if printed := _PRINTED_LIST.fullmatch(text):
            # NumPy prints no commas between the items.
            text = re.sub(r"""(?<=['"\d.])\s+(?=['"\d])""", ",", printed[1])
        parts = [part.strip().strip("'\"" if printed else "") for part in LABEL_SEPARATOR.split(text)]
        if len(parts) > 1 and all(map(_INDICATOR.fullmatch, parts)):
            parts = _present_labels(parts)
        return sorted({label for part in parts for label in LabelTokenizer(self.config).split(part)})

    def join(self, tokens: Sequence[str]) -> str:
        return ",".join(tokens)

    def join_tensor(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        return tf.strings.reduce_join(tf.RaggedTensor.from_tensor(tokens, lengths), axis=1, separator=",")


def _present_labels(parts: list[str]) -> list[str]:
    """The labels that a row of 0s and 1s stands for: with three or more, the places of the 1s, counted from 0."""
    is_present = [part[0] in "1tT" for part in parts]
    if len(parts) > 2:
        return [str(place) for place, present in enumerate(is_present) if present]
    if is_present[0] == is_present[1] or parts[0].isalpha():
        raise ValueError(
            f"is {', '.join(parts)}, but two such values could also be the labels 0 and 1. Give the labels' names, or "
            "a column for each label"
        )
    return parts


def _are_whole_numbers(tokens: Iterable[str]) -> bool:
    return all(re.fullmatch(r"0|-?[1-9][0-9]*", token) for token in tokens)
