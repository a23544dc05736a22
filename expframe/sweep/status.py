"""How a sweep and its jobs communicate: through a folder, because they may run on different machines."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import Timeout

from expframe.config.schema import Config
from expframe.core import UserError
from expframe.core.redaction import redact
from expframe.files.digests import digest_of
from expframe.files.file_system import file_lock
from expframe.files.outputs import write_text
from expframe.runs import RunFolder

_OWNER = "owner"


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
    score: float | None = None
    """The monitored metric of a finished job."""

    @classmethod
    def read(cls, file: Path) -> "JobRecord | None":
        try:
            return cls(**json.loads(file.read_bytes()))
        except FileNotFoundError:
            return None

    def write(self, file: Path) -> None:
        write_text(file, json.dumps(asdict(self)))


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
        if self.path.is_dir() and not self.stop_file.exists():
            write_text(self.stop_file, str(int(signal_number)))

    def stopped_by(self) -> int | None:
        return int(self.stop_file.read_text()) if self.stop_file.exists() else None

    def record(
        self, choice: Sequence[str], status: str, metrics: Mapping[str, float] | None = None, score: float | None = None
    ) -> None:
        record = JobRecord(list(map(redact, choice)), status, time.time(), dict(metrics or {}), score)
        record.write(self.record_file(choice))

    def records(self) -> list[JobRecord]:
        return sorted(filter(None, map(JobRecord.read, self.path.glob("*.json"))), key=lambda record: record.time)

    def record_file(self, choice: Sequence[str]) -> Path:
        return self.path / f"{digest_of(list(choice))}.json"

    def is_old_run(self, folder: RunFolder) -> bool:
        """Whether a folder still holds the run that this sweep first found there, which `restart` is to move aside."""
        if not (file := self.path / f"{digest_of(str(folder.path.resolve()))}.old").exists():
            write_text(file, str(folder.inode))
            return True
        return file.read_text() == str(folder.inode)

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Shows other commands that the sweep's own process is alive."""
        with file_lock(self.path / _OWNER, wait=True):
            yield

    def remove_if_abandoned(self) -> None:
        """Deletes the folder if the sweep's own process has ended without doing so."""
        with suppress(Timeout, OSError):
            if not (self.path / _OWNER).exists():
                return
            with file_lock(self.path / _OWNER, wait=False) as is_free:
                if is_free:
                    shutil.rmtree(self.path, ignore_errors=True)

    def remove(self) -> None:
        """Deletes the folder, and those above it if the sweep left them empty."""
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            for folder in self.path.parents[:3]:
                folder.rmdir()
