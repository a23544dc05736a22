"""The jobs that submitit has been handed: a file for each, and the way to tell whether it is still queued or running.

The files outlive the command that wrote them, so a later one finds the jobs and does not submit them again.
"""

import json
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from expframe.core import warn_once
from expframe.files.file_system import file_lock
from expframe.files.outputs import write_text
from expframe.sweep.status import JobRecord, SweepStatus

SLURM = "slurm"

_SECONDS_BETWEEN_QUERIES = 30
_SECONDS_FOR_A_QUERY = 120
_LOCAL_CONTROLLER = "submitit.local._local"


@dataclass(frozen=True)
class Submission:
    """One job in Slurm's queue, or in a process of submitit's local executor."""

    place: str
    """A digest of what it writes: a run's folder, or for other modes its whole config. One job at a time has it."""
    settings: str
    """A digest of its config, apart from `restart`."""
    restarts: bool
    name: str
    """Its swept arguments, for messages."""
    executor: str
    job_id: str
    host: str
    """Where it was submitted."""
    clusters: str | None
    """Slurm's option of that name, if it was used."""
    status_folder: str
    record_file: str
    log_file: str
    result_file: str
    """What submitit writes when the job's task has returned."""

    def __str__(self) -> str:
        return f"{'Slurm job' if self.executor == SLURM else 'process'} {self.job_id}"

    @property
    def status(self) -> SweepStatus:
        return SweepStatus(Path(self.status_folder))

    def record(self) -> JobRecord | None:
        """What it last reported. A sweep copies the record beside the logs before it deletes its folder."""
        return JobRecord.read(Path(self.record_file)) or JobRecord.read(self._kept_record)

    def keep_record(self) -> None:
        if record := JobRecord.read(Path(self.record_file)):
            record.write(self._kept_record)

    @property
    def _kept_record(self) -> Path:
        return Path(self.log_file).with_name(f"{self.job_id}_{self.status.path.name}.json")


class Scheduler:
    """Tells which jobs are queued or running, and asks Slurm no more often than is polite."""

    def __init__(self) -> None:
        self._asked = -float("inf")
        self._is_listed: dict[Submission, bool] = {}
        self.children: dict[Submission, Any] = {}
        """submitit's handle on each local job that this process has started."""

    def active(self, submissions: Iterable[Submission]) -> list[Submission]:
        open_ones = [job for job in submissions if job.executor != SLURM or not Path(job.result_file).exists()]
        on_slurm = [submission for submission in open_ones if submission.executor == SLURM]
        is_due = time.monotonic() - self._asked >= _SECONDS_BETWEEN_QUERIES
        if on_slurm and (is_due or not all(submission in self._is_listed for submission in on_slurm)):
            self._asked = time.monotonic()
            for clusters in {submission.clusters for submission in on_slurm}:
                self._ask_slurm([submission for submission in on_slurm if submission.clusters == clusters])
        return [job for job in open_ones if (self._is_listed[job] if job.executor == SLURM else self._runs_here(job))]

    def _runs_here(self, job: Submission) -> bool:
        return not self.children[job].done() if job in self.children else _has_process(job)

    def cancel_pending(self, submissions: Iterable[Submission]) -> None:
        """They would otherwise wait for their turn, only to find that the sweep has been stopped."""
        on_slurm = [submission for submission in submissions if submission.executor == SLURM]
        for clusters in {submission.clusters for submission in on_slurm}:
            ids = [submission.job_id for submission in on_slurm if submission.clusters == clusters]
            _slurm("scancel", clusters, "--state=PENDING", *ids)
        self._is_listed.clear()

    def _ask_slurm(self, jobs: list[Submission]) -> None:
        """By squeue, because submitit's sacct needs accounting, and submitit takes a suspended job for an ended one."""
        arrays = ",".join(sorted({job.job_id.partition("_")[0] for job in jobs}))
        answer = _slurm("squeue", jobs[0].clusters, "--noheader", "--array", "--format=%i", f"--jobs={arrays}")
        has_failed = answer.returncode != 0 and "Invalid job id" not in answer.stderr
        if has_failed:
            warn_once(f"squeue has failed ({answer.stderr.strip()}). Until it works, unfinished jobs count as running.")
        listed = set(answer.stdout.split())
        self._is_listed |= {job: has_failed or job.job_id in listed for job in jobs}


def _slurm(program: str, clusters: str | None, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [program, *([f"--clusters={clusters}"] if clusters else []), *arguments]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=_SECONDS_FOR_A_QUERY)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def _has_process(submission: Submission) -> bool:
    """A local job's id is its controller's process id. The command line tells that from a zombie, or a reused id."""
    if submission.host != socket.gethostname():
        return False  # If it does run there, the lock on its run's folder keeps out a second job.
    if Path("/proc/self/cmdline").exists():
        with suppress(OSError):
            return _LOCAL_CONTROLLER.encode() in Path("/proc", submission.job_id, "cmdline").read_bytes()
        return False
    listed = subprocess.run(["ps", "-ww", "-o", "args=", "-p", submission.job_id], capture_output=True, check=False)
    return _LOCAL_CONTROLLER.encode() in listed.stdout


@dataclass(frozen=True)
class Submissions:
    """The folder of an experiment's submissions, which all its sweeps share."""

    path: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps two commands from both finding that a job is yet to be submitted."""
        self.path.mkdir(parents=True, exist_ok=True)
        with file_lock(self.path / "lock", wait=True):
            yield

    def read(self) -> dict[str, Submission]:
        """By `place`."""
        found = []
        for file in self.path.glob("*.json"):
            with suppress(FileNotFoundError, ValueError, TypeError):
                found.append(Submission(**json.loads(file.read_bytes())))
        return {submission.place: submission for submission in found}

    def add(self, submission: Submission) -> None:
        write_text(self.path / f"{submission.place}.json", json.dumps(asdict(submission)))

    def remove(self, submission: Submission) -> None:
        submission.keep_record()
        (self.path / f"{submission.place}.json").unlink(missing_ok=True)
