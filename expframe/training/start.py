"""Decides between a first run, a fork and a restore, and gathers what each builds its graph from."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from expframe.config.identity import identifying_overrides
from expframe.core import UserError
from expframe.data.checks import check_corpus
from expframe.data.corpus import Corpus
from expframe.data.fields import Field
from expframe.data.findings import as_warnings, report
from expframe.data.reading import check_files
from expframe.files.outputs import copy_folder
from expframe.graph import Model, Saver, TrainStep
from expframe.hooks.start import Loader, fork, initialise, restore
from expframe.runs import Job, Manifest, RunFolder
from expframe.runs.corpus import StoredExamples, corpus_record
from expframe.sources import resources
from expframe.sources.fork import ForkResources
from expframe.training import compatibility, forks


@dataclass(frozen=True)
class StartPlan:
    """How a run will start: its data, fields and manifest, and where its weights will come from."""

    first_run: bool
    corpus: Corpus
    manifest: Manifest
    fields: Mapping[str, Field]
    build_resources: resources.BuildResources
    loader: Callable[[Model, TrainStep, Saver], Loader]
    """Checks the built model against the weights that will fill it, and returns the function that loads them."""
    parents_examples: StoredExamples | None = None
    field_notes: Mapping[str, str] = field(default_factory=dict)
    """What each vocabulary that is taken from elsewhere has gained, or what it lacks."""
    sources_read: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)
    """After `loader`: the records of the sources that this start reads. A fork's manifest has its parent's too."""

    @cached_property
    def examples(self) -> Corpus:
        """What is trained and evaluated on: the corpus, or a language model's windows of it."""
        return self.corpus.in_windows(self.fields)

    def save(self, folder: RunFolder) -> None:
        """Writes what only a first run can know, and every later start needs."""
        folder.save_fields(self.fields)
        StoredExamples.of(self.corpus, self.parents_examples).save(folder)
        copy_folder(self.build_resources.folder, folder.components)


@dataclass(frozen=True)
class Replay:
    """What a run settled when it began. mode=reproduce takes it as given, as it might be settled otherwise today."""

    corpus: Corpus
    fork_step: int | None
    workers: int | None
    """How many shared each batch, on a synchronous cluster with parameter servers."""
    replicas: int
    """How many shared each batch by all-reduce."""
    precision: str


def plan_start(job: Job, cleanup: ExitStack, replay: Replay | None = None) -> StartPlan:
    """Reads and checks everything that the start needs, and writes nothing to the run."""
    check_files(job.config.data)
    if job.folder.has_trained and not job.config.restart:
        return _plan_restore(job, replay)
    compatibility.check_extensible(job.config)
    if job.config.fork_from:
        return _plan_fork(job, RunFolder(job.config.fork_from), replay)
    # The run's copy gets this folder's permissions, and a temporary folder itself is private to its owner.
    staging = Path(cleanup.enter_context(TemporaryDirectory(prefix="expframe-")), "components")
    staging.mkdir()
    return _plan_first_run(job, staging, replay)


def _plan_first_run(job: Job, staging: Path, replay: Replay | None) -> StartPlan:
    """The only plan that opens the pretrained sources, and fits vocabularies."""
    resources.check_sources_exist(job.config)
    corpus = replay.corpus if replay else Corpus.read(job.config.data).with_test()
    sources = resources.FirstRunResources(job.config, corpus, staging)
    fields = resources.fit_fields(corpus, sources)
    compatibility.check_extended(job, sources.notes)
    if not replay:
        report(check_corpus(corpus, fields), job.config.data.allow)
    manifest = Manifest(
        overrides=identifying_overrides(job.overrides), data=corpus.digests(), corpus=corpus_record(corpus)
    )

    def loader(model: Model, train_step: TrainStep, saver: Saver) -> Loader:
        sources.bind(variable.spec for variable in model.variables.values())
        manifest.record_sources(sources.records)
        return partial(initialise, model, train_step.state, sources.weights)

    return StartPlan(True, corpus, manifest, fields, sources, loader, None, sources.notes, sources.records)


def _plan_fork(job: Job, parent: RunFolder, replay: Replay | None) -> StartPlan:
    compatibility.check_fork(job, parent)
    if not (steps := parent.checkpoints.steps()):
        raise UserError(f"fork_from: the checkpoints of {parent} are missing.")
    data, parents_examples = job.config.data, forks.examples_of(parent)
    literal = forks.literal_corpus(parent, data, parents_examples)
    corpus, has_own_dev_rows = replay.corpus if replay else (literal or Corpus.read(data)).with_test(), False
    has_new_data = literal is None and not forks.is_unchanged(corpus, parent, parents_examples)
    if has_new_data and parents_examples and not data.dev and not replay:
        corpus = corpus.with_dev_of_fork(parents_examples.trained, parents_examples.held_out)
        has_own_dev_rows = True
    sources = ForkResources(parent, job.config, corpus)
    fields, notes = forks.fit_fields(job, parent, corpus, sources, has_new_data)
    if not replay:
        findings = check_corpus(corpus, fields, parents_examples.trained if parents_examples else None)
        report(as_warnings(findings) if literal else findings, data.allow)
    manifest = Manifest(
        overrides=identifying_overrides(job.overrides),
        data=corpus.digests(),
        corpus=corpus_record(corpus, has_own_dev_rows, literal is not None),
        forked_from={"path": str(parent.path.absolute()), "step": steps[-1]},
    )
    manifest.record_sources(inherited := forks.inherited_sources(parent, steps[-1]))

    def loader(model: Model, train_step: TrainStep, saver: Saver) -> Loader:
        sources.bind(variable.spec for variable in model.variables.values())
        records = {name: [*inherited.get(name, []), *own] for name, own in sources.records.items()}
        manifest.record_sources(inherited | records)
        step = replay.fork_step if replay else None
        return fork(saver, train_step.state, sources.grown, parent, manifest, job.config.seed, step)

    return StartPlan(True, corpus, manifest, fields, sources, loader, parents_examples, notes, sources.records)


def _plan_restore(job: Job, replay: Replay | None) -> StartPlan:
    manifest = job.folder.manifest()
    corpus = compatibility.corpus_to_continue(job, replay.corpus if replay else None)
    corpus, fields = corpus.with_test(), job.folder.load_fields(job.config.data)
    # A run that has begun is never refused for what its corpus holds.
    report(as_warnings(check_corpus(corpus, fields)), job.config.data.allow)
    compatibility.warn_if_environment_changed(manifest)

    def loader(model: Model, train_step: TrainStep, saver: Saver) -> Loader:
        return partial(restore, saver, job.folder, manifest.step or 0)

    return StartPlan(False, corpus, manifest, fields, resources.StoredResources(job.folder), loader)
