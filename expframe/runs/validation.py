"""The checks of a config that its schema cannot make, as they need the registries or the command's own words."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from expframe.config.data import SPLITS
from expframe.config.overrides import Override
from expframe.config.schema import Config
from expframe.config.structure import structure
from expframe.config.tree import Tree, flatten
from expframe.core.errors import UserError, choose
from expframe.data.fields import declare_fields, token_fields
from expframe.data.readers import format_names
from expframe.files.locations import is_local


def validate(tree: Tree, overrides: Sequence[Override]) -> Config:
    """The checked config of a composed tree."""
    config = structure(Config, tree)
    choose(dict.fromkeys(["auto", *format_names()]), config.data.format, "data.format")
    fields = declare_fields(config.data)
    for field in fields.values():
        field.check(fields)
    if config.train.batch_tokens and not any(field.is_sequence for field in token_fields(fields).values()):
        raise UserError("train.batch_tokens needs a text field. Use train.batch_size.")
    reject_ineffective_overrides(overrides, config)
    return config


def reject_ineffective_overrides(overrides: Sequence[Override], config: Config) -> None:
    """Refuses a typed setting that the rest of the config leaves without effect. A sweep over it would give copies."""
    typed = flatten({override.key: override.value for override in overrides})
    paths = [path for split in SPLITS for path in getattr(config.data, split).values() if is_local(path)]
    if typed.get("data.root") and all(Path(path).is_absolute() for path in paths):
        raise UserError("data.root would have no effect, as no path in data.train, data.dev or data.test is relative.")
    for key, stronger, value in _overridden_keys(config):
        # Allowed if the overriding key was also given.
        if value and typed.get(key) is not None and stronger not in typed:
            raise UserError(f"{key} would have no effect, as {stronger} is {value}. Leave it out, or change that too.")


def _overridden_keys(config: Config) -> Iterator[tuple[str, str, object]]:
    """Each key that another can override, that other key, and its value, which is true if it does."""
    yield "train.batch_size", "train.batch_tokens", config.train.batch_tokens
    for field in token_fields(declare_fields(config.data)).values():
        key, vocab = field.key, field.config.vocab
        for setting in field.tokenizer.ignored_settings:
            yield f"{key}.vocab.{setting}", f"{key}.tokenizer", field.config.tokenizer
        for setting in ("min_count", "max_size"):
            yield f"{key}.vocab.{setting}", f"{key}.vocab.same_as", vocab.same_as
            yield f"{key}.vocab.{setting}", f"{key}.vocab.path", vocab.path
