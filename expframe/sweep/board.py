"""Where a sweep and its jobs leave word for each other. It is a folder, because they may share nothing else."""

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
from expframe.core.errors import UserError
from expframe.files.outputs import write_text


def sweep_folder(config: Config) -> Path:
    """Holds the boards, and whatever a launcher writes."""
    return Path(config.runs_root, config.name, ".sweep").expanduser().absolute()


@dataclass(frozen=True)
class Outcome:
    choice: list[str]
    """The swept arguments of the job."""
    status: str
    time: float
    figures: dict[str, float]
    """Those of an evaluation. A training's are in its run."""


@dataclass(frozen=True)
class Board:
    path: Path

    @classmethod
    def create(cls, config: Config) -> "Board":
        try:
            sweep_folder(config).mkdir(parents=True, exist_ok=True)
            return cls(Path(tempfile.mkdtemp(prefix="board-", dir=sweep_folder(config))))
        except OSError as error:
            raise UserError(f"{sweep_folder(config)} cannot be written: {error.strerror}. Set runs_root.") from error

    @property
    def flag(self) -> Path:
        """Exists once the sweep is to stop."""
        return self.path / "stop"

    def stop(self, signal_number: int) -> None:
        if not self.flag.exists():
            write_text(self.flag, str(int(signal_number)))

    def stopped_by(self) -> int | None:
        return int(self.flag.read_text()) if self.flag.exists() else None

    def has(self, choice: Sequence[str]) -> bool:
        return self._file(choice).exists()

    def note(self, choice: Sequence[str], status: str, figures: Mapping[str, float] | None = None) -> None:
        outcome = Outcome(list(choice), status, time.time(), dict(figures or {}))
        write_text(self._file(choice), json.dumps(asdict(outcome)))

    def outcomes(self) -> list[Outcome]:
        found = (Outcome(**json.loads(file.read_bytes())) for file in self.path.glob("*.json"))
        return sorted(found, key=lambda outcome: outcome.time)

    def remove(self) -> None:
        """Also the folders above it, if the sweep left nothing in them."""
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            for folder in self.path.parents[:3]:
                folder.rmdir()

    def _file(self, choice: Sequence[str]) -> Path:
        return self.path / f"{hashlib.sha256(json.dumps(choice).encode()).hexdigest()[:16]}.json"
