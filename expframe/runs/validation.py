"""Refuses a typed setting that the rest of the config leaves without effect. A sweep over it would give copies."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from expframe.config.data import SPLITS
from expframe.config.overrides import Override
from expframe.config.schema import Config
from expframe.config.structure import structure
from expframe.config.tree import Tree, flatten
from expframe.core.errors import UserError
from expframe.files.locations import is_local


def reject_ineffective_overrides(overrides: Sequence[Override], config: Config) -> None:
    typed = flatten({override.key: override.value for override in overrides})
    paths = [it for split in SPLITS for it in getattr(config.data, split).values() if is_local(it)]
    if typed.get("data.root") and all(Path(it).is_absolute() for it in paths):
        raise UserError("data.root would have no effect, as no path in data.train, data.dev or data.test is relative.")
    for key, stronger, value in _overruled(config):
        # Whoever types both has seen both.
        if value and typed.get(key) is not None and stronger not in typed:
            raise UserError(f"{key} would have no effect, as {stronger} is {value}. Leave it out, or change that too.")


def _overruled(config: Config) -> Iterator[tuple[str, str, object]]:
    """Each key that another can overrule, that other, and its value if it does."""
    yield "train.batch_size", "train.batch_tokens", config.train.batch_tokens
    for name, field in config.data.fields.items():
        key = f"data.fields.{name}"
        yield f"{key}.vocab.min_count", f"{key}.tokenizer", field.tokenizer == "sentencepiece" and field.tokenizer
        for limit in ("min_count", "max_size"):
            yield f"{key}.vocab.{limit}", f"{key}.vocab.same_as", field.vocab.same_as
            yield f"{key}.vocab.{limit}", f"{key}.vocab.path", field.vocab.path


def validate(tree: Tree, overrides: Sequence[Override]) -> Config:
    config = structure(Config, tree)
    if config.train.batch_tokens and not any(it.kind in ("text", "tags") for it in config.data.fields.values()):
        raise UserError("train.batch_tokens needs a text field. Use train.batch_size.")
    reject_ineffective_overrides(overrides, config)
    return config
