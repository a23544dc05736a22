import math
from typing import Any

from expframe.core.errors import UserError
from expframe.hooks.base import Hook
from expframe.hooks.training import Training


class NanGuard(Hook):
    """Ends the training before spoilt weights can reach a checkpoint."""

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self.end(run_context.session)

    def end(self, session: Any) -> None:
        require_finite(self._training, "the loss", self._training.loss)
        require_finite(self._training, "the gradient", self._training.gradient_norm)


def require_finite(training: Training, name: str, value: float) -> None:
    if math.isfinite(value):
        return
    if not training.step:
        raise UserError(f"{name} is {value} before any training. Check the pretrained values and the data.")
    raise UserError(
        f"{name} is {value} at step {training.step:,}, so training has stopped. The checkpoint of step "
        f"{training.manifest.step:,} is intact. Try a lower optimizer.lr, or optimizer.clip_norm, in a new run or "
        f"with fork_from={training.folder}."
    )
