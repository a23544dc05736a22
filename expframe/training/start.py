"""Decides between a first run, a fork and a restore, and gathers what each builds its graph from."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from expframe.config.identity import DATA_LOCATIONS, NEUTRAL_KEYS, differences, distinguishing
from expframe.config.overrides import assignment
from expframe.core.console import warn
from expframe.core.errors import UserError
from expframe.data.corpus import Corpus
from expframe.data.fields import Field
from expframe.data.reading import check_files
from expframe.graph.builder import Model
from expframe.graph.checkpoints import Saver
from expframe.graph.optimizer import TrainStep
from expframe.hooks.base import Hook
from expframe.hooks.start import Fork, Initialise, Restore
from expframe.runs.fields import load_fields
from expframe.runs.folder import RunFolder
from expframe.runs.job import Job, stored_config
from expframe.runs.manifest import Manifest, numerical_setting
from expframe.sources.resources import (
    BuildResources,
    FirstRunResources,
    StoredResources,
    check_sources_exist,
    fit_fields,
)


class StartPlan(ABC):
    """Making one reads and checks, and writes nothing to the run."""

    first_run = True
    corpus: Corpus
    manifest: Manifest
    fields: Mapping[str, Field]
    origins: BuildResources

    @abstractmethod
    def hook(self, model: Model, train_step: TrainStep, saver: Saver) -> Hook:
        """Checks the built model against what will fill it, and returns the hook that does."""


def plan_start(job: Job, cleanup: ExitStack) -> StartPlan:
    check_files(job.config.data)
    if job.folder.has_trained and not job.config.restart:
        return _Continued(job)
    if job.config.fork_from:
        return _Forked(job, RunFolder(job.config.fork_from))
    return _Fresh(job, Path(cleanup.enter_context(TemporaryDirectory(prefix="expframe-"))))


class _Fresh(StartPlan):
    def __init__(self, job: Job, staging: Path) -> None:
        check_sources_exist(job.config)
        self.corpus = Corpus.read(job.config.data)
        self.origins = self._first_values = FirstRunResources(job.config, self.corpus, staging)
        self.fields = fit_fields(self.corpus, self._first_values)
        self.manifest = Manifest(overrides=distinguishing(job.overrides), data=self.corpus.digests())

    def hook(self, model: Model, train_step: TrainStep, saver: Saver) -> Hook:
        variables = list(model.variables.values())
        self._first_values.bind(variable.spec for variable in variables)
        self.manifest.sources = self._first_values.records
        return Initialise(variables, train_step.state, self._first_values.weights)


class _Forked(StartPlan):
    def __init__(self, job: Job, parent: RunFolder) -> None:
        parent.require_trained()
        if parent.path.resolve() == job.folder.path.resolve():
            raise UserError(f"a fork of {parent} needs a folder of its own. Leave out run_dir, or name another.")
        for line in differences(stored_config(parent), job.stored, ()):
            if line.startswith("data.fields."):
                raise UserError(f"a fork keeps the fields and vocabularies of {parent}, so it cannot change {line}.")
            if line.startswith("model.") and ".init." in line.partition(":")[0]:
                warn(f"a fork takes every weight from {parent}, so this has no effect: {line}")
        if not (steps := parent.checkpoints.steps()):
            raise UserError(f"fork_from: the checkpoints of {parent} are missing.")
        self._parent, self._step = parent, steps[-1]
        self.corpus = Corpus.read(job.config.data)
        self.fields, self.origins = load_fields(parent, job.config.data), StoredResources(parent)
        self.manifest = Manifest(
            overrides=distinguishing(job.overrides),
            data=self.corpus.digests(),
            sources=parent.manifest().sources,
            forked_from={"path": str(parent.path.absolute()), "step": self._step},
        )

    def hook(self, model: Model, train_step: TrainStep, saver: Saver) -> Hook:
        prefix = self._parent.checkpoints.prefix(self._step)
        return Fork(saver, train_step.state, prefix, self._step)


class _Continued(StartPlan):
    first_run = False

    def __init__(self, job: Job) -> None:
        self.manifest = job.folder.manifest()
        old, new = stored_config(job.folder), dict(job.stored)
        for config in (old, new):
            config["fork_from"] = config["fork_from"] and posixpath.normpath(config["fork_from"])
        _refuse_changes(job, differences(old, new, (*NEUTRAL_KEYS, *DATA_LOCATIONS)))
        self.corpus = Corpus.read(job.config.data)
        changed = [name for name, digest in self.corpus.digests().items() if digest != self.manifest.data[name]]
        _refuse_changes(
            job, [f"data.{name}: its examples are not those that the run began with" for name in changed[:1]]
        )
        self.fields, self.origins = load_fields(job.folder, job.config.data), StoredResources(job.folder)
        now = numerical_setting()
        if self.manifest.starts and (lines := differences({k: self.manifest.starts[-1].get(k) for k in now}, now, ())):
            warn(f"the run continues, but its last digits may differ from an unbroken one's: {'; '.join(lines)}")

    def hook(self, model: Model, train_step: TrainStep, saver: Saver) -> Hook:
        return Restore(saver)


def _refuse_changes(job: Job, changes: list[str]) -> None:
    if not changes:
        return
    fork = job.command(assignment("fork_from", str(job.folder)), without=["run_dir"])
    can_fork = not any(change.startswith("data.fields.") for change in changes)
    raise UserError(
        f"{job.folder} was trained with other settings:\n  "
        + "\n  ".join(changes)
        + f"\nTo move it aside and begin anew:\n  {job.command('restart=true')}"
        + f"\nTo go on from its weights in a new run:\n  {fork}" * can_fork
    )
