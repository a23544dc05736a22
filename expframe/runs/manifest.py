"""run.json: what a run is, and how far it has come."""

import hashlib
import json
import os
import platform
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, TypedDict, get_type_hints

from expframe.core import UserError
from expframe.core.devices import find_gpu, processor_facts, threads
from expframe.core.tensorflow import onednn_setting
from expframe.data.fields import Field
from expframe.files.run_files import MANIFEST
from expframe.runs.json_types import mismatches

FORMAT = 1

Status = Literal["running", "finished", "interrupted", "failed"]
StartKind = Literal["first_run", "restore"]

RESTORE_ADVICE = "Copy it back from a backup of the run."

# The keys whose defaults would choose other weights, or leave the model unknown.
_ESSENTIAL_KEYS = ("step", "best_step", "data", "fields", "variables")
_NUMERICAL_SWITCH = re.compile(
    r"(ONEDNN|DNNL)_.*|TF_(DETERMINISTIC_OPS|CUDNN_.*|XLA_FLAGS)|XLA_FLAGS|NVIDIA_TF32_OVERRIDE"
)


# What readers rely on within the values that `Manifest` types loosely.
class _FieldFacts(TypedDict, total=False):
    owner: str
    size: int
    specials: dict[str, str]
    listed: int | None
    shape: list[int]
    dtype: str


class _Digests(TypedDict):
    train: str
    dev: str


class _Start(TypedDict):
    kind: str
    step: int


class _Parent(TypedDict):
    path: str
    step: int


class _Variable(TypedDict):
    shape: list[int]
    rows: str | None


class _Source(TypedDict):
    summary: str


class _Tracking(TypedDict, total=False):
    id: str
    store: str
    sweep: list[str]
    is_sent: bool


_STORED_TYPES = {
    "tracking": _Tracking,
    "metrics": dict[str, dict[str, float | None]],
    "starts": list[_Start],
    "data": _Digests,
    "forked_from": _Parent | None,
    "fields": dict[str, _FieldFacts],
    "variables": dict[str, _Variable],
    "sources": dict[str, list[_Source]],
}


