"""Refuses a sweep before its first job starts, if any job would be refused."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

from expframe.config.cluster import Cluster
from expframe.core.errors import UserError
from expframe.runs.job import Job, command, resolve
from expframe.sweep.task import free_memory


def check(commands: Sequence[Sequence[str]], distinct: bool) -> list[Job]:
    jobs = []
    for arguments in commands:
        with _about(command(*arguments)):
            jobs.append(resolve(arguments))
            if Cluster.of(jobs[-1].raw_config.cluster):
                raise UserError("a cluster's processes end with their one run, so they cannot serve a sweep.")
    if distinct:
        _refuse_sharing(jobs)
    built: set[str] = set()
    for job in jobs:
        if job.raw_config.mode == "train":
            with _about(job.command()):
                _rehearse(job, built)
    return jobs


@contextmanager
def _about(job: str) -> Iterator[None]:
    """Keeps quiet what each job will say for itself."""
    try:
        with redirect_stdout(io.StringIO()):
            yield
    except UserError as error:
        raise UserError(f"{error}\nNo job was started. The one at fault is:\n  {job}") from error


def _refuse_sharing(jobs: Sequence[Job]) -> None:
    owners: dict[Path, Job] = {}
    for job in jobs:
        trains, output = job.raw_config.mode == "train", job.raw_config.output
        place = job.folder.path if trains else Path(output) if output and output != "-" else None
        if place and (owner := owners.setdefault(place.resolve(), job)) is not job:
            way_out = (
                "Sweep over keys that change what is learned, and leave out run_dir."
                if trains
                else "Give each its own, as in 'output=beam${decode.beam_size}.txt'."
            )
            raise UserError(
                f"two jobs would {'train in' if trains else 'write'} {place}:\n"
                f"  {owner.command()}\n  {job.command()}\n{way_out}"
            )


def _rehearse(job: Job, built: set[str]) -> None:
    """Reads the job's data and sources, which fills the caches for all, and builds each different model once."""
    from expframe.training.start import plan_start
    from expframe.training.trainer import Trainer

    job.folder.require_writable()
    model = json.dumps([job.stored[key] for key in ("data", "model", "metrics", "head", "fork_from")])
    with ExitStack() as cleanup:
        try:
            if job.folder.has_trained and not job.raw_config.restart:
                plan_start(job, cleanup)
            elif model not in built:
                built.add(model)
                Trainer(job, cleanup)
        except UserError:
            raise
        except Exception:
            # Not a fault of the config. The job will fail by itself, and leave its traceback.
            return
    free_memory()
