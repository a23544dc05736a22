"""A run's folder: where each of its files is, and how they are read and written."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import yaml

from expframe.analysis.tables import Analysis
from expframe.config.data import DataConfig, FieldConfig
from expframe.config.stored import from_yaml, to_yaml
from expframe.config.structure import structure
from expframe.config.tree import Tree, lookup, map_texts
from expframe.core import UserError, explaining_unreadable, listing, warn
from expframe.core.redaction import redact
from expframe.data.fields import Field, TokenField, build_fields, declare_field
from expframe.data.fields.tokens import read_vocabulary
from expframe.data.vocabulary import Vocabulary
from expframe.files.file_system import sync
from expframe.files.outputs import TEMPORARY_SUFFIX, replacing, write_text
from expframe.files.run_files import (
    ANALYSIS,
    CONFIG,
    EXAMPLES,
    HISTORY,
    LOCK_FILES,
    MANIFEST,
    TRACEBACK,
    looks_like_run,
)
from expframe.runs import integrity
from expframe.runs.checkpoints import CheckpointFolder
from expframe.runs.locking import locked
from expframe.runs.manifest import RESTORE_ADVICE, Manifest


class RunFolder:
    """The folder that holds everything about one run. It need not exist yet, and making this object writes nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = CheckpointFolder(self.path / "checkpoints")
        self.components = self.path / "components"
        self.vocab = self.path / "vocab"
        self.examples = self.path / EXAMPLES
        self.tensorboard = self.path / "tensorboard"
        self.profile = self.path / "profile"
        self.history = History(self.path / HISTORY)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_run(self) -> bool:
        return (self.path / MANIFEST).is_file()

    @property
    def has_trained(self) -> bool:
        """Whether it has ever had a checkpoint. Until then it holds nothing worth keeping."""
        return self.is_run and (bool(self.checkpoints.steps()) or self.manifest().step is not None)

    @property
    def inode(self) -> int | None:
        """Of a trained run's folder. It tells a run from the one that a restart has put in its place."""
        return self.path.stat().st_ino if self.has_trained else None

    def require_trained(self) -> None:
        if self.has_trained:
            return
        if self.is_run:
            raise UserError(f"{self} has no checkpoint yet. Run the command that trains it.")
        if looks_like_run(self.path):
            raise UserError(f"{self.path / MANIFEST} is missing. {RESTORE_ADVICE}")
        near = self.path if self.path.is_dir() else self.path.parent
        runs = sorted(file.parent for depth in ("*", "*/*") for file in near.glob(f"{depth}/{MANIFEST}"))
        raise UserError(f"there is no run in {self}." + (f" Runs nearby: {listing(runs)}." if runs else ""))

    def require_writable(self) -> None:
        """Refuses a path that holds something other than a run."""
        if self.path.is_file() or (self.path.exists() and not self.is_run and self._has_other_files()):
            raise UserError(f"{self} is not a run and is not empty, so nothing is written there. Name a new folder.")

    def manifest(self) -> Manifest:
        with explaining_unreadable():
            return Manifest.read(self.path / MANIFEST, strict=True)

    def write_manifest(self, manifest: Manifest) -> None:
        write_text(self.path / MANIFEST, redact(json.dumps(asdict(manifest), indent=2, ensure_ascii=False)) + "\n")

    def config(self) -> Tree:
        path = self.path / CONFIG
        try:
            return from_yaml(path.read_text("utf-8"))
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}. {RESTORE_ADVICE}") from error
        except yaml.YAMLError as error:
            raise UserError(f"{path} cannot be read as YAML: {error}\n{RESTORE_ADVICE}") from error
        except ValueError as error:
            raise UserError(f"{path} is damaged: {error}. {RESTORE_ADVICE}") from error

    def write_config(self, tree: Tree) -> None:
        write_text(self.path / CONFIG, to_yaml(tree))

    def analysis(self) -> Analysis | None:
        """What the last training stored at its end. It may be of a step that is no longer the best."""
        if not (path := self.path / ANALYSIS).exists():
            return None
        try:
            return structure(Analysis, json.loads(path.read_bytes()), "analysis")
        except (OSError, ValueError, RecursionError, UserError) as error:
            raise UserError(f"{path} is damaged. Delete it: nothing but the report needs it.") from error

    def write_analysis(self, analysis: Analysis) -> None:
        write_text(self.path / ANALYSIS, json.dumps(map_texts(asdict(analysis), redact), ensure_ascii=False) + "\n")

    def record_integrity(self, manifest: Manifest) -> None:
        """Notes in the manifest what `verify` compares. Files get their checksums once, as they never change."""
        manifest.record_settings(integrity.deciding_settings(self.config()))
        if manifest.checksums.keys() <= {MANIFEST}:
            manifest.record_checksums(integrity.file_checksums(self.path, [self.vocab, self.components]))

    def verify(self) -> None:
        """Refuses a run whose settings, vocabularies or components' files are not those that it was trained with."""
        manifest, config = self.manifest(), self.config()
        integrity.verify_outline(self.path, config)
        integrity.verify_settings(self.path, manifest, config)
        integrity.verify_files(self.path, manifest, self.components.name)
        self._verify_vocabularies(manifest)

    def save_fields(self, fields: Mapping[str, Field]) -> None:
        """Writes the files of the fitted fields. Their facts are in the manifest."""
        for field in fields.values():
            field.save(self.vocab)

    def load_fields(self, data: DataConfig) -> dict[str, Field]:
        self.verify()
        facts = self.manifest().fields
        with self._explaining_missing_facts():
            return build_fields(
                data,
                lambda field: field.load_vocabulary(self.vocab, facts[field.name]),
                lambda field: field.restore(facts[field.name]),
            )

    def load_token_field(self, name: str) -> TokenField:
        """One field with its vocabulary, as the run's own config declares it."""
        self.verify()
        key = f"data.fields.{name}"
        field = declare_field(name, structure(FieldConfig, lookup(self.config(), key), key))
        if not isinstance(field, TokenField):
            raise UserError(f"field {name} of {self} is of kind {field.config.kind}, and has no vocabulary.")
        with self._explaining_missing_facts():
            return replace(field, vocabulary=field.load_vocabulary(self.vocab, self.manifest().fields[name]))

    def load_vocabulary(self, name: str) -> Vocabulary:
        """A field's tokens alone, which need no config."""
        self._verify_vocabularies(manifest := self.manifest())
        with self._explaining_missing_facts():
            return read_vocabulary(self.vocab, name, manifest.fields[name])

    def best_step(self) -> int:
        """The step of the best checkpoint. The newest counts as the best until there has been an evaluation."""
        steps, best = self.checkpoints.steps(), self.manifest().best_step
        if not steps or (best is not None and best not in steps):
            raise UserError(f"the best checkpoint of {self} is missing from {self.checkpoints.path}.")
        return steps[-1] if best is None else best

    def warn_if_doubtful(self, step: int) -> None:
        """For whoever takes the weights of `step`: says if training failed, or if they have learned nothing."""
        manifest = self.manifest()
        is_initial = step == 0 and (manifest.status != "finished" or manifest.step != 0)
        weights = "step 0, from before any training" if is_initial else f"step {step:,}"
        if manifest.status == "failed":
            warn(f"the training of {self} failed. These are its weights of {weights}.")
        elif is_initial:
            warn(f"these are the weights of {weights}.")

    def note_failure(self, traceback: str) -> Path:
        """Keeps a traceback until the next start, and returns where."""
        self.require_writable()
        with locked(self.path):
            write_text(self.path / TRACEBACK, redact(traceback))
        return self.path / TRACEBACK

    def remove_temporaries(self) -> None:
        """Deletes what a killed or failed process left."""
        (self.path / TRACEBACK).unlink(missing_ok=True)
        for path in list(self.path.rglob(f".*{TEMPORARY_SUFFIX}")):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def _verify_vocabularies(self, manifest: Manifest) -> None:
        integrity.verify_files(self.path, manifest, self.vocab.name)
        with self._explaining_missing_facts():
            for name, facts in manifest.fields.items():
                if facts.get("owner") == name and f"{self.vocab.name}/{name}.txt" not in manifest.checksums:
                    integrity.verify_old_vocabulary(self.vocab / f"{name}.txt", facts)

    @contextmanager
    def _explaining_missing_facts(self) -> Iterator[None]:
        """Each kind of field has facts of its own, so only loading it shows that one is missing."""
        try:
            yield
        except KeyError as error:
            raise UserError(
                f"{self.path / MANIFEST} is damaged, or does not belong with {CONFIG}: its `fields` lack {error}. "
                + RESTORE_ADVICE
            ) from error

    def _has_other_files(self) -> bool:
        """Whether it holds more than a job that failed before its first write can leave."""
        leftovers = (*LOCK_FILES, TRACEBACK)
        return any(path.name not in leftovers and path.suffix != TEMPORARY_SUFFIX for path in self.path.iterdir())


