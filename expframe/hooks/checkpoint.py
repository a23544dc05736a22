from dataclasses import asdict
from typing import Any

from expframe.core.errors import UserError
from expframe.core.tensorflow import tf, v1
from expframe.graph.checkpoints import Saver
from expframe.graph.session import connection_errors, error_reason
from expframe.hooks.base import Hook
from expframe.hooks.nan_guard import require_finite


class Checkpoint(Hook):
    """Saves at the first start, on the cadence, at each new best and on stopping, and prunes older checkpoints.

    It follows every hook that has state, so that a checkpoint holds the state of its own step.
    """

    def __init__(self, saver: Saver) -> None:
        self._saver = saver

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._save(session)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        training = self._training
        if self.step % training.config.train.checkpoint_every == 0 or self.step == training.steering.best_step:
            self._save(run_context.session)

    def end(self, session: v1.Session) -> None:
        self._save(session)

    def _save(self, session: v1.Session) -> None:
        # A step is never written twice: overwriting a checkpoint is not atomic.
        if self.step not in self._training.folder.checkpoints.steps():
            self._write(session)
        self._publish()

    def _write(self, session: v1.Session) -> None:
        training, folder = self._training, self._training.folder
        for name, total in self._saver.totals(session).items():
            require_finite(training, f"the sum of {name}", total)
        try:
            state = {
                "steering": asdict(training.steering),
                "hooks": training.hook_states,
                "history": folder.history.mark(),
            }
            with folder.checkpoints.writing(self.step) as prefix:
                self._saver.save(session, prefix, self.step, state, folder.checkpoints.path)
        except connection_errors():
            raise
        except (OSError, tf.errors.OpError) as error:
            raise UserError(
                f"the checkpoint of step {self.step:,} cannot be written in {folder}: {error_reason(error)}. "
                "Earlier ones are intact. Make room, and run the same command."
            ) from error

    def _publish(self) -> None:
        """Points run.json at the new checkpoint, and only then deletes those that it no longer names."""
        training, manifest, steering = self._training, self._training.manifest, self._training.steering
        checkpoints = training.folder.checkpoints
        manifest.step, manifest.best_step = self.step, steering.best_step
        manifest.stopped_early = steering.stopped_early
        manifest.metrics.pop("test", None)
        manifest.metrics.pop("dev", None)
        if steering.best_figures:
            manifest.metrics["dev"] = steering.best_figures
        training.folder.write_manifest(manifest)
        checkpoints.keep_only({*checkpoints.steps()[-training.config.train.keep_last :], steering.best_step})
