"""One job of a sweep, in whichever process the launcher runs it."""

import ctypes
import gc
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn, cast

from omegaconf import DictConfig, OmegaConf

from expframe.config.identity import COMMAND_KEYS, DATA_LOCATIONS, differences
from expframe.core.console import say
from expframe.core.errors import Interrupted, UserError
from expframe.core.process import StopRequests, handling_signals
from expframe.data.reading import read_split
from expframe.modes import execute
from expframe.runs.job import Job, resolve, stored_config
from expframe.sweep.board import Board

# Longer than Slurm's usual time between SIGTERM and SIGKILL.
_SECONDS_TO_LIVE = 600


def is_finished(job: Job) -> bool:
    """Whether the job would change nothing in its run."""
    return (
        job.raw_config.mode == "train"
        and not job.raw_config.restart
        and job.folder.has_trained
        and job.folder.manifest().status == "finished"
        and not differences(stored_config(job.folder), job.stored, (*COMMAND_KEYS, *DATA_LOCATIONS))
        and (
            not job.raw_config.data.test
            or read_split(job.config.data, "test").digest() == job.folder.manifest().data.get("test")
        )
    )


def free_memory() -> None:
    """A graph is full of cycles, and glibc keeps what it held unless it is asked to give it back."""
    gc.collect()
    # What is left is mostly TensorFlow's modules, which would cost the next collection a second.
    gc.freeze()
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


@dataclass(frozen=True)
class Task:
    """Hydra's task function. It is pickled, and brings in no TensorFlow before it has set the threads."""

    common: list[str]
    """The arguments that all jobs have."""
    board: Board
    threads: int | None
    requeues: bool
    """Whether submitit runs it, which requeues a job on SIGUSR2."""
    sweep_process: int = field(default_factory=os.getpid)

    def __call__(self, config: DictConfig) -> float:
        """The monitored dev figure, which an adaptive sweeper steers by."""
        choice = cast(list[str], OmegaConf.to_container(config.choice))
        if os.getpid() != self.sweep_process:
            # A worker that dies of Ctrl-C between two jobs makes joblib kill the others.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            if self.threads:
                os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(self.threads))
        stops = StopRequests(StopRequests().signals + ((signal.SIGUSR2,) if self.requeues else ()), self.board.flag)
        if not self.board.flag.exists():
            try:
                with handling_signals(stops.signals, _interrupt):
                    return self._run(choice, stops)
            except KeyboardInterrupt as interrupt:
                self.board.note(choice, "interrupted")
                self._pass_on(getattr(interrupt, "signal_number", signal.SIGINT))
            finally:
                free_memory()
        raise RuntimeError("the sweep was stopped")

    def _run(self, choice: Sequence[str], stops: StopRequests) -> float:
        # A job that is requeued, or proposed twice, has had its restart.
        again = ["restart=false"] if self.board.has(choice) else []
        self.board.note(choice, "running")
        say(f"\nJob {' '.join(choice)}")
        job = None
        try:
            job = replace(resolve([*self.common, *choice, *again]), stops=stops)
            figures = None if is_finished(job) else execute(job)
        except Exception as error:
            self.board.note(choice, "failed")
            _report(error, job)
            return -math.inf if job and job.raw_config.higher_is_better else math.inf
        self.board.note(choice, "finished", figures)
        if job.raw_config.mode == "train":
            figures = job.folder.manifest().metrics.get("dev")
        return (figures or {}).get(job.raw_config.train.monitor, math.nan)

    def _pass_on(self, number: int) -> None:
        """The job has saved, and the signal's usual receivers are back."""
        if not self.requeues or number == signal.SIGINT:
            self.board.stop(number)
        elif number == signal.SIGTERM:
            # What follows tells a preemption (SIGUSR2) from a cancellation (SIGKILL).
            time.sleep(_SECONDS_TO_LIVE)
        else:
            signal.raise_signal(number)


def _interrupt(number: int) -> NoReturn:
    raise Interrupted(number)


def _report(error: Exception, job: Job | None) -> None:
    text = traceback.format_exc()
    message = f"error: {error}" if isinstance(error, UserError) else text.rstrip()
    if job and job.raw_config.mode == "train":
        with suppress(UserError, OSError):
            message += f"\nThe traceback is in {job.folder.note_failure(text)}"
    print(message, file=sys.stderr, flush=True)
