"""Stores the fitted fields in a run folder, and restores them. run.json has their facts, and vocab/ their files."""

from collections.abc import Mapping
from dataclasses import replace

from expframe.config.data import DataConfig, FieldConfig
from expframe.config.structure import structure
from expframe.config.tree import lookup
from expframe.core.errors import UserError
from expframe.data.fields import Field, TokenField, build_fields, declare_field
from expframe.runs.folder import RunFolder

_FOLDER = "vocab"


def save_fields(run: RunFolder, fields: Mapping[str, Field]) -> None:
    for field in fields.values():
        field.save(run.path / _FOLDER)


def load_fields(run: RunFolder, data: DataConfig) -> dict[str, Field]:
    facts = run.manifest().fields
    return build_fields(
        data,
        lambda field: field.load_vocabulary(run.path / _FOLDER, facts[field.name]),
        lambda field: field.restore(facts[field.name]),
    )


def load_token_field(run: RunFolder, name: str) -> TokenField:
    """One field with its vocabulary, as the run's own config declares it."""
    key = f"data.fields.{name}"
    field = declare_field(name, structure(FieldConfig, lookup(run.config(), key), key))
    if not isinstance(field, TokenField):
        raise UserError(f"field {name} of {run} is of kind {field.config.kind}, and has no vocabulary.")
    return replace(field, vocabulary=field.load_vocabulary(run.path / _FOLDER, run.manifest().fields[name]))
