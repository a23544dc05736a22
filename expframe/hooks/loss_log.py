from typing import Any

from expframe.config.schema import LOSS
from expframe.hooks.base import Hook


class LossLog(Hook):
    """Records the mean training loss at intervals. A stop within an interval does not change its mean."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        # A kill may have left run.json behind the checkpoint, or ahead of it.
        self._training.manifest.metrics.pop("train", None)
        if "latest" in self.state:
            self._training.manifest.metrics["train"] = self.state["latest"]

    def before_run(self, run_context: Any) -> None:
        self._rate = self._training.learning_rate

    def after_run(self, run_context: Any, run_values: Any) -> None:
        training, state = self._training, self.state
        state.update(total=state.get("total", 0.0) + self.loss, steps=state.get("steps", 0) + 1)
        if self.step % training.config.logging.every == 0:
            figures = {LOSS: state.pop("total") / state.pop("steps"), "lr": self._rate}
            training.manifest.metrics["train"] = state["latest"] = figures
            training.record("train", figures)
