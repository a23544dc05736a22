"""How a sweep and its jobs communicate: through a folder, because they may run on different machines."""

import hashlib
import json
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from expframe.config.schema import Config
from expframe.core import UserError
from expframe.core.redaction import redact
from expframe.files.outputs import write_text


def sweep_folder(config: Config) -> Path:
    """Holds each sweep's status folder, and whatever a launcher writes."""
    return Path(config.runs_root, config.name, ".sweep").expanduser().absolute()


@dataclass(frozen=True)
class JobRecord:
    """What a job last reported."""

    choice: list[str]
    """The job's value of each swept key, as arguments. It identifies the job."""
    status: str
    time: float
    metrics: dict[str, float]
    """The result of an evaluation job. A training job keeps its metrics in its run."""


@dataclass(frozen=True)
class SweepStatus:
    """A temporary folder with a record for each job that has started, and a file that tells all jobs to stop."""

    path: Path

    @classmethod
    def create(cls, config: Config) -> "SweepStatus":
        try:
            sweep_folder(config).mkdir(parents=True, exist_ok=True)
            return cls(Path(tempfile.mkdtemp(prefix="status-", dir=sweep_folder(config))))
        except OSError as error:
            raise UserError(f"{sweep_folder(config)} cannot be written: {error.strerror}. Set runs_root.") from error

    @property
    def stop_file(self) -> Path:
        """Exists once the sweep is to stop, and holds the number of the signal."""
        return self.path / "stop"

    def stop(self, signal_number: int) -> None:
        if not self.stop_file.exists():
            write_text(self.stop_file, str(int(signal_number)))

    def stopped_by(self) -> int | None:
        return int(self.stop_file.read_text()) if self.stop_file.exists() else None

    def has_record(self, choice: Sequence[str]) -> bool:
        return self._file(choice).exists()

    def record(self, choice: Sequence[str], status: str, metrics: Mapping[str, float] | None = None) -> None:
        record = JobRecord(list(map(redact, choice)), status, time.time(), dict(metrics or {}))
        write_text(self._file(choice), json.dumps(asdict(record)))

    def records(self) -> list[JobRecord]:
        found = (JobRecord(**json.loads(file.read_bytes())) for file in self.path.glob("*.json"))
        return sorted(found, key=lambda record: record.time)

    def remove(self) -> None:
        """Deletes the folder, and those above it if the sweep left them empty."""
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            for folder in self.path.parents[:3]:
                folder.rmdir()

    def _file(self, choice: Sequence[str]) -> Path:
        return self.path / f"{hashlib.sha256(json.dumps(choice).encode()).hexdigest()[:16]}.json"
