"""Which checkpoints the key `checkpoint` means, in a run that a trainer may be writing to."""

from collections.abc import Callable
from typing import TypeVar

from expframe.config.schema import Average, CheckpointChoice
from expframe.core.console import warn
from expframe.core.errors import UserError, listing
from expframe.runs.folder import RunFolder

_ATTEMPTS = 20

T = TypeVar("T")


def read_chosen(folder: RunFolder, choice: CheckpointChoice, read: Callable[[list[int]], T]) -> tuple[list[int], T]:
    """The chosen steps, oldest first, and what `read` makes of them.

    Readers take no lock, so a trainer can prune a checkpoint while it is read. The choice is then made again.
    """
    for _ in range(_ATTEMPTS):
        present = folder.checkpoints.steps()
        try:
            steps = _chosen(folder, choice, present)
            result = read(steps)
        except (UserError, OSError):
            if folder.checkpoints.steps() == present:
                raise
        else:
            if len(steps) > 1 and steps[0] == 0:
                warn("the average includes step 0, which holds the weights from before training.")
            return steps, result
    raise UserError(
        f"the checkpoints of {folder} were replaced {_ATTEMPTS} times while they were read. "
        "Stop its training, or continue it with a higher train.keep_last or train.checkpoint_every."
    )


def describe_steps(steps: list[int]) -> str:
    return f"step {steps[0]:,}" if len(steps) == 1 else f"the average of steps {listing(steps)}"


def _chosen(folder: RunFolder, choice: CheckpointChoice, present: list[int]) -> list[int]:
    if not present:
        raise UserError(f"the checkpoints of {folder} are missing from {folder.checkpoints.path}.")
    best = folder.manifest().best_step
    has = f"It has steps: {', '.join(f'{step} (best)' if step == best else str(step) for step in present)}."
    if isinstance(choice, Average):
        if choice.average > len(present):
            raise UserError(
                f"checkpoint.average: {folder} has fewer than {choice.average} checkpoints. {has} "
                "A higher train.keep_last keeps more."
            )
        return present[-choice.average :]
    if choice == "last" or (choice == "best" and best is None):  # There is no best until the first evaluation.
        return present[-1:]
    step = best if choice == "best" else choice
    if step not in present:
        which = f"the best checkpoint, of step {step}," if choice == "best" else f"step {step}"
        raise UserError(
            f"checkpoint: {which} is missing from {folder}. {has} Name one, as in checkpoint={present[-1]}."
        )
    return [step]
