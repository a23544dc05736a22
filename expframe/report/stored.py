"""Reads what a report shows of one run, and takes neither its lock nor its classes.

All that is read gets its type here, so that a damaged file costs its own part of the report and no more.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from expframe.config.schema import Config
from expframe.config.structure import unstructure
from expframe.config.tree import Tree
from expframe.core.errors import UserError
from expframe.report.parts import Part, parts_of
from expframe.runs.folder import ASIDE_SUFFIX, CONFIG, MANIFEST, TRACEBACK, RunFolder
from expframe.runs.manifest import Manifest

UNREADABLE = "unreadable"
SET_ASIDE = "set aside"

_ASIDE = re.compile(rf".+{re.escape(ASIDE_SUFFIX)}(-\d+)?")
# Means and axes would overflow on what lies beyond.
_LARGEST = 1e100

Curve = list[tuple[int, float]]


@dataclass(eq=False)
class StoredRun:
    path: Path
    name: str
    """Its path within the report's folder."""
    status: str = UNREADABLE
    step: int | None = None
    best_step: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    monitor: str = ""
    higher_is_better: bool = False
    config: Tree = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    restores: list[int] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    samples: list[dict[str, str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def read(path: Path, root: Path) -> StoredRun:
    folder = RunFolder(path.absolute())
    run = StoredRun(path, path.resolve().name if path == root else path.relative_to(root).as_posix())
    with _noting(run, TRACEBACK):
        if (path / TRACEBACK).is_file():
            run.status = "failed"
            last = (path / TRACEBACK).read_text("utf-8", "replace").strip().rpartition("\n")[2]
            run.problems.append(f"{TRACEBACK} ends: {last}")
    with _noting(run, MANIFEST):
        if folder.is_run or run.status != "failed":
            _read_files(run, folder, folder.manifest())
    if any(map(_ASIDE.fullmatch, path.relative_to(root).parts)):
        run.status = SET_ASIDE
    return run


def _read_files(run: StoredRun, folder: RunFolder, manifest: Manifest) -> None:
    run.metrics = {
        f"{split}.{name}": _figure(value) for split, it in manifest.metrics.items() for name, value in it.items()
    }
    run.step, run.best_step = (None if it is None else _step(it) for it in (manifest.step, manifest.best_step))
    run.status, run.higher_is_better = str(manifest.status), bool(manifest.higher_is_better)
    with _noting(run, MANIFEST):
        run.digests = {split: str(digest) for split, digest in manifest.data.items()}
        run.restores = [_step(start["step"]) for start in manifest.starts if start["kind"] == "restore"]
        run.samples = [{name: str(value) for name, value in sample.items()} for sample in manifest.samples]
    with _noting(run, "metrics.jsonl"):
        for record in folder.history.read():
            step, split = _step(record.pop("step")), record.pop("split")
            for name, value in record.items():
                run.curves.setdefault(f"{split}.{name}", []).append((step, _figure(value)))
    with _noting(run, CONFIG):
        stored = json.loads(json.dumps(folder.config(), default=str), parse_float=_one_spelling)
        if not stored["model"] or not all(isinstance(it, dict) for it in stored["model"].values()):
            raise ValueError("it has no model")
        config = _with_defaults(stored, json.loads(json.dumps(unstructure(Config())), parse_float=_one_spelling))
        run.config, run.monitor = config, f"dev.{config['train']['monitor']}"
        with _noting(run, "the model's description"):
            run.parts = parts_of(config["model"], manifest)


@contextmanager
def _noting(run: StoredRun, what: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        # The page gets passed around, so it names no folder above its own.
        run.problems.append(" ".join(str(error).replace(str(run.path.absolute()), "").lstrip("/\\").split()))
    except OSError as error:
        run.problems.append(f"{what} cannot be read: {error.strerror}.")
    except Exception as error:  # Any value in a damaged file may be of any type.
        run.problems.append(f"{what} is damaged ({type(error).__name__}: {error}).")


def _with_defaults(stored: Tree, defaults: Mapping[str, Any]) -> Tree:
    """A key that a later release added is no difference."""
    for key, default in defaults.items():
        if isinstance(stored.setdefault(key, default), dict) and isinstance(default, dict):
            _with_defaults(stored[key], default)
    return stored


def _one_spelling(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 1e9 else value


def _figure(value: Any) -> float:
    number = float(value)
    return math.copysign(math.inf, number) if abs(number) > _LARGEST else number


def _step(value: Any) -> int:
    if not 0 <= value < _LARGEST:
        raise ValueError(f"{value} is no step")
    return int(value)
