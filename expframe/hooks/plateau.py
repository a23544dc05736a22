from typing import Any

from expframe.core.console import say
from expframe.hooks.base import Hook


class ReduceOnPlateau(Hook):
    """Lowers the learning rate when evaluations stop improving."""

    def after_run(self, run_context: Any, run_values: Any) -> None:
        training, steering = self._training, self._training.steering
        plateau = training.config.optimizer.plateau
        if self.evaluation and plateau.patience and steering.stale and steering.stale % plateau.patience == 0:
            steering.rate_factor *= plateau.factor
            say(f"Learning rate reduced to {training.learning_rate:.3g}")
