"""Submits a sweep's jobs through submitit, each only once, and waits for all of them whatever becomes of any.

Hydra's submitit launcher submits whatever it is given, and gives up at the first job that has died. So it is handed an
executor of ours, which sits between it and submitit's.
"""

import io
import math
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from expframe.config.hydra_adapter import job_result
from expframe.config.structure import unstructure
from expframe.core import UserError, say, warn
from expframe.core.redaction import redact
from expframe.files.digests import digest_of
from expframe.runs import Job, resolve
from expframe.sweep.status import JobRecord, SweepStatus
from expframe.sweep.submissions import SLURM, Scheduler, Submission, Submissions

_SECONDS_BETWEEN_LOOKS = 0.5
# How long a shared file system may take to show the last record of a job that has left Slurm's queue.
_SECONDS_FOR_LATE_FILES = 15


@dataclass(frozen=True)
class _Request:
    """A job that the sweep wants run."""

    choice: list[str]
    arguments: tuple[Any, ...]
    """What Hydra's launcher is called with in the job's process."""
    place: str
    settings: str
    restarts: bool

    @property
    def name(self) -> str:
        return redact(" ".join(self.choice)) or "The job"


@dataclass(frozen=True)
class _Outcome:
    """Stands in for a job of submitit's that has ended."""

    score: float

    def results(self) -> list[Any]:
        return [job_result(self.score)]


