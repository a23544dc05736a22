"""Names a choice of checkpoints for the user."""

from expframe.core.errors import listing


def describe_steps(steps: list[int]) -> str:
    return f"step {steps[0]:,}" if len(steps) == 1 else f"the average of steps {listing(steps)}"
