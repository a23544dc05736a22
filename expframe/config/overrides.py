"""The `key=value` arguments of a command: parsing them, expanding a sweep's into jobs, and writing them."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from expframe.config.hydra_adapter import parse_argument, quoted
from expframe.config.limits import MAX_JOBS, check_yaml
from expframe.core import UserError, listing


@dataclass(frozen=True)
class Override:
    """One argument, which sets a dotted key or chooses a group's option. `~key` has the value None."""

    key: str
    value: Any
    text: str
    """As it was typed."""
    is_choice: bool = False
    """Whether it is known to choose a group's option, although its key may be that of a setting."""

    @property
    def configures_hydra(self) -> bool:
        """Whether it configures Hydra itself, as `hydra/launcher=slurm` does."""
        return self.key.startswith(("hydra.", "hydra/"))


def parse(arguments: Sequence[str]) -> list[Override]:
    """The overrides of one job. Of two for one key, the later counts."""
    overrides: dict[str, Override] = {}
    for text in arguments:
        if (parsed := parse_argument(text)) is None:
            key, value = _parse_leniently(text)
        elif parsed.is_sweep and "(" in text:
            raise UserError(f"{text} names several values. Add -m to run each.")
        elif parsed.is_sweep:
            raise UserError(
                f"{text} names several values. Add -m to run each, or quote one value that holds a comma: "
                f"\"{parsed.key}='{text.partition('=')[2]}'\""
            )
        else:
            key, value = parsed.key, parsed.value
        overrides.pop(key, None)
        overrides[key] = Override(key, value, text)
    return list(overrides.values())


def key_of(argument: str) -> str:
    """The key of any argument, even a sweep, without its prefix `+` or `~`."""
    return argument.partition("=")[0].lstrip("+~")


def is_sweep(argument: str) -> bool:
    parsed = parse_argument(argument)
    return parsed.is_sweep if parsed else _alternatives(argument) != [argument]


def without_glob(argument: str, options_of: Callable[[str], list[str]]) -> str:
    """Turns `optimizer=glob(a*)` into `optimizer=adagrad,adam`. Any other argument stays as it is."""
    if not ((parsed := parse_argument(argument)) and parsed.glob):
        return argument
    if not (options := options_of(parsed.key)):
        raise UserError(f"{argument}: glob chooses files of a config group, and {parsed.key} is none. List its values.")
    if not (matches := parsed.glob(options)):
        raise UserError(f"{argument} matches none of: {listing(options)}.")
    names = (name if re.fullmatch(r"[A-Za-z][\w.-]*", name, re.ASCII) else quoted(name) for name in matches)
    return f"{argument.partition('=')[0]}={','.join(names)}"


def expand(arguments: Sequence[str], ends: bool = False, closed_ranges: bool = False) -> list[list[str]]:
    """The arguments of each job in a sweep. With `ends`, only the first and the last, and intervals are allowed.

    With `closed_ranges` too, a range includes its stop, as it does for Optuna.
    """
    values = [_alternatives(argument, ends, closed_ranges) for argument in arguments]
    jobs = math.prod(map(len, values))
    if ends and jobs > 1:
        return [[choices[end] for choices in values] for end in (0, -1)]
    if jobs > MAX_JOBS:
        raise UserError(
            f"{' '.join(arguments):.200} makes over {MAX_JOBS:,} jobs, which is the limit. List fewer values, or add "
            "hydra/sweeper=search to try a sample of them."
        )
    return [list(job) for job in product(*values)]


def _alternatives(argument: str, ends: bool = False, closed_ranges: bool = False) -> list[str]:
    key, _, value = argument.partition("=")
    if (parsed := parse_argument(argument)) is None:
        # It may be a list of paths with characters that Hydra's grammar rejects.
        is_list = "," in value and not re.search(r"[\[{'\"(]", value)
        return [f"{key}={path}" for path in value.split(",")] if is_list else [argument]
    if not parsed.is_sweep:
        return [argument]
    if ends and parsed.range:
        return [f"{key}={value}" for value in _ends_of_range(*parsed.range, is_closed=closed_ranges)]
    if values := parsed.choices or (parsed.interval if ends else None):
        return [f"{key}={value}" for value in values]
    raise UserError(
        f"{argument}: a grid takes a list of values (1,2,3) or a range (range(1,4)). "
        "For an interval, add hydra/sweeper=search."
    )


def _ends_of_range(*numbers: float, is_closed: bool) -> list[float]:
    """The first and the last value, without listing those between. Decimals keep 0.1 * 3 from passing 0.3."""
    start, stop, step = (Decimal(str(number)) for number in numbers)
    steps = math.floor((stop - start) / step) if is_closed else math.ceil((stop - start) / step) - 1
    kind = float if any(isinstance(number, float) for number in numbers) else int
    return [kind(start + index * step) for index in sorted({0, steps})] if steps >= 0 else []


def assignment(key: str, text: str) -> str:
    """The argument that sets a key to exactly this text."""
    bare = re.fullmatch(r"[\w.-]*/[\w./-]*|hf:[\w./@-]+", text, re.ASCII)
    return f"{key}={text if bare else quoted(text)}"


def _parse_leniently(text: str) -> tuple[str, Any]:
    """Accepts what Hydra's grammar rejects but paths and patterns often hold: accents, `=`, `#` and quoted keys."""
    key, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"\+{0,2}[\w./-]+", key, re.ASCII):
        raise UserError(f"{text!r} is not of the form key=value, such as train.steps=1000.")
    if not value.startswith(("{", "[", "'", '"')) and "," not in value:
        return key.lstrip("+"), value
    if value.startswith("{"):
        check_yaml(value, key)
        with suppress(yaml.YAMLError, OmegaConfBaseException):
            return key.lstrip("+"), OmegaConf.to_container(OmegaConf.create(value))
    raise UserError(
        f"{text!r} cannot be parsed. Check its brackets, and quote each value in it that holds "
        "commas, accents or signs, as in \"key='a,b.txt'\"."
    )
