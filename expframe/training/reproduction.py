"""Trains a run again in a scratch folder, without a break, and compares the two. The run itself is only read."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from expframe.config.identity import differences
from expframe.config.schema import Config, LoggingConfig
from expframe.config.structure import structure, unstructure
from expframe.core import UserError, explaining_full_disk, listing, say, warn
from expframe.hooks.comparison import Comparison, ComparisonHook, NotReproduced, Parted
from expframe.hooks.context import Diverged
from expframe.runs import Job, RunFolder, tables
from expframe.runs.manifest import environment
from expframe.training import provenance
from expframe.training.start import Replay
from expframe.training.trainer import Trainer


def reproduce(job: Job) -> None:
    """Raises `NotReproduced` unless every checkpoint that the run has kept comes out the same, bit for bit."""
    run, comparison = job.folder, Comparison(job.folder)
    with (
        TemporaryDirectory(prefix="expframe-reproduce-") as folder,
        explaining_full_disk(f"the scratch folder {folder}, which TMPDIR moves,"),
    ):
        try:
            _train_again(job, _scratch_job(job, RunFolder(Path(folder, "run")), comparison.last_step), comparison)
        except Parted as error:
            changes = "\n  ".join(_describe_environment(run))
            raise NotReproduced(f"{run} is not reproduced: {error}\n{changes}") from None
    say(f"\nReproduced: the weights of {run} at step {comparison.last_step:,} are bit-identical.")
    steps = listing(f"{step:,}" for step in comparison.checkpoints)
    say(f"  Checkpoints compared: {steps}. Logged losses compared: {comparison.losses_compared:,}")


def _scratch_job(job: Job, scratch: RunFolder, steps: int) -> Job:
    """The run's job up to its newest checkpoint, without all that leaves the weights as they are."""
    tree, on_cluster = provenance.as_first_read(job), job.folder.manifest().working_starts[0].get("cluster")
    tree["train"] |= {"steps": steps, "keep_last": 1, "profile": False}
    tree["train"] |= {"cache_frozen": False} if on_cluster else {}  # A cluster's workers compute the whole model.
    tree["data"]["test"] = {}
    tree["logging"] = unstructure(LoggingConfig(tensorboard=False))
    # There is nothing to save, so no signal waits for the end of a step.
    stops = replace(job.stops, signals=())
    config = structure(Config, tree | {"mode": "train", "restart": False})
    return Job([], config, scratch, stops, job.folder.path / tables.FOLDER)


def _train_again(job: Job, scratch: Job, comparison: Comparison) -> None:
    run = job.folder
    fork_step = provenance.checked_fork_step(job, scratch.config)
    with _advising_on_moved_files():
        corpus, start = provenance.checked_corpus(run, scratch.config), run.manifest().working_starts[0]
    replicas = (start.get("cluster") or {}).get("replicas")
    workers = None if replicas else _synchronous_workers(run)
    replay = Replay(corpus, fork_step, workers, replicas or 1, start.get("precision", "float32"))
    step = None
    # A hook may stop training, as one does that limits its time. Then the run was continued, and so is this one.
    while step != comparison.last_step:
        with ExitStack() as cleanup:
            with _advising_on_moved_files():
                trainer = Trainer(scratch, cleanup, replay=replay)
            if trainer.plan.first_run:
                _begin(job, scratch, trainer)
            try:
                trainer.run_steps(ComparisonHook(comparison, trainer.checkpoint_hook))
            except Diverged as error:
                raise comparison.parted(trainer.context.progress.step, f"{error.finding} this time") from None
        before, step = step, trainer.context.progress.step
        if step == before or trainer.context.manifest.stopped_early:
            break
    if step != comparison.last_step:
        raise comparison.parted(step or 0, f"this training stopped, and the run went on to {comparison.last_step:,}")


def _begin(job: Job, scratch: Job, trainer: Trainer) -> None:
    """The checks that need the sources opened, and the vocabularies made."""
    provenance.check_sources(job.folder, trainer.plan.manifest.sources)
    trainer.check_memory()
    trainer.prepare_folder()
    provenance.check_vocabularies(job.folder, scratch.folder)
    say(f"The data and sources of {job.folder} match their checksums.")
    say(f"Training it again to step {trainer.context.last_step:,}, in {scratch.folder}")
    if hooks := scratch.config.hooks:
        say(f"  Its hooks run too: {listing(hooks)}. To leave one out, add hooks.NAME=null")


@contextmanager
def _advising_on_moved_files() -> Iterator[None]:
    try:
        yield
    except NotReproduced:
        raise
    except UserError as error:
        raise UserError(
            f"{error}\nmode=reproduce reads the run's data and sources again. If a file has moved, give its key the "
            "new place. A relative path is looked for in the working folder."
        ) from error


def _synchronous_workers(run: RunFolder) -> int | None:
    """How many workers shared each batch, if the run began on a cluster that did so."""
    cluster = run.manifest().working_starts[0].get("cluster")
    if cluster and not cluster.get("sync"):
        warn(f"{run} was trained on an asynchronous cluster, whose result depends on timing. It is unlikely to recur.")
    return max(1, len(cluster.get("worker", ()))) if cluster and cluster.get("sync") else None


def _describe_environment(run: RunFolder) -> list[str]:
    """What differs between this process and each start of the run. An older release recorded fewer facts."""
    now, steps = environment(), dict[str, list[str]]()
    for start in run.manifest().working_starts:
        known = [key for key in now if key in start]
        changes = differences({key: start[key] for key in known}, {key: now[key] for key in known}, ())
        for change in [*changes, *_describe_cluster(start.get("cluster"))]:
            steps.setdefault(change, []).append(f"{start['step']:,}")
    if not steps:
        return [
            "Nothing that the run recorded of its environment differs. Look for code that has changed, or for a",
            "component, reader or hook that depends on time, on a file, or on random numbers of its own.",
        ]
    lines = (f"{change}  (where it started at step {listing(dict.fromkeys(at))})" for change, at in steps.items())
    return ["From the run's environment to this one:", *lines]


def _describe_cluster(cluster: Mapping[str, Any] | None) -> list[str]:
    if not cluster or ("replicas" in cluster and "worker" not in cluster):
        return []
    kind = "synchronous" if cluster.get("sync") else "asynchronous"
    return [f"cluster: {kind}, with {len(cluster.get('worker', ())):,} workers -> one process"]
