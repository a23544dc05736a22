"""The files in a run's checkpoints/ folder. What is inside them is written and read by `graph.checkpoints`."""

import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from expframe.files.file_system import rename, sync, unless_in_use
from expframe.files.outputs import temporary_beside, write_text

_FILE = re.compile(r"step-(\d+)\.(index|data-\d+-of-\d+)")


class CheckpointFolder:
    """Lists, adds and deletes checkpoints, safely against a kill: one counts only while its index file exists."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def prefix(self, step: int) -> Path:
        return self.path / f"step-{step}"

    def steps(self) -> list[int]:
        """Oldest first."""
        return sorted(step for step, file in self._files() if file.suffix == ".index")

    @contextmanager
    def writing(self, step: int) -> Iterator[Path]:
        """Yields a temporary prefix to save at. Afterwards each file is synced and moved into place, the index last."""
        staging = temporary_beside(self.prefix(step))
        staging.mkdir(parents=True)
        try:
            prefix = staging / self.prefix(step).name
            yield prefix
            for file in sorted(staging.glob(f"{prefix.name}.*"), key=lambda file: file.suffix == ".index"):
                sync(file)
                rename(file, self.path / file.name)
                sync(self.path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def keep_only(self, steps: Collection[int | None]) -> None:
        """Deletes all other checkpoints, and lists these for TensorFlow's own tools. Nothing here reads that list."""
        names = [self.prefix(step).name for step in self.steps() if step in steps]
        lines = [f'model_checkpoint_path: "{names[-1]}"', *(f'all_model_checkpoint_paths: "{name}"' for name in names)]
        write_text(self.path / "checkpoint", "\n".join(lines) + "\n")
        files = sorted(self._files(), key=lambda entry: entry[1].suffix != ".index")
        for old in {step for step, _ in files} - set(steps):
            with unless_in_use():  # If its index stays, so does the rest.
                for file in (file for step, file in files if step == old):
                    file.unlink()

    def set_aside(self, step: int) -> Path | None:
        """Moves a damaged checkpoint out of the way, and returns where to, or None if it has no file left."""
        if not (files := [file for owner, file in self._files() if owner == step]):
            return None
        aside = unused_path(self.path / "damaged" / self.prefix(step).name)
        aside.mkdir(parents=True)
        for file in files:
            rename(file, aside / file.name)
        return aside

    def _files(self) -> list[tuple[int, Path]]:
        found = ((_FILE.fullmatch(file.name), file) for file in self.path.glob("step-*"))
        return [(int(match[1]), file) for match, file in found if match]


def unused_path(path: Path) -> Path:
    """`path`, with a number after it if it is taken."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.name}-{number}")
    return candidate
