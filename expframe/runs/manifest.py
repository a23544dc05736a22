"""run.json: what a run is, and how far it has come."""

import json
import os
import platform
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from expframe.core.errors import UserError
from expframe.core.process import cores
from expframe.data.fields import Field
from expframe.files.outputs import write_text

FORMAT = 1

Status = Literal["running", "finished", "interrupted", "failed"]


@dataclass
class Manifest:
    format: int = FORMAT
    status: Status = "running"
    step: int | None = None
    """Of the newest checkpoint. None until there has been one."""
    best_step: int | None = None
    higher_is_better: bool = False
    """Which way `train.monitor` improves, for readers that cannot import the metric."""
    stopped_early: bool = False
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    """By split: the latest training loss, and the best checkpoint's scores."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """Those that name the run."""
    starts: list[dict[str, Any]] = field(default_factory=list)
    data: dict[str, str] = field(default_factory=dict)
    """Digests of the training and dev examples."""
    forked_from: dict[str, Any] | None = None
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The special tokens of each vocabulary, and the shape and type of each array."""
    variables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The `shape` of each, so that a restore needs no source to tell it, and the field that its `rows` follow."""
    sources: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """By component: where its first values came from, with checksums and coverage."""
    samples: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            content = json.loads(path.read_bytes())
            newer = content["format"] > FORMAT
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged, or is not expframe's: {error}.") from error
        if newer:
            raise UserError(
                f"{path} has format {content['format']}, and this expframe reads up to {FORMAT}. Upgrade expframe."
            )
        return cls(**{name: content[name] for name in cls.__dataclass_fields__ if name in content})

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n")

    def note_fields(self, fields: Mapping[str, Field]) -> None:
        self.fields |= {name: field.facts() for name, field in fields.items()}

    def add_start(self, kind: Literal["first_run", "restore"], step: int, command: Sequence[str]) -> None:
        start = {
            "kind": kind,
            "step": step,
            "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "command": list(command),
            "git_commit": _git_commit(),
        }
        self.starts.append(start | numerical_setting())


def numerical_setting() -> dict[str, Any]:
    """What must stay the same for a continued run to equal an unbroken one bit for bit."""
    versions = {"python": platform.python_version()}
    versions |= {name: _version(name) for name in ("expframe", "tensorflow", "numpy")}
    return {
        "versions": versions,
        "threads": int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or cores(),
        "onednn": os.environ.get("TF_ENABLE_ONEDNN_OPTS"),
    }


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"


def _git_commit() -> str | None:
    """Of the working folder, which is where users keep their YAML and classes."""
    try:
        done = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()
