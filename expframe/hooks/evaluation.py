"""Evaluation on the dev set, and what it steers: the best model, the learning rate on a plateau, and early stopping."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from expframe.config.schema import LOSS
from expframe.core import format_metrics, say, v1
from expframe.data.fields import declare_fields
from expframe.hooks.context import TrainingContext
from expframe.hooks.logging import LoggingHook
from expframe.hooks.start import StartHook


@dataclass(frozen=True)
class Steering:
    """What the scheduled evaluations have decided so far. The field names are keys in each checkpoint's state."""

    best_step: int | None = None
    best_figures: dict[str, float] = field(default_factory=dict)
    """The dev metrics of the best step."""
    stale: int = 0
    """The number of evaluations since the best."""
    rate_factor: float = 1.0
    """The product of all reductions of the learning rate."""
    stopped_early: bool = False


@dataclass(eq=False)
class EvaluationHook(v1.train.SessionRunHook):
    """Scores the dev set every `train.eval_every` steps, and updates `steering` with the result."""

    context: TrainingContext
    start: StartHook
    logging: LoggingHook
    score_dev_set: Callable[[v1.Session, bool], dict[str, float]]
    """Its second argument says whether multi-label heads first choose their thresholds, which changes the model."""
    steering: Steering = field(default_factory=Steering)
    _latest_step: int | None = None

    @property
    def current_metrics(self) -> Mapping[str, float] | None:
        """The dev metrics, if the last step was followed by a scheduled evaluation."""
        return self._latest_metrics if self._latest_step == self.context.progress.step else None

    def learning_rate(self, step: int) -> float:
        """The rate for the step that follows `step` earlier ones, with the reductions so far."""
        optimizer = self.context.config.optimizer
        return optimizer.lr * optimizer.schedule.factor(step) * self.steering.rate_factor

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self.steering = Steering(**self.start.state.steering)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        step = self.context.progress.step
        if step % self.context.eval_every == 0:
            self._latest_step, self._latest_metrics = step, self._evaluate(run_context.session, tune_thresholds=True)
            self._steer(step, self._latest_metrics)
        elif step == self.context.last_step and self._has_label_sets:
            # `evaluate_last_step` follows the last checkpoint, which must have the thresholds that it is scored with.
            self.score_dev_set(run_context.session, True)

    def evaluate_last_step(self, session: v1.Session) -> None:
        """Gives the last step its chance to be the best, if it falls between two scheduled evaluations.

        It follows the last checkpoint, and changes the manifest and not `steering`, so a run that is continued
        forgets it, and goes on as if it had never stopped.
        """
        step = self.context.progress.step
        was_evaluated = step % self.context.eval_every == 0 and self.steering.best_step is not None
        if not was_evaluated and self.context.signals.received is None:
            metrics = self._evaluate(session)
            if self._is_new_best(metrics):
                self.context.manifest.record_best(step, metrics)

    @property
    def _has_label_sets(self) -> bool:
        return any(field.is_label_set for field in declare_fields(self.context.config.data).values())

    def _evaluate(self, session: v1.Session, tune_thresholds: bool = False) -> dict[str, float]:
        metrics, step = self.score_dev_set(session, tune_thresholds), self.context.progress.step
        self.context.require_finite("the dev loss", metrics[LOSS])
        self.logging.record("dev", metrics)
        mark = "  (best)" if self._is_new_best(metrics) else ""
        say(f"step {step:,}  epoch {step / self.context.steps_per_epoch:.3g}  dev {format_metrics(metrics)}{mark}")
        return metrics

    def _steer(self, step: int, metrics: dict[str, float]) -> None:
        if self._is_new_best(metrics):
            self.steering = replace(self.steering, best_step=step, best_figures=metrics, stale=0)
            return
        config, stale = self.context.config, self.steering.stale + 1
        plateau, patience = config.optimizer.plateau, config.train.patience
        self.steering = replace(self.steering, stale=stale, stopped_early=patience is not None and stale >= patience)
        if plateau.patience and stale % plateau.patience == 0:
            self.steering = replace(self.steering, rate_factor=self.steering.rate_factor * plateau.factor)
            say(f"Learning rate reduced to {self.learning_rate(step):.3g}")

    def _is_new_best(self, metrics: Mapping[str, float]) -> bool:
        config = self.context.config
        new, best = metrics[config.train.monitor], self.steering.best_figures.get(config.train.monitor)
        if best is None or math.isnan(best):
            return True
        return new > best if config.higher_is_better else new < best
