"""Fields are the named parts of an example. To add a kind, subclass `Field` in a file of its own and list it below."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from expframe.config.data import DataConfig, FieldConfig
from expframe.core import choose
from expframe.data.columns import Examples
from expframe.data.fields.arrays import ArrayField, NumberField
from expframe.data.fields.base import Batch, ClassCounts, Field, FieldBatch, format_value
from expframe.data.fields.classes import LabelField, LabelsField, TagsField
from expframe.data.fields.tokens import TextField, TokenField
from expframe.data.vocabulary import Vocabulary

FIELD_KINDS: dict[str, type[Field]] = {
    "text": TextField,
    "label": LabelField,
    "labels": LabelsField,
    "tags": TagsField,
    "number": NumberField,
    "array": ArrayField,
}
"""By the name that `data.fields.<name>.kind` gives."""


def declare_field(name: str, config: FieldConfig) -> Field:
    """A field as its config declares it. It can read values, and needs `build_fields` to encode them."""
    return choose(FIELD_KINDS, config.kind, f"data.fields.{name}.kind")(name, config)


def declare_fields(data: DataConfig) -> dict[str, Field]:
    return {name: declare_field(name, config) for name, config in data.fields.items()}


def token_fields(fields: Mapping[str, Field]) -> dict[str, TokenField]:
    """The fields that have a vocabulary."""
    return {name: field for name, field in fields.items() if isinstance(field, TokenField)}


def with_class_counts(fields: Mapping[str, Field], train: Examples) -> dict[str, Field]:
    """The fields, of which each answer that holds classes knows how often these examples have them."""
    counted = dict(fields)
    for name, field in token_fields(fields).items():
        if field.holds_classes and field.config.answer:
            counts = field.column(train).counts(train.rows)
            by_class = tuple(counts.get(token, 0) for token in field.vocabulary.tokens)
            counted[name] = replace(field, counts=ClassCounts(by_class, len(train)))
    return counted


def build_fields(
    data: DataConfig, vocabulary_of: Callable[[TokenField], Vocabulary], complete: Callable[[Field], Field]
) -> dict[str, Field]:
    """The fields, ready to encode. A first run completes each by `fit`, and any later start by `restore`."""
    fields = declare_fields(data)
    with_tokens = token_fields(fields)
    vocabularies = {name: vocabulary_of(field) for name, field in with_tokens.items() if field.owner == name}
    fields |= {name: replace(field, vocabulary=vocabularies[field.owner]) for name, field in with_tokens.items()}
    return {name: complete(field) for name, field in fields.items()}
