"""A run's folder."""

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from expframe.config.tree import Tree
from expframe.core.errors import UserError, listing
from expframe.files.outputs import TEMPORARY_SUFFIX, write_text
from expframe.runs.checkpoints import CheckpointFolder, unused
from expframe.runs.history import History
from expframe.runs.manifest import Manifest

MANIFEST = "run.json"
CONFIG = "config.yaml"
ASIDE_SUFFIX = ".old"
TRACEBACK = "traceback.txt"

_LOCK = ".lock"
_HOLDER = ".lock.holder"


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = CheckpointFolder(self.path / "checkpoints")
        self.components = self.path / "components"
        self.history = History(self.path / "metrics.jsonl")

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_run(self) -> bool:
        return (self.path / MANIFEST).is_file()

    @property
    def has_trained(self) -> bool:
        """Whether it has ever had a checkpoint. Until then it holds nothing worth keeping."""
        return self.is_run and (bool(self.checkpoints.steps()) or self.manifest().step is not None)

    def require_trained(self) -> None:
        if self.has_trained:
            return
        if self.is_run:
            raise UserError(f"{self} has no checkpoint yet. Run the command that trains it.")
        near = self.path if self.path.is_dir() else self.path.parent
        runs = sorted(file.parent for depth in ("*", "*/*") for file in near.glob(f"{depth}/{MANIFEST}"))
        raise UserError(f"there is no run in {self}." + (f" Runs nearby: {listing(runs)}." if runs else ""))

    def require_writable(self) -> None:
        """Refuses a path that holds something other than a run."""
        if self.path.is_file() or (self.path.exists() and not self.is_run and self._contents()):
            raise UserError(f"{self} is not a run and is not empty, so nothing is written there. Name a new folder.")

    def manifest(self) -> Manifest:
        return Manifest.read(self.path / MANIFEST)

    def write_manifest(self, manifest: Manifest) -> None:
        manifest.write(self.path / MANIFEST)

    def config(self) -> Tree:
        path = self.path / CONFIG
        try:
            tree: Any = OmegaConf.to_container(OmegaConf.load(path))
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise UserError(f"{path} cannot be read: {error}") from error
        return tree

    def write_config(self, tree: Tree) -> None:
        write_text(self.path / CONFIG, OmegaConf.to_yaml(tree))

    def best_step(self) -> int:
        """The last one counts as the best until there has been an evaluation."""
        steps, best = self.checkpoints.steps(), self.manifest().best_step
        if not steps or (best is not None and best not in steps):
            raise UserError(f"the best checkpoint of {self} is missing from {self.checkpoints.path}.")
        return steps[-1] if best is None else best

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes this process the folder's only writer. The lock dies with its process."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock, holder = FileLock(self.path / _LOCK, timeout=0), self.path / _HOLDER
        try:
            lock.acquire()
        except Timeout:
            who = holder.read_text() if holder.exists() else "another process"
            raise UserError(f"{self} is being trained by {who}. Wait for it, or stop it.") from None
        try:
            holder.write_text(f"process {os.getpid()} on {socket.gethostname()}")
            yield
        finally:
            holder.unlink(missing_ok=True)
            lock.release()

    def note_failure(self, traceback: str) -> Path:
        """Keeps a traceback until the next start, and returns where."""
        self.require_writable()
        with self.locked():
            write_text(self.path / TRACEBACK, traceback)
        return self.path / TRACEBACK

    def sweep(self) -> None:
        """Deletes what a killed or failed process left."""
        (self.path / TRACEBACK).unlink(missing_ok=True)
        for path in list(self.path.rglob(f".*{TEMPORARY_SUFFIX}")):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def move_aside(self) -> Path:
        """Renames the folder, and returns its new path."""
        path = self.path.resolve()
        return path.rename(unused(path.with_name(path.name + ASIDE_SUFFIX)))

    def _contents(self) -> list[Path]:
        ours = (_LOCK, _HOLDER, TRACEBACK)
        return [it for it in self.path.iterdir() if it.name not in ours and it.suffix != TEMPORARY_SUFFIX]