@dataclass(frozen=True)
class Manifest:
    """The content of run.json, whose keys are the field names.

    It changes only through its `record_*` methods, and reaches the disk through `RunFolder.write_manifest`.
    """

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
    signatures: dict[str, dict[str, str]] = field(default_factory=dict)
    """By split and metric: sacrebleu's signature, which says how the score is computed."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """The overrides that the run's slug is made from."""
    starts: list[dict[str, Any]] = field(default_factory=list)
    data: dict[str, str] = field(default_factory=dict)
    """By split: a digest of its examples. In a cross-validation, `all_folds` has that of every fold together."""
    corpus: dict[str, Any] = field(default_factory=dict)
    """By split: how its files were read, and how many examples they gave. Empty in runs of the first release."""
    forked_from: dict[str, Any] | None = None
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The special tokens of each vocabulary, and the shape and type of each array."""
    variables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each one's `shape`, so that a restore needs no pretrained source, and the field that indexes its `rows`."""
    sources: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """By component: where its initial weights came from, with checksums and coverage."""
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)
    """By config key: the checksums of the corpus's files and of word lists, as the first start found them."""
    samples: list[dict[str, Any]] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file in vocab/ and components/, and under `run.json` that of `fields` and `variables`."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings in config.yaml that predictions depend on, so that an edit is noticed and can be undone."""
    tracking: dict[str, Any] = field(default_factory=dict)
    """With `logging.mlflow`: the `id` of its MLflow run, its `store` and `sweep`, and whether all `is_sent`."""

    @classmethod
    def read(cls, path: Path, strict: bool = False) -> "Manifest":
        """With `strict` it refuses any damage. Without, a value may be of any type, and a report shows what it can."""
        try:
            content = json.loads(path.read_bytes())
            newer = (number := content["format"]) > FORMAT
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise UserError(f"{path} is damaged, or is not expframe's: {error}. {RESTORE_ADVICE}") from error
        if newer:
            raise UserError(f"{path} has format {number}, and this expframe reads up to {FORMAT}. Upgrade expframe.")
        manifest = cls(**{name: content[name] for name in cls.__dataclass_fields__ if name in content})
        if strict and (damage := next(manifest._damage(content), None)):
            raise UserError(f"{path} is damaged: {damage}. {RESTORE_ADVICE}")
        return manifest

    @property
    def working_starts(self) -> list[dict[str, Any]]:
        """The starts that the newest checkpoint owes steps to. If there are none, the one that made its weights."""
        kept, end = [], self.step or 0
        for start in reversed(self.starts):
            if start["step"] < end:
                kept.append(start)
                end = start["step"]
        return kept[::-1] or self.starts[:1] or [{"step": 0}]

    def record_inputs(self, inputs: Mapping[str, dict[str, str]]) -> None:
        self.inputs.update(inputs)

    def record_status(self, status: Status) -> None:
        self._set(status=status)

    def record_sources(self, sources: dict[str, list[dict[str, Any]]]) -> None:
        self._set(sources=sources)

    def record_model(self, fields: Mapping[str, Field], variables: Mapping[str, Any], higher_is_better: bool) -> None:
        self.fields.update({name: field.facts() for name, field in fields.items()})
        self.variables.update(variables)
        self.checksums[MANIFEST] = self._model_checksum()
        self._set(higher_is_better=higher_is_better)

    def record_checksums(self, checksums: Mapping[str, str]) -> None:
        self.checksums.update(checksums)

    def record_settings(self, settings: dict[str, Any]) -> None:
        self._set(settings=settings)

    def record_start(self, kind: StartKind, step: int, command: Sequence[str], setup: Mapping[str, Any]) -> None:
        """`setup` has the start's `precision`, and its `cluster` or None."""
        time = datetime.now(timezone.utc).isoformat(timespec="seconds")
        start = {"kind": kind, "step": step, "time": time, "command": list(command)}
        self.starts.append({**start, **environment(), **setup})

    def record_fork_step(self, step: int) -> None:
        self._set(forked_from={**(self.forked_from or {}), "step": step})

    def record_batches_by_worker(self, counts: Mapping[str, int]) -> None:
        self.starts[-1]["batches_by_worker"] = dict(sorted(counts.items()))

    def record_frozen_computed(self, examples: int) -> None:
        self.starts[-1]["frozen_computed"] = examples

    def record_checkpoint(self, step: int, best_step: int | None, dev: dict[str, float], stopped_early: bool) -> None:
        """`dev` has the best step's metrics. The test scores are dropped, as they may be of another checkpoint."""
        self._set(step=step, stopped_early=stopped_early)
        for split in ("dev", "test"):
            self.record_metrics(split, None)
        self.record_best(best_step, dev)

    def record_best(self, step: int | None, dev: dict[str, float]) -> None:
        self._set(best_step=step)
        self.record_metrics("dev", dev)

    def record_metrics(self, split: str, metrics: dict[str, float] | None) -> None:
        """Replaces a split's metrics, or removes them if there are none."""
        if metrics:
            self.metrics[split] = metrics
        else:
            self.metrics.pop(split, None)

    def record_signatures(self, signatures: dict[str, dict[str, str]]) -> None:
        self._set(signatures=signatures)

    def record_test(self, digest: str, metrics: dict[str, float]) -> None:
        self.data["test"] = digest
        self.record_metrics("test", metrics)

    def record_tracking(self, **facts: Any) -> None:
        self.tracking.update(facts)

    def record_samples(self, samples: list[dict[str, Any]]) -> None:
        self._set(samples=samples)

    def _model_checksum(self) -> str:
        return hashlib.sha256(json.dumps([self.fields, self.variables], sort_keys=True).encode()).hexdigest()

    def _damage(self, content: dict[str, Any]) -> Iterator[str]:
        """What is wrong with the JSON that it was read from. Each check relies on those before it."""
        yield from (f"{key} is missing" for key in _ESSENTIAL_KEYS if key not in content)
        for key, hint in (get_type_hints(Manifest) | _STORED_TYPES).items():
            yield from mismatches(hint, getattr(self, key), key)
        if self.checksums.get(MANIFEST) not in (None, self._model_checksum()):
            yield "`fields` and `variables` do not match their checksum"

    def _set(self, **values: Any) -> None:
        # The class is frozen so that nothing else can assign to a field.
        vars(self).update(values)


def numerical_environment() -> dict[str, Any]:
    """What must stay the same for a continued run to equal an unbroken one bit for bit."""
    versions = {"python": platform.python_version()}
    versions |= {name: _version(name) for name in ("expframe", "tensorflow", "numpy")}
    return {
        "versions": versions,
        "device": find_gpu() or "CPU",
        "threads": threads(),
        "onednn": onednn_setting(),
    }


def environment() -> dict[str, Any]:
    """All that a start records of where it runs, and so all that mode=reproduce can name as a cause."""
    processor = next(iter(processor_facts("model name|CPU part")), "").partition(":")[2].strip()
    facts = {"processor": processor or platform.processor() or platform.machine(), "switches": numerical_switches()}
    return {"git_commit": _git_commit()} | numerical_environment() | facts


def numerical_switches() -> dict[str, str]:
    """The other environment variables that change last digits."""
    return {name: value for name, value in sorted(os.environ.items()) if _NUMERICAL_SWITCH.fullmatch(name)}


@cache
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
