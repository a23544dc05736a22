"""The table that a sweep ends with."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout

from expframe.config.overrides import assignment, parse
from expframe.core.console import say, warn
from expframe.core.errors import UserError
from expframe.report.entries import Entry
from expframe.report.ranking import rank
from expframe.report.terminal import table
from expframe.runs.job import Job, command
from expframe.sweep.board import Outcome


def summarise(jobs: Sequence[tuple[list[str], Callable[[], Job]]], outcomes: Sequence[Outcome]) -> bool:
    """Takes each job's swept arguments and a way to resolve it, and returns whether all have finished."""
    known = {tuple(outcome.choice): outcome for outcome in outcomes}
    entries, modes = [], set()
    for choice, resolve in jobs:
        try:
            with redirect_stdout(io.StringIO()):
                job = resolve()
        except UserError:  # A trial that the sweeper proposed and the schema refused.
            continue
        entries.append(_entry(choice, job, known.get(tuple(choice))))
        modes.add(job.raw_config.mode)
    if modes & {"train", "evaluate"}:
        say("\n" + table(entries))
        winner = rank(entries)[0].entries[0]
        if modes == {"train"} and winner.monitor in winner.metrics:
            export = command("mode=export", assignment("run_dir", str(winner.path)), "output=saved_model")
            say(f"\nTo export the winner:\n  {export}")
    return len(entries) == len(jobs) and all(entry.status == "finished" for entry in entries)


def _entry(choice: Sequence[str], job: Job, outcome: Outcome | None) -> Entry:
    config, status = job.raw_config, outcome.status if outcome else "not started"
    split = "dev" if config.mode == "train" else config.scored_split
    metrics = {split: outcome.figures} if outcome else {}
    if config.mode == "train" and status == "finished":
        metrics, step = (manifest := job.folder.manifest()).metrics, manifest.step or 0
        if config.train.steps is not None and step > config.train.steps:
            warn(f"{' '.join(choice)} had been trained further already, so its figures are of {step:,} steps.")
    return Entry(
        path=job.folder.path,
        settings={override.key: override.value for override in parse(choice)},
        # A job that is still running by the board has lost its process.
        status="failed" if status == "running" else status,
        metrics={f"{split}.{name}": value for split, it in metrics.items() for name, value in it.items()},
        monitor=f"{split}.{config.train.monitor}",
        higher_is_better=config.higher_is_better,
    )