class History:
    """metrics.jsonl: all the metrics that a run has recorded, as one JSON object a line."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> list[dict[str, Any]]:
        try:
            return [dict(json.loads(line)) for line in self._lines()]
        except (ValueError, TypeError, RecursionError) as error:
            raise UserError(f"{self._path} is damaged: not each of its lines is a JSON object.") from error

    def append(self, step: int, split: str, metrics: Mapping[str, float]) -> None:
        with self._path.open("a", encoding="utf-8", newline="\n") as file:
            file.write(json.dumps({"step": step, "split": split, **metrics}) + "\n")

    def mark(self) -> int:
        """Syncs the records so far to disk, and returns their number, for `rewind`."""
        self._path.touch()
        sync(self._path)
        return len(self._lines())

    def rewind(self, mark: int) -> None:
        """Drops the records that followed a checkpoint, because the steps from there on will record them again."""
        if (missing := mark - len(lines := self._lines())) > 0:
            warn(f"{self._path} has lost {missing:,} of its {mark:,} records. Training does not depend on them.")
        with replacing(self._path) as file:
            file.writelines(line + b"\n" for line in lines[:mark])

    def _lines(self) -> list[bytes]:
        with explaining_unreadable():
            # Whatever follows the last line end was cut by a kill, or is being written now.
            return self._path.read_bytes().split(b"\n")[:-1] if self._path.exists() else []
