"""The schema of `optimizer`."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

from expframe.config.structure import Bounds, Count, Fraction, Natural, NonNegative, Positive


@dataclass(frozen=True)
class ScheduleConfig:
    """A factor on the learning rate. It depends on the step alone, so a longer run repeats a shorter one."""

    warmup_steps: Natural = 0
    """Raise the learning rate linearly over this many steps."""
    decay: Literal["none", "linear", "cosine", "inverse_sqrt"] = "none"
    """How the learning rate decays afterwards."""
    start: Natural = 0
    """The step at which the decay begins, if later than the end of the warm-up."""
    horizon: Count | None = None
    """The step at which a linear or cosine decay reaches `floor`."""
    floor: Fraction = 0.01
    """The smallest factor that the decay reaches."""

    def __post_init__(self) -> None:
        if (self.decay in ("linear", "cosine")) != (self.horizon is not None):
            raise ValueError("`horizon` and a linear or cosine `decay` need each other. Give both or neither.")
        if self.horizon is not None and self.horizon <= self._decay_start:
            raise ValueError(f"`horizon` must lie after step {self._decay_start}, where the decay begins.")
        if self.decay == "inverse_sqrt" and not self._decay_start:
            raise ValueError("an inverse_sqrt `decay` needs `warmup_steps` or `start`.")

    @property
    def _decay_start(self) -> int:
        return max(self.warmup_steps, self.start)

    def factor(self, step: int) -> float:
        """The factor for the update that follows `step` earlier ones."""
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        if self.decay == "none" or step < self._decay_start:
            return 1.0
        if self.horizon is None:
            return max(self.floor, math.sqrt(self._decay_start / step))
        progress = min(1.0, (step - self._decay_start) / (self.horizon - self._decay_start))
        left = 1 - progress if self.decay == "linear" else (1 + math.cos(math.pi * progress)) / 2
        return self.floor + (1 - self.floor) * left


@dataclass(frozen=True)
class PlateauConfig:
    """Reduces the learning rate when `train.monitor` stops improving."""

    patience: Count | None = None
    """Reduce the learning rate after this many evaluations in a row without a new best. By default, never."""
    factor: Annotated[float, Bounds(above=0, below=1)] = 0.5
    """What each reduction multiplies the learning rate by."""


@dataclass(frozen=True)
class OptimizerConfig:
    """The update rule, and how its learning rate changes."""

    name: Literal["adam", "adagrad", "sgd", "muon"] = "adam"
    """The update rule. Each touches only the rows of a table that a batch used. Muon updates the hidden matrices, and
    leaves tables and vectors to Adam."""
    lr: Positive = 1e-3
    """The learning rate."""
    beta1: Fraction = 0.9
    """The decay of the mean gradient in Adam, and the momentum of Muon."""
    beta2: Fraction = 0.999
    """Adam's decay of the mean squared gradient."""
    epsilon: Positive = 1e-8
    """Added to the denominator in Adam, Adagrad and Muon."""
    clip_norm: Positive | None = None
    """Scale gradients down to this global norm."""
    weight_decay: NonNegative = 0.0
    """Decoupled weight decay: each update shrinks a matrix or row by `lr * weight_decay`. Biases are exempt."""
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    plateau: PlateauConfig = field(default_factory=PlateauConfig)
