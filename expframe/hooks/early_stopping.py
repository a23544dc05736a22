from typing import Any

from expframe.hooks.base import Hook


class EarlyStopping(Hook):
    """Finishes the run for good when evaluations stop improving."""

    def after_run(self, run_context: Any, run_values: Any) -> None:
        steering, patience = self._training.steering, self._training.config.train.patience
        if patience and steering.stale >= patience:
            steering.stopped_early = True
