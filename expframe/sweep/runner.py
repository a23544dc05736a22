"""A sweep from start to end: check every job, launch those that are unfinished, and print the ranking."""

import io
import json
import signal
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from expframe.config.cluster import Cluster
from expframe.config.hydra_settings import HydraSettings
from expframe.config.overrides import assignment, expand, key_of, parse
from expframe.config.schema import Config
from expframe.config.tree import lookup
from expframe.core import Interrupted, StopRequests, UserError, handling_signals, listing, progress, say, tell, warn
from expframe.core.redaction import redact
from expframe.report.ranking import FOLD, Entry, Group, rank, text_table
from expframe.runs import Job, command, resolve
from expframe.sweep.launcher import Launcher, Task, free_memory, is_finished
from expframe.sweep.queue import Queue
from expframe.sweep.status import JobRecord, SweepStatus

# The keys that decide whether a model can be built, scored and held in memory.
_BUILT_FROM = ("data", "model", "metrics", "head", "fork_from", "decode", "train.batch_size", "train.batch_tokens")


def run_sweep(settings: HydraSettings) -> bool:
    """Returns whether every job succeeded. A job's arguments are the `common` ones and its `choice` of the swept."""
    launcher, swept, common = Launcher(settings), settings.swept, settings.job_arguments
    settings.warn_of_unused(is_sweep=True)
    if launcher.is_adaptive and FOLD in map(key_of, swept):
        raise UserError(
            f"an adaptive search would look for the easiest fold. Give {FOLD} one value, or leave out hydra/sweeper."
        )
    # Trials are not known beforehand, so two corners of the search space are checked in their place.
    choices = expand(swept, ends=launcher.is_adaptive, closed_ranges=launcher.has_closed_ranges)
    if not choices:
        raise UserError(f"there is no job, as one of these has no value: {' '.join(swept)}.")
    with _explaining_closed_ranges(swept if launcher.has_closed_ranges else (), choices):
        try:
            jobs = _checked_jobs([[*common, *choice] for choice in choices], launcher, settings.began)
        except UserError as error:
            if settings.has_flag:
                raise
            raise UserError(f"{error}\nhydra.mode makes this command a sweep. For one job, add --run.") from error
    # Each job is given the time, as it may start elsewhere and much later.
    same_time = sorted(job.time_argument for job in jobs if job.time_argument)[-1:]
    common += same_time
    if any(job.is_dated for job in jobs):
        tell(
            "note: these runs' folders are named after the time, so the same command will not continue them. "
            f"To continue them, add {same_time[0]}"
        )

    config = jobs[0].raw_config
    launcher.prepare(config)
    status = SweepStatus.create(config)
    waiting = [] if launcher.is_adaptive else _skip_finished(status, choices, jobs)
    task = Task(common, swept, status, launcher.threads_per_job(len(waiting)), launcher.requeues, launcher.is_local)
    records, stopped_by = _launch(launcher, task, waiting, config)
    succeeded = _summarise(common, [record.choice for record in records] if launcher.is_adaptive else choices, records)
    if stopped_by:
        typed = (argument for argument in settings.arguments if key_of(argument) != "restart")
        again = command(*(["-m"] if settings.has_flag else []), *typed, *same_time)
        old_runs = " Jobs that never started still have their old runs." if config.restart else ""
        say(f"The sweep was stopped.{old_runs} To continue:\n  {again}")
        raise Interrupted(stopped_by)
    return succeeded


def _launch(
    launcher: Launcher, task: Task, waiting: Sequence[list[str]], config: Config
) -> tuple[list[JobRecord], int | None]:
    """Returns once no job is left, with their records and any signal that has stopped the sweep."""
    status, signals, failure = task.status, list[int](), None
    queue = Queue(task.common, status, config.higher_is_better) if launcher.requeues else None
    with status.owned(), handling_signals(StopRequests().signals, partial(_request_stop, status, signals)):
        try:
            with queue.in_place_of_executor() if queue else nullcontext():
                launcher.run(task, task.swept, waiting)
        except Exception as error:
            failure = None if status.stop_file.exists() else error
    records, stopped_by = status.records(), signals[0] if signals else status.stopped_by()
    if not queue or queue.tidy():
        status.remove()
    if failure and (isinstance(failure, UserError) or not records):
        raise UserError(f"the jobs cannot be launched: {failure}") from failure
    if failure:
        warn(f"the launcher gave up:\n{''.join(traceback.format_exception_only(failure))}")
    return records, stopped_by


