import math
from typing import Any

from expframe.core.errors import UserError
from expframe.hooks.base import Hook


class NanGuard(Hook):
    """Ends the training before spoilt weights can reach a checkpoint."""

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self.end(run_context.session)

    def end(self, session: Any) -> None:
        training = self._training
        for name, value in {"loss": training.loss, "gradient": training.gradient_norm}.items():
            if not math.isfinite(value):
                raise UserError(
                    f"the {name} is {value} at step {self.step:,}, so training has stopped. The checkpoint of step "
                    f"{training.manifest.step:,} is intact. Try a lower optimizer.lr, or optimizer.clip_norm, in a new "
                    f"run or with fork_from={training.folder}."
                )