class Queue:
    """One sweep's use of Slurm, or of submitit's local executor. A job's arguments are `common` and its choice."""

    def __init__(self, common: Sequence[str], status: SweepStatus, higher_is_better: bool) -> None:
        self._common, self._status = common, status
        self._worst = -math.inf if higher_is_better else math.inf
        self._submissions, self._scheduler = Submissions(status.path.parent / "submitted"), Scheduler()

    @contextmanager
    def in_place_of_executor(self) -> Iterator[None]:
        submitit: Any = import_module("submitit")
        original, run = submitit.AutoExecutor, self._run

        class Executor(original):  # type: ignore[valid-type,misc]
            def map_array(self, launcher: Any, *columns: Iterable[Any]) -> list[_Outcome]:
                return run(list(zip(*columns, strict=True)), launcher, self.cluster, super().map_array)

        submitit.AutoExecutor = Executor
        try:
            yield
        finally:
            submitit.AutoExecutor = original

    def tidy(self) -> bool:
        """Forgets the sweeps whose jobs have all ended. Returns whether this is one, so that its folder can go."""
        if not self._submissions.path.is_dir():
            return True
        with self._submissions.locked():
            known = self._submissions.read().values()
            in_use = {submission.status for submission in self._scheduler.active(known)}
            ended = [submission for submission in known if submission.status not in in_use]
            for submission in ended:
                self._submissions.remove(submission)
            for status in {submission.status for submission in ended} - {self._status}:
                status.remove_if_abandoned()
        return self._status not in in_use

    def _run(
        self, calls: list[tuple[Any, ...]], launcher: Any, executor: str, submit: Callable[..., Any]
    ) -> list[_Outcome]:
        requests = list(map(self._request, calls))
        self._outlast_stopped(requests)
        with self._submissions.locked():
            self._raise_if_stopped()
            submissions = self._earlier(requests)
            # A search may propose one trial twice in a batch.
            if new := list({wanted.place: wanted for wanted in requests if wanted.place not in submissions}.values()):
                jobs = submit(launcher, *zip(*(request.arguments for request in new), strict=True))
                clusters = (launcher.params.get("additional_parameters") or {}).get("clusters")
                for request, job in zip(new, jobs, strict=True):
                    submissions[request.place] = submission = self._submission(request, job, executor, clusters)
                    self._submissions.add(submission)
                    if executor != SLURM:
                        self._scheduler.children[submission] = job
                    say(f"{request.name} is submitted as {submission}")
        scores = {}
        for submission in self._as_they_end(list(submissions.values())):
            scores[submission.place] = self._report(
                submission, [one for one in requests if one.place == submission.place]
            )
        self._raise_if_stopped()
        return [_Outcome(scores[request.place]) for request in requests]

    def _request(self, call: tuple[Any, ...]) -> _Request:
        choice = list(call[0])
        try:
            with redirect_stdout(io.StringIO()):
                job = resolve([*self._common, *choice])
        except UserError:  # A trial that the schema refuses. Its job says why.
            return _Request(choice, call, digest_of([*self._common, *choice]), "", False)
        return _Request(choice, call, *_digests(job), job.raw_config.restart)

    def _submission(self, request: _Request, job: Any, executor: str, clusters: str | None) -> Submission:
        paths = job.task(0).paths
        return Submission(
            place=request.place,
            settings=request.settings,
            restarts=request.restarts,
            name=request.name,
            executor=executor,
            job_id=job.job_id,
            host=socket.gethostname(),
            clusters=clusters,
            status_folder=str(self._status.path),
            record_file=str(self._status.record_file(request.choice)),
            log_file=str(paths.stderr),
            result_file=str(paths.result_pickle),
        )

    def _outlast_stopped(self, requests: Sequence[_Request]) -> None:
        """The jobs of a sweep that was stopped are about to save and end. They are then submitted anew."""
        known = self._submissions.read()
        earlier = (known[request.place] for request in requests if request.place in known)
        if stopping := self._scheduler.active(job for job in earlier if job.status.stop_file.exists()):
            say(f"Waiting for the jobs of a stopped sweep to end: {', '.join(map(str, stopping))}")
            self._scheduler.cancel_pending(stopping)
            list(self._as_they_end(stopping))

    def _earlier(self, requests: Sequence[_Request]) -> dict[str, Submission]:
        """By place, the jobs of earlier commands that do what is requested."""
        known, found = self._submissions.read(), {}
        active = set(self._scheduler.active(known.values()))
        unfinished_sweeps = {submission.status for submission in active}
        for request in requests:
            if not (earlier := known.get(request.place)):
                continue
            is_same = earlier.settings == request.settings and (earlier.restarts or not request.restarts)
            if earlier in active and not is_same:
                way = "scancel" if earlier.executor == SLURM else "kill"
                raise UserError(
                    f"{request.name} is queued or running as {earlier}, with other settings. Wait for it to end, or "
                    f"stop it with: {way} {earlier.job_id}"
                )
            # Under restart=true nothing else keeps the part of a sweep that has finished from being run again.
            has_finished = earlier.status in unfinished_sweeps and _status_of(earlier) == "finished"
            if is_same and (earlier in active or has_finished):
                found[request.place] = earlier
        for earlier in (earlier for earlier in found.values() if earlier in active):
            say(f"{earlier.name} is queued or running as {earlier}, and is not submitted again")
        return found

    def _as_they_end(self, waiting: list[Submission]) -> Iterator[Submission]:
        is_stopping = False
        while True:
            active = self._scheduler.active(waiting)
            yield from (submission for submission in waiting if submission not in active)
            if not (waiting := active):
                return
            if not is_stopping and (number := self._status.stopped_by()):
                is_stopping = True
                for status in {submission.status for submission in waiting}:
                    status.stop(number)
                self._scheduler.cancel_pending(waiting)
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _report(self, submission: Submission, requests: Sequence[_Request]) -> float:
        """Takes an ended job's record into this sweep's, and returns its score."""
        is_stopped, deadline = self._status.stop_file.exists(), time.monotonic() + _SECONDS_FOR_LATE_FILES
        while submission.executor == SLURM and _status_of(submission) == "running" and time.monotonic() < deadline:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        submission.keep_record()
        if (record := submission.record()) is None and is_stopped:
            return self._worst  # It never started.
        if record is None or record.status == "running":
            warn(f"{submission.name} has died, as {submission}. Its log is {_log_of(submission)}")
            record = JobRecord([], "failed", time.time(), {})
        elif record.status == "failed":
            warn(f"{submission.name} has failed, as {submission}. Its log is {_log_of(submission)}")
        else:
            say(f"{submission.name} {'has finished' if record.status == 'finished' else 'was interrupted'}")
        for request in requests:
            self._status.record(request.choice, record.status, record.metrics, record.score)
        return self._worst if record.score is None else record.score

    def _raise_if_stopped(self) -> None:
        if self._status.stop_file.exists():
            raise RuntimeError("the sweep was stopped")


def _status_of(submission: Submission) -> str | None:
    return record.status if (record := submission.record()) else None


def _log_of(submission: Submission) -> Path:
    """With `stderr_to_stdout` there is only the one."""
    errors = Path(submission.log_file)
    return errors if errors.exists() or not errors.with_suffix(".out").exists() else errors.with_suffix(".out")


def _digests(job: Job) -> tuple[str, str]:
    """Of the job's place and of its settings. See `Submission`."""
    folder = str(job.folder.path.resolve())
    settings = digest_of([folder, unstructure(replace(job.raw_config, restart=False, now=None))])
    return digest_of(folder) if job.raw_config.mode == "train" else settings, settings
