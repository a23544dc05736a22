"""-m: a job for each combination of values."""

from collections.abc import Sequence

from expframe.config.overrides import expand
from expframe.core.console import say
from expframe.core.errors import UserError
from expframe.modes.dispatch import execute
from expframe.modes.job import Job, resolve


def sweep(arguments: Sequence[str]) -> None:
    jobs = [resolve(job) for job in expand(arguments)]
    _refuse_shared_folders([job for job in jobs if job.written.mode == "train"])
    for number, job in enumerate(jobs, 1):
        say(f"\nJob {number} of {len(jobs)}: {job.command()}")
        execute(job)


def _refuse_shared_folders(jobs: Sequence[Job]) -> None:
    owners: dict[str, Job] = {}
    for job in jobs:
        if (owner := owners.setdefault(str(job.folder.path.resolve()), job)) is not job:
            raise UserError(
                f"two jobs would train in {job.folder}:\n  {owner.command()}\n  {job.command()}\n"
                "Sweep over keys that change what is learned, and leave out run_dir."
            )
