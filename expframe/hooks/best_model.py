from typing import Any

from expframe.hooks.base import Hook


class BestModel(Hook):
    """Notes the best evaluation, and counts those since."""

    def after_run(self, run_context: Any, run_values: Any) -> None:
        training, steering = self._training, self._training.steering
        if training.evaluation is None:
            return
        if training.beats_the_best(training.evaluation):
            steering.best_step, steering.best_figures, steering.stale = self.step, training.evaluation, 0
        else:
            steering.stale += 1
