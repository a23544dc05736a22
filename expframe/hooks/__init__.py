"""The session hooks that surround each training step, and `Hook`, the base class for users' own.

`training.trainer` lists them in the order in which they run. Each keeps its own state.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expframe.core import v1
from expframe.hooks.context import TrainingContext
from expframe.hooks.evaluation import EvaluationHook
from expframe.hooks.logging import LoggingHook
from expframe.hooks.start import StartHook

__all__ = ["Hook"]


class Hook(v1.train.SessionRunHook):
    """A `SessionRunHook` that knows its run. It runs between each step's evaluation and its checkpoint.

    Its properties are valid from `after_create_session` on.
    """

    _training: "TrainingView"
    _name: str

    @property
    def state(self) -> dict[str, Any]:
        """JSON values that are saved with each checkpoint, and restored with it."""
        return self._training.start.state.hooks.setdefault(self._name, {})

    @property
    def step(self) -> int:
        """The number of steps done, over all starts. In `after_run` it includes the one that has just run."""
        return self._training.context.progress.step

    @property
    def loss(self) -> float:
        """The last step's loss."""
        return self._training.context.progress.loss

    @property
    def evaluation(self) -> Mapping[str, float] | None:
        """In `after_run`, the dev metrics if this step was evaluated."""
        return self._training.evaluation.current_metrics

    @property
    def first_run(self) -> bool:
        """False after a restore."""
        return self._training.start.first_run

    @property
    def run_path(self) -> Path:
        """The run's folder."""
        return self._training.context.folder.path

    def record(self, **metrics: float) -> None:
        """Adds metrics to metrics.jsonl and TensorBoard, under the split `hooks.<name>`. Call it once a step."""
        self._training.logging.record(self._name, {name: float(value) for name, value in metrics.items()})


@dataclass(frozen=True)
class TrainingView:
    """Where a `Hook` looks up its properties."""

    context: TrainingContext
    start: StartHook
    evaluation: EvaluationHook
    logging: LoggingHook

    def attach(self, hook: v1.train.SessionRunHook, name: str) -> v1.train.SessionRunHook:
        """Connects a `Hook` to this training, with the name that its state is saved under. Others need nothing."""
        if isinstance(hook, Hook):
            # Plain assignment would fail on a frozen dataclass.
            hook.__dict__.update(_training=self, _name=name)
        return hook
