"""Compares a training, as it goes, with all that an earlier one has kept: losses, evaluations and checkpoints."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from expframe.config.schema import LOSS
from expframe.core import UserError, listing, v1, warn
from expframe.graph import DamagedCheckpoint
from expframe.graph.checkpoints import STATE, STEP, read_tensor, stored_tensors
from expframe.hooks.checkpoint import CheckpointHook
from expframe.runs import RunFolder
from expframe.runs.manifest import RESTORE_ADVICE

_TENSORS_SHOWN = 4


class NotReproduced(UserError):
    """A run's inputs have changed, or training it again gave other weights."""

    exit_status = 1


class Parted(NotReproduced):
    """The two trainings have come to differ."""


class Comparison:
    """What a run has kept of its training, and how far another training has agreed with that.

    All of it is read at the start, as the run may be training, and deleting its older checkpoints.
    """

    def __init__(self, run: RunFolder) -> None:
        self.checkpoints = _intact_checkpoints(run)
        """By step: a digest of each tensor."""
        self.last_step = max(self.checkpoints)
        self.losses_compared = 0
        self._losses = {(line.get("split"), line.get("step")): line.get(LOSS) for line in run.history.read()}
        self._recent_losses: list[float] = []
        self._agreed: dict[int, str] = {}

    def compare_training_loss(self, step: int, loss: float) -> None:
        """Takes the loss of every step, as the run has logged their means."""
        self._recent_losses.append(loss)
        if (logged := self._losses.get(("train", step))) is not None:
            losses, self._recent_losses = np.array(self._recent_losses), []
            # A mean is over the steps since the line before, unless metrics.jsonl has lost that line.
            means = [float(losses.cumsum()[-1] / len(losses))]
            later = (losses[start:].cumsum()[-1] / (len(losses) - start) for start in range(1, len(losses)))
            self._compare_loss(
                step, "training loss", logged, logged if logged in means or logged in later else means[0]
            )

    def compare_dev_loss(self, step: int, loss: float) -> None:
        if (logged := self._losses.get(("dev", step))) is not None:
            self._compare_loss(step, "dev loss", logged, loss)

    def compare_checkpoint(self, step: int, prefix: Path, skipped: Collection[str]) -> None:
        theirs, ours = self.checkpoints[step], _digests(prefix)
        if names := [name for name in theirs | ours if theirs.get(name) != ours.get(name) and name not in skipped]:
            count = f"{len(names):,} of the checkpoint's {len(theirs):,} tensors"
            raise self.parted(step, f"{count} differ: {listing(names, _TENSORS_SHOWN)}")
        self._agreed[step] = "checkpoint"

    def parted(self, step: int, evidence: str) -> Parted:
        """The error for a difference that shows at `step`. It may have arisen at any step since the last comparison."""
        agreed = max(self._agreed, default=None)
        if not step or (agreed is not None and agreed >= step - 1):
            when = f"at step {step:,}"
        else:
            when = f"by step {step:,}" if agreed is None else f"after step {agreed:,}, and by step {step:,}"
        lines = [f"the two trainings part {when}.", f"At step {step:,}, {evidence}."]
        if agreed is None:
            lines.append("The run has kept nothing from before that to compare.")
        else:
            lines.append(f"The last thing to agree is the {self._agreed[agreed]} of step {agreed:,}.")
        return Parted("\n  ".join(lines))

    def _compare_loss(self, step: int, name: str, logged: float, loss: float) -> None:
        if loss != logged:
            raise self.parted(step, f"the {name} is {loss!r}, and the run's was {logged!r}")
        self._agreed[step] = name
        self.losses_compared += 1


@dataclass(eq=False)
class ComparisonHook(v1.train.SessionRunHook):
    """Ends training with `Parted` at the first difference. It follows the checkpoint hook."""

    comparison: Comparison
    checkpoints: CheckpointHook

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._compare_earlier_checkpoint(session)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        progress = self.checkpoints.context.progress
        self.comparison.compare_training_loss(progress.step, progress.loss)
        if self._dev_metrics:
            self.comparison.compare_dev_loss(progress.step, self._dev_metrics[LOSS])
        self._compare_earlier_checkpoint(run_context.session)

    def end(self, session: v1.Session) -> None:
        # Only now, as the `end` of a user's hook may change the weights before they are saved.
        if self.checkpoints.context.progress.step == self.comparison.last_step:
            self._compare_checkpoint(session)

    @property
    def _dev_metrics(self) -> Mapping[str, float] | None:
        return self.checkpoints.evaluation.current_metrics

    def _compare_earlier_checkpoint(self, session: v1.Session) -> None:
        step = self.checkpoints.context.progress.step
        if step in self.comparison.checkpoints and step < self.comparison.last_step:
            self._compare_checkpoint(session)

    def _compare_checkpoint(self, session: v1.Session) -> None:
        context, specs = self.checkpoints.context, (variable.spec for variable in self.checkpoints.saver.variables)
        step = context.progress.step
        if step not in context.folder.checkpoints.steps():
            self.checkpoints.save(session)
        # A multi-label head also chooses its threshold wherever training ends, and the run may have ended elsewhere.
        thresholds = [spec.name for spec in specs if spec.local_name == "threshold" and not spec.trainable]
        skipped = () if self._dev_metrics else thresholds
        self.comparison.compare_checkpoint(step, context.folder.checkpoints.prefix(step), skipped)


def _intact_checkpoints(run: RunFolder) -> dict[int, dict[str, str]]:
    """An older one that is damaged only makes the comparison coarser. The newest and the best are the run's result."""
    manifest, found = run.manifest(), {}
    for step in run.checkpoints.steps():
        try:
            found[step] = _digests(run.checkpoints.prefix(step))
        except DamagedCheckpoint as error:
            warn(f"{error}. It is not compared.")
    if missing := [step for step in (manifest.step, manifest.best_step) if step is not None and step not in found]:
        raise UserError(f"the checkpoint of step {missing[0]:,} in {run} is missing or damaged. {RESTORE_ADVICE}")
    if not found:
        raise UserError(f"no checkpoint in {run} can be read. {RESTORE_ADVICE}")
    return found


def _digests(prefix: Path) -> dict[str, str]:
    """Of the weights and the optimizer's state. Only one tensor is in memory at a time."""
    names = sorted(stored_tensors(prefix)[0].keys() - {STATE, STEP})
    return {name: xxhash.xxh3_128_hexdigest(np.ascontiguousarray(read_tensor(prefix, name)).data) for name in names}