@contextmanager
def _explaining_closed_ranges(swept: Sequence[str], corners: Sequence[Sequence[str]]) -> Iterator[None]:
    """Says why a job was checked that a grid would not have, if that is the one at fault."""
    try:
        yield
    except UserError as error:
        of_grid = {argument for corner in expand(swept, ends=True) for argument in corner}
        stops = [
            last for given, last in zip(swept, corners[-1], strict=False) if "range(" in given and last not in of_grid
        ]
        if at_fault := [argument for argument in stops if argument in str(error).split()]:
            raise UserError(f"{error}\nOptuna's range includes its end, so it can try {listing(at_fault)}.") from error
        raise


def _checked_jobs(commands: Sequence[Sequence[str]], launcher: Launcher, began: datetime) -> list[Job]:
    """Refuses the whole sweep if any job would be refused or if two of a grid would write to one place."""
    jobs = []
    with progress(f"Composing {len(commands):,} jobs", len(commands)) as report:
        for arguments in commands:
            with _checking(command(*arguments)):
                jobs.append(resolve(arguments, began))
                if Cluster.from_config(jobs[-1].raw_config.cluster):
                    raise UserError("a cluster's processes end with their one run, so they cannot serve a sweep.")
            report(len(jobs))
    if not launcher.is_adaptive:
        _reject_shared_outputs(jobs)
    built: set[str] = set()
    for job in jobs:
        if job.raw_config.mode == "train":
            with _checking(job.command()):
                _dry_run(job, built, launcher.is_local)
    return jobs


@contextmanager
def _checking(job: str) -> Iterator[None]:
    """Names the job's command in any error, and hides its messages, which it prints again when it runs."""
    try:
        with redirect_stdout(io.StringIO()):
            yield
    except UserError as error:
        raise UserError(f"{error}\nNo job was started. The one at fault is:\n  {job}") from error


def _reject_shared_outputs(jobs: Sequence[Job]) -> None:
    owners: dict[Path, Job] = {}
    for job in jobs:
        for verb, place, advice in _places_written(job):
            if (owner := owners.setdefault(place.resolve(), job)) is not job:
                raise UserError(f"two jobs would {verb} {place}:\n  {owner.command()}\n  {job.command()}\n{advice}")


def _places_written(job: Job) -> Iterator[tuple[str, Path, str]]:
    """What the job does to each, and how to give every job its own."""
    config = job.raw_config
    if config.mode == "train":
        yield "train in", job.folder.path, "Sweep over keys that change what is learned, and leave out run_dir."
        return
    for key, example in ("output", "beam${decode.beam_size}.txt"), ("predictions", "errors${seed}.csv"):
        if (file := getattr(config, key, None)) and file != "-":
            yield "write", Path(file), f"Give each its own, as in '{key}={example}'."


def _dry_run(job: Job, built: set[str], runs_here: bool) -> None:
    """Reads the job's data and sources, which fills the caches for all, and builds each different model once."""
    from expframe.training.start import plan_start
    from expframe.training.trainer import Trainer

    job.folder.require_writable()
    model = json.dumps([lookup(job.stored, key) for key in _BUILT_FROM])
    with ExitStack() as cleanup:
        try:
            if job.folder.has_trained and not job.raw_config.restart:
                plan_start(job, cleanup)
            elif model not in built:
                built.add(model)
                trainer = Trainer(job, cleanup)
                if runs_here:
                    trainer.check_memory()
        except UserError:
            raise
        except Exception:
            # Not a mistake in the config. The job will fail when it runs, and leave its traceback.
            return
    free_memory()


