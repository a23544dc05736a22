"""The schema of `model`: the keys that the builder offers on every component."""

import math
import re
from dataclasses import dataclass, field

from expframe.config.structure import Natural, NonNegative, Plugin, Positive
from expframe.core import UserError, listing

NEVER = math.inf
"""The step at which a variable thaws, that is, begins to be trained, if it stays frozen."""


def _check_regex(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from error


@dataclass(frozen=True)
class RunPart:
    """What `from_run` names: a component or a field of another run."""

    path: str
    """The run's folder."""
    name: str | None = None
    """What the part is called in that run, if not what it is called here."""

    @classmethod
    def of(cls, value: "str | RunPart") -> "RunPart":
        return cls(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class InitConfig:
    """Where a component's initial weights come from. They are read on a first run, and never on a restore."""

    vectors: str | None = None
    """A word-vector file, a URL or a Hugging Face model that fills the component's table."""
    width_only: bool = False
    """Take just the width of `vectors`, and initialise the table at random, as a baseline for them."""
    word_list: str | None = None
    """The words of a source's rows, one a line, where the source does not name them itself."""
    encoding: str = "utf-8"
    """The encoding of the words in those files."""
    arrays: dict[str, str] = field(default_factory=dict)
    """An .npy file for each of these variables."""
    checkpoint: str | None = None
    """Any TensorFlow checkpoint, or a run, whose best checkpoint is taken."""
    scope: str | None = None
    """The prefix of the names in the checkpoint. By default the component's name, or none if no name has it."""
    rename: dict[str, str] = field(default_factory=dict)
    """Maps regular expressions over the component's variable names to names in `scope`. The first match counts."""
    allow_missing: bool | str = False
    """Initialise variables that the checkpoint lacks as usual: all, or those that match this regular expression."""

    def __post_init__(self) -> None:
        for pattern in (*self.rename, self.allow_missing):
            _check_regex(str(pattern))


@dataclass(frozen=True)
class FreezeConfig:
    """Freezes some of a component's variables, or freezes them for a time."""

    until_step: Natural | None = None
    """Unfreeze after this many steps. By default, never."""
    only: str | None = None
    """Freeze just the variables whose whole name within the component matches this regular expression."""
    except_: str | None = None
    """Freeze all variables but those that match this regular expression."""

    def __post_init__(self) -> None:
        if self.only is not None and self.except_ is not None:
            raise ValueError("give `only` or `except`, not both.")
        _check_regex(self.pattern or "")

    @property
    def pattern(self) -> str | None:
        return self.except_ if self.only is None else self.only

    def check_matches(self, key: str, variables: list[str]) -> None:
        """Refuses a pattern that matches none of the component's variables."""
        if self.pattern is not None and not any(re.fullmatch(self.pattern, name) for name in variables):
            raise UserError(
                f"{key}: {self.pattern} does not match the full name of any variable. They are: {listing(variables)}."
            )

    def covers(self, variable: str) -> bool:
        return self.pattern is None or bool(re.fullmatch(self.pattern, variable)) == (self.only is not None)


@dataclass(frozen=True)
class ComponentConfig(Plugin):
    """An entry of `model`: a component's class and its settings, with the keys that the builder handles."""

    method = "build"

    inputs: dict[str, str] = field(default_factory=dict)
    """Wires each port to `data.<field>`, `data.<field>.length`, `<component>` or `<component>.<output>`."""
    init: InitConfig = field(default_factory=InitConfig)
    freeze: bool | FreezeConfig = False
    """Keep the variables as they are: all, some, or for a time."""
    lr_scale: Positive = 1.0
    """A factor on the learning rate."""
    loss_weight: NonNegative = 1.0
    """A factor on a head's loss."""
    from_run: str | RunPart | None = None
    """Take the class, settings, wires and best weights of that run's component of this name."""

    def __post_init__(self) -> None:
        init = self.init
        if self.from_run and (init.checkpoint or init.scope is not None):
            raise ValueError("`from_run` gives the checkpoint and its scope, so `init` cannot.")
        if not (self.from_run or init.checkpoint) and (init.scope is not None or init.rename or init.allow_missing):
            raise ValueError("init.scope, init.rename and init.allow_missing need init.checkpoint.")
        if init.word_list and not (init.vectors or init.arrays or init.checkpoint):
            raise ValueError("init.word_list needs init.vectors, init.arrays or init.checkpoint.")

    def thaw_step(self, variable: str | None = None) -> float:
        """How many steps pass before a variable's first update: 0 if it is not frozen, `NEVER` if it stays so.

        Without a variable: for how long the component is frozen as a whole, and so runs without dropout.
        """
        if isinstance(freeze := self.freeze, bool):
            return NEVER if freeze else 0
        if not (freeze.pattern is None if variable is None else freeze.covers(variable)):
            return 0
        return NEVER if freeze.until_step is None else freeze.until_step
