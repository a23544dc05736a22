"""The schema of `model`: the keys that the builder offers on every component."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from expframe.config.structure import (
    TARGET,
    Count,
    Fraction,
    Natural,
    NonNegative,
    Plugin,
    Positive,
    class_takes,
    structure,
)
from expframe.core import UserError, listing, suggest

NEVER = math.inf
"""The step at which a variable thaws, that is, begins to be trained, if it stays frozen."""

LORA_A, LORA_B, LORA_SCALE = ADAPTER_SUFFIXES = "/lora_a", "/lora_b", "/lora_scale"
"""What follows a matrix's name in the names of its adapter's variables."""
SAME_AS = "same_as"
BESIDE_SAME_AS = ("inputs", "loss_weight")
"""All that a component with `same_as` has of its own."""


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

    def covers(self, *names: str) -> bool:
        """Whether it freezes a variable, which the pattern may match by any of these names."""
        pattern = self.pattern
        return pattern is None or any(re.fullmatch(pattern, name) for name in names) == (self.only is not None)


@dataclass(frozen=True)
class LoraConfig:
    """Learns a low-rank update of a component's matrices, W + alpha / rank * A @ B, and freezes all else in it."""

    rank: Count = 8
    """The inner size of each update."""
    alpha: Positive = 8.0
    """Each update is scaled by alpha / rank."""
    dropout: Fraction = 0.0
    """The dropout rate on the input of each update."""
    only: str | None = None
    """Adapt just the matrices and tables whose whole name matches this regular expression. By default, no table."""

    def __post_init__(self) -> None:
        _check_regex(self.only or "")

    @property
    def scale(self) -> float:
        return self.alpha / self.rank

    def matches(self, variable: str) -> bool:
        return self.only is None or bool(re.fullmatch(self.only, variable))


def adapted_matrix(variable: str) -> str | None:
    """The name of the matrix that a variable adapts, if it is a factor of an adapter."""
    return variable.rpartition("/")[0] if variable.endswith((LORA_A, LORA_B)) else None


