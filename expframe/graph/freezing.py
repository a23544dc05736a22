"""What a component's `freeze` setting means: the step at which each variable thaws, that is, begins to be trained."""

import math
from collections.abc import Sequence

from expframe.config.model import FreezeConfig
from expframe.core.errors import UserError, listing

NEVER = math.inf


def thaw_step(freeze: bool | FreezeConfig, variable: str) -> float:
    """How many steps pass before a variable's first update: 0 if it is not frozen, `NEVER` if it stays so."""
    if isinstance(freeze, bool):
        return NEVER if freeze else 0
    if not freeze.covers(variable):
        return 0
    return NEVER if freeze.until_step is None else freeze.until_step


def component_thaw_step(freeze: bool | FreezeConfig) -> float:
    """For how many steps a component is frozen as a whole, and so runs as in prediction, without dropout."""
    return 0 if isinstance(freeze, FreezeConfig) and freeze.pattern is not None else thaw_step(freeze, "")


def check_pattern(component: str, freeze: bool | FreezeConfig, variables: Sequence[str]) -> None:
    """Refuses an `only` or `except` pattern that matches none of the component's variables."""
    if isinstance(freeze, bool) or freeze.pattern is None:
        return
    if not any(freeze.covers(name) == (freeze.only is not None) for name in variables):
        raise UserError(
            f"model.{component}.freeze: {freeze.pattern} does not match the full name of any variable. "
            f"They are: {listing(variables)}."
        )


def describe_training(freeze: bool | FreezeConfig, variables: Sequence[str], pretrained: bool) -> str:
    """How a component is trained, in words for the user, such as "fine-tuned" or "frozen until step 500"."""
    steps = [step for name in variables if (step := thaw_step(freeze, name))]
    if not steps:
        return "fine-tuned" if pretrained else "trained"
    part = "frozen" if len(steps) == len(variables) else f"{len(steps)} of {len(variables)} variables frozen"
    return part if steps[0] == NEVER else f"{part} until step {steps[0]:,}"
