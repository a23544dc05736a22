"""Hydra's grammar of `key=value` arguments."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, Quote, QuotedString, RangeSweep, Transformer
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from expframe.config.limits import MAX_JOBS, check_argument
from expframe.core import UserError


@dataclass(frozen=True)
class ParsedArgument:
    """A `key=value` argument, as Hydra's grammar reads it."""

    key: str
    value: Any = None
    is_sweep: bool = False
    choices: Iterator[str] | None = None
    """The values of a swept list or range, as they would be typed. Of a huge range, just enough to refuse it."""
    interval: tuple[Any, Any] | None = None
    range: tuple[Any, Any, Any] | None = None
    """The start, stop and step of a range that is not shuffled."""
    glob: Callable[[list[str]], list[str]] | None = None
    """Gives the options of a group that `glob(...)` matches."""


def parse_argument(text: str) -> ParsedArgument | None:
    """None if the grammar rejects the text."""
    check_argument(text)
    try:
        # A function such as shuffle() may give another value each time.
        parsed = _parse_override(text) if "(" in text else deepcopy(_parse_override_once(text))
    except HydraException:
        return None
    if not parsed.is_sweep_override():
        return ParsedArgument(parsed.key_or_group, None if parsed.is_delete() else parsed.value())
    if isinstance(sweep := parsed.value(), IntervalSweep):
        return ParsedArgument(parsed.key_or_group, is_sweep=True, interval=(sweep.start, sweep.end))
    if isinstance(sweep, Glob):
        return ParsedArgument(parsed.key_or_group, is_sweep=True, glob=sweep.filter)
    span = None
    if isinstance(sweep, RangeSweep):
        if not sweep.step:
            raise UserError(f"{text}: the step of a range cannot be 0.")
        span = None if sweep.shuffle else (sweep.start, sweep.stop, sweep.step)
        if list(islice(sweep.range(), MAX_JOBS, MAX_JOBS + 1)):
            sweep.shuffle = False  # Hydra would list the whole range to shuffle it.
    choices = islice(parsed.sweep_iterator(Transformer.str), MAX_JOBS + 1)
    return ParsedArgument(parsed.key_or_group, is_sweep=True, choices=map(str, choices), range=span)


def _parse_override(text: str) -> Override:
    return OverridesParser.create().parse_overrides([text])[0]


# The grammar is slow, and each job of a sweep repeats most of the arguments.
_parse_override_once = lru_cache(maxsize=1024)(_parse_override)


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def apply_overrides(config: DictConfig, arguments: Sequence[str]) -> None:
    """Sets values by Hydra's own rules, under which a new key needs a `+`."""
    OmegaConf.set_struct(config, True)
    ConfigLoaderImpl._apply_overrides_to_config(OverridesParser.create().parse_overrides(list(arguments)), config)
