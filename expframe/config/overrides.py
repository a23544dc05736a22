"""Parses `key=value` arguments with Hydra's grammar."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Quote, QuotedString, Transformer
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from expframe.core.errors import UserError


@dataclass(frozen=True)
class Override:
    key: str
    value: Any
    text: str
    """As it was typed."""

    @property
    def is_hydras(self) -> bool:
        return self.key.startswith(("hydra.", "hydra/"))


def parse(arguments: Sequence[str]) -> list[Override]:
    """The overrides of one job. Of two for one key, the later counts."""
    overrides: dict[str, Override] = {}
    for text in arguments:
        if (parsed := _parse(text)) is None:
            key, value = _parse_leniently(text)
        elif parsed.is_sweep_override():
            raise UserError(
                f"{text} names several values. Add -m to run each, or quote one value that holds a comma: "
                f"\"{parsed.key_or_group}='{text.partition('=')[2]}'\""
            )
        else:
            key, value = parsed.key_or_group, None if parsed.is_delete() else parsed.value()
        overrides.pop(key, None)
        overrides[key] = Override(key, value, text)
    return list(overrides.values())


def key_of(argument: str) -> str:
    """The key of any argument, a sweep too, without the signs that add or remove it."""
    return argument.partition("=")[0].lstrip("+~")


def is_sweep(argument: str) -> bool:
    return _values(argument, ends=True) != [argument]


def expand(arguments: Sequence[str], ends: bool = False) -> list[list[str]]:
    """The arguments of each job in a sweep. With `ends`, an interval stands for its two ends."""
    return [list(job) for job in product(*(_values(argument, ends) for argument in arguments))]


def _values(argument: str, ends: bool) -> list[str]:
    key, _, value = argument.partition("=")
    if (parsed := _parse(argument)) is None:
        # A list of paths that Hydra's grammar has no room for.
        return (
            [argument]
            if "," not in value or re.search(r"[\[{'\"(]", value)
            else [f"{key}={it}" for it in value.split(",")]
        )
    if not parsed.is_sweep_override():
        return [argument]
    if parsed.is_choice_sweep() or parsed.is_range_sweep():
        return [f"{key}={it}" for it in parsed.sweep_iterator(Transformer.str)]
    if ends and isinstance(interval := parsed.value(), IntervalSweep):
        return [f"{key}={interval.start}", f"{key}={interval.end}"]
    raise UserError(
        f"{argument}: a grid takes a list of values (1,2,3) or a range (range(1,4)). "
        "For an interval, add hydra/sweeper=search."
    )


def assignment(key: str, text: str) -> str:
    """The argument that sets a key to exactly this text."""
    bare = re.fullmatch(r"[\w.-]*/[\w./-]*", text, re.ASCII)
    return f"{key}={text if bare else QuotedString(text, Quote.single).with_quotes()}"


def _parse(text: str) -> HydraOverride | None:
    try:
        return OverridesParser.create().parse_overrides([text])[0]
    except HydraException:
        return None


def _parse_leniently(text: str) -> tuple[str, Any]:
    """Hydra's grammar has no room for accents, `=`, `#` or quoted keys, which paths and patterns are full of."""
    key, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"\+{0,2}[\w./-]+", key, re.ASCII):
        raise UserError(f"{text!r} is not of the form key=value, such as train.steps=1000.")
    if not value.startswith(("{", "[", "'", '"')) and "," not in value:
        return key.lstrip("+"), value
    if value.startswith("{"):
        with suppress(yaml.YAMLError, OmegaConfBaseException):
            return key.lstrip("+"), OmegaConf.to_container(OmegaConf.create(value))
    raise UserError(
        f"{text!r} cannot be parsed. Check its brackets, and quote each value in it that holds "
        "commas, accents or signs, as in \"key='a,b.txt'\"."
    )
