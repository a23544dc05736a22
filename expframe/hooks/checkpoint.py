"""The hook that writes checkpoints, in an order that makes a kill at any moment safe."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from expframe.core import UserError, tf, v1
from expframe.graph import Saver, connection_errors, error_reason
from expframe.hooks.context import TrainingContext
from expframe.hooks.evaluation import EvaluationHook
from expframe.hooks.start import SavedState, StartHook


@dataclass(eq=False)
class CheckpointHook(v1.train.SessionRunHook):
    """Saves at the first start, every `train.checkpoint_every` steps, at each new best and on stopping.

    It must follow every hook that has state, so that a checkpoint holds the state of its own step.
    """

    context: TrainingContext
    start: StartHook
    evaluation: EvaluationHook
    saver: Saver
    probe_loss: Callable[[v1.Session, int], float]
    """The loss of the present weights on the batch that follows a step. It changes nothing."""

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        # Pretrained weights may be huge on purpose, as in a mask.
        self._oversized_at_start = self.saver.oversized(session)
        self.save(session)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        step = self.context.progress.step
        if step % self.context.config.train.checkpoint_every == 0 or step == self.evaluation.steering.best_step:
            self.save(run_context.session)

    def end(self, session: v1.Session) -> None:
        self.save(session)
        # Only now, because a continued run must find no trace of this evaluation in its checkpoint.
        self.evaluation.evaluate_last_step(session)

    def save(self, session: v1.Session) -> None:
        folder, manifest, steering = self.context.folder, self.context.manifest, self.evaluation.steering
        # A step is never written twice, because overwriting a checkpoint is not atomic.
        if (step := self.context.progress.step) not in folder.checkpoints.steps():
            self._write(session, step)
        # run.json points at the new checkpoint before those that it no longer names are deleted.
        manifest.record_checkpoint(step, steering.best_step, steering.best_figures, steering.stopped_early)
        folder.write_manifest(manifest)
        newest = folder.checkpoints.steps()[-self.context.config.train.keep_last :]
        folder.checkpoints.keep_only({*newest, steering.best_step})

    def _write(self, session: v1.Session, step: int) -> None:
        folder = self.context.folder
        self._require_sound_weights(session, step)
        try:
            state = SavedState(asdict(self.evaluation.steering), self.start.state.hooks, folder.history.mark())
            with folder.checkpoints.writing(step) as prefix:
                self.saver.save(session, prefix, step, vars(state), folder.checkpoints.path)
        except connection_errors():
            raise
        except (OSError, tf.errors.OpError) as error:
            raise UserError(
                f"the checkpoint of step {step:,} cannot be written in {folder}: {error_reason(error)}. "
                "Earlier ones are intact. Make room, and run the same command."
            ) from error

    def _require_sound_weights(self, session: v1.Session, step: int) -> None:
        """Stops a diverged run before its checkpoint can take the place of a good one."""
        for name, total in self.saver.totals(session).items():
            self.context.require_finite(f"the sum of {name}", total)
        # A step's loss is from before its update, and finite weights can still be so large that all outputs overflow.
        if step and self.evaluation.current_metrics is None:
            self.context.require_finite("the loss of the new weights", self.probe_loss(session, step))
        # Behind a tanh or a sigmoid, such weights still give a finite loss.
        for name in sorted(self.saver.oversized(session) - self._oversized_at_start):
            self.context.require_finite(f"the norm of {name}", math.inf)
