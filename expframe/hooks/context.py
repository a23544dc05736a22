"""The little that the training loop and all of its hooks share."""

import math
import signal
import time
from dataclasses import dataclass, field

from expframe.config.schema import Config
from expframe.core import CLOSED_PIPE, StopRequests, UserError
from expframe.runs import Manifest, RunFolder

_POLL_SECONDS = 0.2


class Diverged(UserError):
    """Training has met a number that is not finite. `finding` says which."""

    finding = ""


@dataclass
class Progress:
    """How far training has come, and how its last step went. Only the training loop writes it."""

    step: int = 0
    """The number of steps done, over all starts."""
    loss: float = 0.0
    count: float = 0.0
    """How many tokens or examples the loss was over."""
    learning_rate: float = 0.0


@dataclass
class StopSignals:
    """Notes requests to stop, so that the loop can finish its step and save. A second Ctrl-C stops at once."""

    requests: StopRequests
    received: int | None = None
    """The signal that asked for a stop. The stop file counts as SIGINT."""
    _last_handled: int | None = None
    _next_poll: float = 0.0

    def poll(self) -> bool:
        """Whether a stop has been asked for, by a signal or by the stop file."""
        if self.requests.stop_file and self.received is None and time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + _POLL_SECONDS
            if self.requests.stop_file.exists():
                self.received = signal.SIGINT
        return self.received is not None

    def handle(self, number: int) -> None:
        if self._last_handled == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self._last_handled = number

    def note_closed_pipe(self) -> None:
        """It counts as SIGPIPE, unless it only follows a signal: Ctrl-C also ends the `tee` that reads the pipe."""
        self.received = self.received or CLOSED_PIPE


@dataclass(frozen=True)
class TrainingContext:
    """Which run is being trained, for how long, and how far it has come. Hooks read it, and never assign to it."""

    config: Config
    folder: RunFolder
    manifest: Manifest
    steps_per_epoch: int
    signals: StopSignals
    progress: Progress = field(default_factory=Progress)

    @property
    def last_step(self) -> int:
        train = self.config.train
        return (train.epochs or 0) * self.steps_per_epoch if train.steps is None else train.steps

    @property
    def eval_every(self) -> int:
        return self.config.train.eval_every or self.steps_per_epoch

    def require_finite(self, name: str, value: float) -> None:
        """Ends training on a NaN or an infinity, before the weights behind it can reach a checkpoint."""
        if math.isfinite(value):
            return
        if not self.progress.step:
            raise UserError(f"{name} is {value} before any training. Check the pretrained values and the data.")
        error = Diverged(
            f"{name} is {value} at step {self.progress.step:,}, so training has stopped. The checkpoint of step "
            f"{self.manifest.step:,} is intact. Try a lower optimizer.lr, or optimizer.clip_norm, in a new run or "
            f"with fork_from={self.folder}."
        )
        error.finding = f"{name} is {value}"
        raise error
