from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from expframe.core.tensorflow import tf, v1
from expframe.hooks.base import Hook


class TensorBoard(Hook):
    """Writes each record of metrics.jsonl as an event too."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._writer = v1.summary.FileWriter(str(self.run_path / "tensorboard"), flush_secs=10)
        self._cleanup.callback(self._close)
        # Tells TensorBoard to discard what a killed process wrote beyond the restored step.
        self._writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), self.step + 1)
        self._training.listeners.append(self._write)

    def _close(self) -> None:
        with suppress(tf.errors.OpError):  # On a full disk, another error has the word.
            self._writer.close()

    def _write(self, step: int, split: str, figures: Mapping[str, float]) -> None:
        values = [v1.Summary.Value(tag=f"{split}/{name}", simple_value=value) for name, value in figures.items()]
        self._writer.add_summary(v1.Summary(value=values), step)
