"""Parses `key=value` arguments with Hydra's grammar."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.core.override_parser.types import Quote, QuotedString, Transformer
from hydra.errors import HydraException

from expframe.core.errors import UserError


@dataclass(frozen=True)
class Override:
    key: str
    value: Any
    text: str
    """As it was typed."""


def parse(arguments: Sequence[str]) -> list[Override]:
    """The overrides of one job. Of two for one key, the later counts."""
    overrides: dict[str, Override] = {}
    for text in arguments:
        parsed = _parse(text)
        key = parsed.key_or_group
        if parsed.is_sweep_override():
            raise UserError(
                f"{text} names several values. Add -m to run each, or quote one value that holds a comma: "
                f"\"{key}='{text.partition('=')[2]}'\""
            )
        overrides.pop(key, None)
        overrides[key] = Override(key, None if parsed.is_delete() else parsed.value(), text)
    return list(overrides.values())


def expand(arguments: Sequence[str]) -> list[list[str]]:
    """The arguments of each job in a sweep."""
    choices = []
    for text in arguments:
        parsed = _parse(text)
        if not parsed.is_sweep_override():
            choices.append([text])
        elif parsed.is_choice_sweep() or parsed.is_range_sweep():
            key = parsed.get_key_element()
            choices.append([f"{key}={value}" for value in parsed.sweep_iterator(Transformer.str)])
        else:
            raise UserError(f"{text}: a sweep takes a list of values (1,2,3) or a range (range(1,4)).")
    return [list(job) for job in product(*choices)]


def assignment(key: str, text: str) -> str:
    """The argument that sets a key to exactly this text."""
    bare = re.fullmatch(r"[\w.-]*/[\w./-]*", text, re.ASCII)
    return f"{key}={text if bare else QuotedString(text, Quote.single).with_quotes()}"


def _parse(text: str) -> HydraOverride:
    parser = OverridesParser.create()
    try:
        return parser.parse_overrides([text])[0]
    except HydraException as error:
        key, equals, value = text.partition("=")
        if not equals or not re.fullmatch(r"\+{0,2}[\w./-]+", key, re.ASCII):
            raise UserError(f"{text!r} is not of the form key=value, such as train.steps=1000.") from error
        if value.startswith(("{", "[", "'", '"')) or "," in value:
            raise UserError(
                f"{text!r} cannot be parsed. Check its brackets, and quote each value in it that holds "
                "commas, accents or signs, as in \"key={path: 'a,b.txt'}\"."
            ) from error
    # Hydra's grammar has no room for accents, `=` or brackets, which paths and regular expressions are full of.
    return parser.parse_overrides([assignment(key, value)])[0]
