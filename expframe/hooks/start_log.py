from collections.abc import Sequence
from typing import Any

from expframe.core.tensorflow import v1
from expframe.hooks.base import Hook


class StartLog(Hook):
    """Notes in run.json how, and at which step, this process began."""

    def __init__(self, command: Sequence[str], cluster: dict[str, Any] | None) -> None:
        self._cluster = cluster
        self._command = command

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        training = self._training
        training.manifest.add_start("first_run" if self.first_run else "restore", self.step, self._command)
        training.manifest.starts[-1]["cluster"] = self._cluster
        training.folder.write_manifest(training.manifest)
