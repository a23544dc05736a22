"""The names of a run's own files. They are kept here, below every writer, so that no output can replace one."""

import os
import re
from pathlib import Path

MANIFEST = "run.json"
CONFIG = "config.yaml"
HISTORY = "metrics.jsonl"
EXAMPLES = "examples.npz"
ANALYSIS = "error_analysis.json"
TRACEBACK = "traceback.txt"
LOCK_FILES = (".lock", ".lock.holder")

_OWN = re.compile(
    "|".join(map(re.escape, (MANIFEST, CONFIG, HISTORY, EXAMPLES, ANALYSIS, TRACEBACK, *LOCK_FILES)))
    + r"|checkpoints(/(checkpoint|damaged(/.*)?|(frozen|step-\d+)\.(index|data-\d+-of-\d+)))?"
    + r"|data/(train|dev|test)-[0-9a-f]{16}\.parquet"
    + r"|vocab(/\w+\.(txt|model))?|components(/.*)?|tensorboard(/events\..*)?|profile(/step-\d+\.json)?",
    re.IGNORECASE,  # As some file systems do.
)
# A user's own folder may have a run.json and a config.yaml, and a damaged run may lack any one of these.
_MARKERS, _ENOUGH_MARKERS = (MANIFEST, CONFIG, HISTORY, "checkpoints"), 3


def is_own_file(run: Path, path: Path) -> bool:
    """Whether a path within a run's folder is one that the run has written, or would take for its own."""
    return bool(_OWN.fullmatch(path.relative_to(run).as_posix()))


def looks_like_run(folder: Path) -> bool:
    return sum(os.path.lexists(folder / name) for name in _MARKERS) >= _ENOUGH_MARKERS


def run_that_owns(path: Path) -> Path | None:
    """The run that has `path` among its own files, by the name given or by the name that its links lead to."""
    for name in (path, Path(os.path.realpath(path))):
        for folder in name.parents:
            if is_own_file(folder, name) and looks_like_run(folder):
                return folder
    return None
