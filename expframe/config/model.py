"""The schema of `model`: the keys that the builder offers on every component."""

import re
from dataclasses import dataclass, field

from expframe.config.structure import Natural, Plugin, Positive


def check_regex(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from error


@dataclass(frozen=True)
class InitConfig:
    vectors: str | None = None
    """A word-vector file that fills the component's table."""
    encoding: str = "utf-8"
    """The encoding of the words in that file."""

    def locations(self) -> dict[str, str]:
        """The files that it names, by key."""
        return {"vectors": self.vectors} if self.vectors else {}


@dataclass(frozen=True)
class FreezeConfig:
    until_step: Natural | None = None
    """Thaw after this many steps. By default, never."""
    only: str | None = None
    """Freeze just the variables whose whole name within the component matches this regular expression."""
    except_: str | None = None
    """Freeze all but those."""

    def __post_init__(self) -> None:
        if self.only is not None and self.except_ is not None:
            raise ValueError("give `only` or `except`, not both.")
        check_regex(self.pattern or "")

    @property
    def pattern(self) -> str | None:
        return self.except_ if self.only is None else self.only

    def covers(self, variable: str) -> bool:
        return self.pattern is None or bool(re.fullmatch(self.pattern, variable)) == (self.only is not None)


@dataclass(frozen=True)
class ComponentConfig(Plugin):
    inputs: dict[str, str] = field(default_factory=dict)
    """Wires each port to `data.<field>`, `data.<field>.length`, `<component>` or `<component>.<output>`."""
    init: InitConfig = field(default_factory=InitConfig)
    freeze: bool | FreezeConfig = False
    """Keep the variables as they are: all, some, or for a time."""
    lr_scale: Positive = 1.0
    """A factor on the learning rate."""
