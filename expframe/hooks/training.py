"""What the hooks of one training share."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from expframe.config.schema import Config
from expframe.runs.folder import RunFolder
from expframe.runs.manifest import Manifest


@dataclass
class Steering:
    """What the evaluations so far have decided. It is saved with each checkpoint."""

    best_step: int | None = None
    best_figures: dict[str, float] = field(default_factory=dict)
    stale: int = 0
    """Evaluations since the best."""
    rate_factor: float = 1.0
    stopped_early: bool = False


@dataclass
class Training:
    config: Config
    folder: RunFolder
    manifest: Manifest
    steps_per_epoch: int
    first_run: bool
    step: int = 0
    """Steps done, over all starts."""
    steps_under_way: int = 0
    """Further steps that workers have been given, and that have to be seen through before a stop."""
    loss: float = 0.0
    """Of the last step."""
    count: float = 0.0
    """How many tokens or examples the last step's loss was over."""
    gradient_norm: float = 0.0
    evaluation: dict[str, float] | None = None
    """The dev figures, if the last step was followed by an evaluation."""
    steering: Steering = field(default_factory=Steering)
    hook_states: dict[str, dict[str, Any]] = field(default_factory=dict)
    signal: int | None = None
    """The signal that asked for a stop."""
    listeners: list[Callable[[int, str, Mapping[str, float]], None]] = field(default_factory=list)

    @property
    def last_step(self) -> int:
        train = self.config.train
        return (train.epochs or 0) * self.steps_per_epoch if train.steps is None else train.steps

    @property
    def eval_every(self) -> int:
        return self.config.train.eval_every or self.steps_per_epoch

    @property
    def is_complete(self) -> bool:
        return self.step >= self.last_step or self.steering.stopped_early

    @property
    def learning_rate(self) -> float:
        """For the next step."""
        return self.rate_after(self.step)

    def rate_after(self, steps: int) -> float:
        optimizer = self.config.optimizer
        return optimizer.lr * optimizer.schedule.factor(steps) * self.steering.rate_factor

    def record(self, split: str, figures: Mapping[str, float]) -> None:
        self.folder.history.append(self.step, split, figures)
        for listener in self.listeners:
            listener(self.step, split, figures)

    def beats_the_best(self, figures: Mapping[str, float]) -> bool:
        new, best = figures[self.config.train.monitor], self.steering.best_figures.get(self.config.train.monitor)
        if best is None or math.isnan(best):
            return True
        return new > best if self.config.higher_is_better else new < best
