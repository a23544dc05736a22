"""Finds the runs that `ensemble` names, and refuses one whose examples and answers are not those of the first."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from expframe.config.schema import Config
from expframe.config.structure import structure
from expframe.core import UserError, listing
from expframe.data.fields import Field, TokenField
from expframe.runs.folder import RunFolder
from expframe.runs.job import stored_config


def other_members(config: Config, first: RunFolder) -> list[tuple[Config, RunFolder]]:
    """Each further run, with its own config and the command's `checkpoint`."""
    if not config.ensemble:
        return []
    # As it was trained. A prefix that the command gives is then for all members.
    members, fields = [], first.load_fields(structure(Config, stored_config(first)).data)
    for folder in map(RunFolder, config.ensemble):
        own = replace(structure(Config, stored_config(folder)), mode=config.mode, checkpoint=config.checkpoint)
        for difference in _differences(folder.load_fields(own.data), fields):
            raise UserError(
                f"ensemble: {folder} cannot join {first}, as {difference}.\n"
                "Train all members on the same corpus with the same data.fields. Their seeds and models may differ."
            )
        members.append((own, folder))
    return members


def _differences(theirs: Mapping[str, Field], ours: Mapping[str, Field]) -> Iterator[str]:
    if theirs.keys() != ours.keys():
        yield f"its fields are {listing(theirs)}, and not {listing(ours)}"
        return
    for name, field in theirs.items():
        expected = _settings(ours[name])
        for setting, value in _settings(field).items():
            if value != expected.get(setting):
                yield f"its field {name} has {setting}={value}, and not {expected.get(setting)}"
        if isinstance(field, TokenField) and isinstance(other := ours[name], TokenField):
            yield from _vocabulary_differences(field, other)


def _settings(field: Field) -> dict[str, Any]:
    """What decides the tensors that a value becomes, besides a vocabulary."""
    config = field.config
    settings = {"kind": config.kind, "answer": config.answer, "shape": list(field.shape), "dtype": field.dtype}
    if isinstance(field, TokenField):
        settings["lowercase"] = config.lowercase
        if field.is_text:  # A pretrained tokenizer is compared by its content, wherever it came from.
            tokenizer = field.tokenizer
            settings |= {"tokenizer": config.tokenizer_name, "pair": tokenizer.pair, "windows": tokenizer.has_windows}
            settings["prefix"] = repr((config.prefix or "").strip())
    return settings | {"length": config.length}


def _vocabulary_differences(theirs: TokenField, ours: TokenField) -> Iterator[str]:
    tokens, expected = theirs.vocabulary.tokens, ours.vocabulary.tokens
    subject = f"the vocabulary of its field {theirs.name}"
    if len(tokens) != len(expected):
        yield f"{subject} has {len(tokens):,} entries, and not {len(expected):,}"
    for line, (token, other) in enumerate(zip(tokens, expected, strict=False), 1):
        if token != other:
            yield f"{subject} has {token!r} in line {line:,}, and not {other!r}"
    if theirs.vocabulary.specials != ours.vocabulary.specials:
        yield f"{subject} has other special tokens"
    if theirs.tokenizer.save(theirs.vocabulary) != ours.tokenizer.save(ours.vocabulary):
        yield f"the tokenizer of its field {theirs.name} splits or cuts texts in another way"