def _skip_finished(status: SweepStatus, choices: list[list[str]], jobs: list[Job]) -> list[list[str]]:
    """Records the jobs that have finished already, and returns the choices of the others."""
    waiting = []
    for choice, job in zip(choices, jobs, strict=True):
        if is_finished(job):
            status.record(choice, "finished")
        else:
            waiting.append(choice)
    skipped = len(jobs) - len(waiting)
    say(
        f"{len(jobs):,} job{'s' * (len(jobs) > 1)}"
        + (f", of which {skipped:,} have finished and are skipped" if skipped else "")
    )
    return waiting


def _request_stop(status: SweepStatus, signals: list[int], number: int) -> None:
    """Asks the jobs to save and stop. Only a second Ctrl-C raises, as an exception makes the launcher kill them."""
    if signals and number == signal.SIGINT:
        raise KeyboardInterrupt
    signals.append(number)
    status.stop(number)


def _summarise(common: Sequence[str], choices: Sequence[list[str]], records: Sequence[JobRecord]) -> bool:
    """Prints the jobs' ranking, and returns whether all have finished."""
    by_choice = {tuple(record.choice): record for record in records}
    jobs = []
    for choice in choices:
        # The schema may have refused a trial that the sweeper proposed.
        with suppress(UserError), redirect_stdout(io.StringIO()):
            jobs.append((choice, resolve([*common, *choice])))
    entries = [_entry(choice, job, by_choice.get(tuple(map(redact, choice)))) for choice, job in jobs]
    modes = {job.raw_config.mode for _, job in jobs}
    if modes & {"train", "evaluate"}:
        say("\n" + text_table(entries))
    if modes == {"train"}:
        job_of = {entry: job for entry, (_, job) in zip(entries, jobs, strict=True)}
        _print_cache_use([job for entry, job in job_of.items() if entry.status == "finished"])
        _print_next_step(rank(entries)[0], job_of)
    return len(entries) == len(choices) and all(entry.status == "finished" for entry in entries)


def _print_cache_use(finished: Sequence[Job]) -> None:
    starts = [start for job in finished for start in job.folder.manifest().starts]
    if counts := [start["frozen_computed"] for start in starts if "frozen_computed" in start]:
        say(f"\nThese runs together computed frozen outputs for {sum(counts):,} examples.")


def _print_next_step(best: Group[Entry], job_of: Mapping[Entry, Job]) -> None:
    first = best.entries[0]
    if best.has_folds and best.values(best.monitor):
        whole = job_of[first].command(without=["data.folds", FOLD, "restart", "run_dir"])
        if not any(override.key == "data.folds" for override in job_of[first].overrides):
            whole += " data.folds=null data.fold=null"
        say(f"\nNo fold's model is the one to keep. To train on the examples of all folds:\n  {whole}")
    elif first.monitor in first.metrics:
        export = command("mode=export", assignment("run_dir", first.name), "output=saved_model")
        say(f"\nTo export the winner:\n  {export}")


def _entry(choice: Sequence[str], job: Job, record: JobRecord | None) -> Entry:
    config, status = job.raw_config, record.status if record else "not started"
    split = "dev" if config.mode == "train" else config.scored_split
    metrics = {split: record.metrics} if record else {}
    if config.mode == "train" and status == "finished":
        metrics, step = (manifest := job.folder.manifest()).metrics, manifest.step or 0
        if config.train.steps is not None and step > config.train.steps:
            warn(f"{' '.join(choice)} had been trained further already, so its metrics are from {step:,} steps.")
    return Entry(
        name=str(job.folder.path),
        settings={override.key: override.value for override in parse(choice)},
        # A job that is still recorded as running, now that the launcher has returned, has lost its process.
        status="failed" if status == "running" else status,
        metrics={f"{split}.{name}": value for split in metrics for name, value in metrics[split].items()},
        monitor=f"{split}.{config.train.monitor}",
        higher_is_better=config.higher_is_better,
    )