@dataclass(frozen=True)
class ComponentConfig(Plugin):
    """An entry of `model`: a component's class and its settings, with the keys that the builder handles."""

    method = "build"
    yielding_keys = ("lora", SAME_AS)

    inputs: dict[str, str] = field(default_factory=dict)
    """Wires each port to `data.<field>`, `data.<field>.length`, `<component>` or `<component>.<output>`."""
    init: InitConfig = field(default_factory=InitConfig)
    freeze: bool | FreezeConfig | Sequence[FreezeConfig] = False
    """Keep the variables as they are: all, some, or for a time. Of a list, each entry holds, as in gradual thawing."""
    lr_scale: Positive = 1.0
    """A factor on the learning rate."""
    loss_weight: NonNegative = 1.0
    """A factor on a head's loss."""
    from_run: str | RunPart | None = None
    """Take the class, settings, wires and best weights of that run's component of this name."""
    lora: LoraConfig | None = None
    """Learn low-rank updates of the matrices, and freeze all else. `{}` takes the defaults, and null is none."""
    same_as: str | None = None
    """Be that component again, with the same variables, on other `inputs`."""

    def __post_init__(self) -> None:
        init = self.init
        if self.from_run and (init.checkpoint or init.scope is not None):
            raise ValueError("`from_run` gives the checkpoint and its scope, so `init` cannot.")
        if not (self.from_run or init.checkpoint) and (init.scope is not None or init.rename or init.allow_missing):
            raise ValueError("init.scope, init.rename and init.allow_missing need init.checkpoint.")
        if init.word_list and not (init.vectors or init.arrays or init.checkpoint):
            raise ValueError("init.word_list needs init.vectors, init.arrays or init.checkpoint.")

    @classmethod
    def structure_section(cls, entries: Mapping[str, Any], key: str) -> dict[str, Any]:
        """An entry with `same_as` becomes a copy of its owner, the component whose variables it uses."""
        links = {name: _link(entry, f"{key}.{name}") for name, entry in entries.items() if is_shared(entry)}
        components = super().structure_section({name: entries[name] for name in entries if name not in links}, key)
        for name in links:
            owner = _find_owner(name, links, entries, key)
            components[name] = components[owner]._shared(owner, entries[name], f"{key}.{name}")
        return {name: components[name] for name in entries}

    def _shared(self, name: str, entry: Mapping[str, Any], key: str) -> "ComponentConfig":
        """This component, called `name`, as `entry` uses it again. Its sources stay with it, and are opened once."""
        given = {setting: value for setting, value in entry.items() if value is not None}
        if (target := given.get(TARGET, self.target)) != self.target:
            raise UserError(
                f"{key} is the same as model.{name}, which is a {self.target}, so it cannot be a {target}. "
                f"Leave out its {TARGET}, or set {key}.same_as=null."
            )
        if others := [setting for setting in given if setting not in (TARGET, SAME_AS, *BESIDE_SAME_AS)]:
            raise shared_setting_error(key, name, "from_run" if "from_run" in others else others[0])
        inputs = structure(dict[str, str], given.get("inputs", {}), f"{key}.inputs")
        weight = structure(NonNegative, given.get("loss_weight", 1.0), f"{key}.loss_weight")
        return replace(self, same_as=name, inputs=inputs, loss_weight=weight, init=InitConfig(), from_run=None)

    def stored_keys(self) -> Container[str] | None:
        # A copy of the owner's settings would go stale when a later command overrides one of them.
        return (SAME_AS, *BESIDE_SAME_AS) if self.same_as else None

    def thaw_step(self, variable: str | None = None) -> float:
        """How many steps pass before a variable's first update: 0 if it is not frozen, `NEVER` if it stays so.

        Without a variable: for how long the component is frozen as a whole, and so runs without dropout.
        With `lora` only the adapters ever learn, and `freeze` may name one by its matrix.
        """
        names = [] if variable is None else [variable]
        if self.lora and variable is not None:
            if (matrix := adapted_matrix(variable)) is None:
                return NEVER
            names.append(matrix)
        if self.freeze is True:
            return NEVER
        rules = (rule for rule in self._freeze_rules if (rule.covers(*names) if names else rule.pattern is None))
        return max((NEVER if rule.until_step is None else rule.until_step for rule in rules), default=0)

    @property
    def _freeze_rules(self) -> Sequence[FreezeConfig]:
        freeze = self.freeze
        return () if isinstance(freeze, bool) else [freeze] if isinstance(freeze, FreezeConfig) else freeze

    def check_freeze(self, key: str, variables: list[str]) -> None:
        """Refuses a pattern of `freeze` that has no effect on the component's variables."""
        adapters = [(name, matrix) for name in variables if (matrix := adapted_matrix(name))]
        for rule in self._freeze_rules:
            rule.check_matches(key, variables)
            if self.lora and rule.except_ is not None and all(rule.covers(*names) for names in adapters):
                raise UserError(
                    f"{key}.except: with `lora` only adapters learn, and {rule.except_} matches none. "
                    f"The adapted matrices are: {listing(dict.fromkeys(matrix for _, matrix in adapters))}."
                )


def is_shared(entry: Any) -> bool:
    """Whether an entry of `model`, as YAML has it, uses the builder's `same_as` and not a setting of its class."""
    return isinstance(entry, dict) and entry.get(SAME_AS) is not None and not class_takes(entry, SAME_AS)


def shared_setting_error(key: str, owner: str, setting: str) -> UserError:
    return UserError(
        f"{key} is the same as model.{owner}, so it takes only {' and '.join(BESIDE_SAME_AS)}, and not {setting}. "
        f"Set model.{owner}.{setting}, which holds for both."
    )


def _link(entry: Mapping[str, Any], key: str) -> str:
    return structure(str, entry[SAME_AS], f"{key}.{SAME_AS}")


def _find_owner(name: str, links: Mapping[str, str], entries: Mapping[str, Any], key: str) -> str:
    """Follows `same_as` to the component that has a class of its own."""
    chain = [name]
    while (last := chain[-1]) in links:
        if links[last] in chain:
            raise UserError(
                f"{key}.{name}.same_as goes in a circle: {' -> '.join([*chain, links[last]])}. "
                f"One of them needs a {TARGET} in its place."
            )
        if links[last] not in entries:
            hint = suggest(links[last], [other for other in entries if other != last])
            raise UserError(f"{key}.{last}.same_as: there is no component {links[last]}. {hint}")
        chain.append(links[last])
    return last
