from typing import Any

from expframe.config.schema import LOSS
from expframe.core.console import format_metrics, say
from expframe.core.tensorflow import v1
from expframe.data.columns import Examples
from expframe.hooks.base import Hook
from expframe.hooks.nan_guard import require_finite
from expframe.inference.predictor import Predictor


class Evaluation(Hook):
    """Scores the dev set on the cadence."""

    def __init__(self, inference: Predictor, dev: Examples) -> None:
        self._inference = inference
        self._dev = dev

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self.step % self._training.eval_every == 0:
            self._training.evaluation = self.evaluate(run_context.session)

    def evaluate(self, session: v1.Session) -> dict[str, float]:
        training = self._training
        figures = self._inference.evaluate(session, self._dev)
        require_finite(training, "the dev loss", figures[LOSS])
        training.record("dev", figures)
        mark = "  (best)" if training.beats_the_best(figures) else ""
        say(
            f"step {self.step:,}  epoch {self.step / training.steps_per_epoch:.3g}  dev {format_metrics(figures)}{mark}"
        )
        return figures
