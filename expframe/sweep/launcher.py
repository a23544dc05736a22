"""Runs a sweep's jobs: `Launcher` hands them to Hydra's plugins, which call `Task` in whichever process they choose."""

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
from typing import NoReturn

from omegaconf import DictConfig, OmegaConf

from expframe.config.files import HYDRA
from expframe.config.hydra_adapter import SweepPlugins, has_closed_ranges, has_grid_sweeper, job_arguments
from expframe.config.hydra_settings import HydraSettings
from expframe.config.identity import COMMAND_KEYS, DATA_LOCATIONS, differences
from expframe.config.overrides import key_of
from expframe.config.schema import Config
from expframe.config.stored import escaped
from expframe.core import Interrupted, StopRequests, UserError, cores, handling_signals, say, warn
from expframe.core.memory import trim_heap
from expframe.core.redaction import redact
from expframe.data.reading import read_split
from expframe.modes import execute
from expframe.runs import Job, resolve, stored_config
from expframe.runs.corpus import precedent_of, without_doubts
from expframe.sweep.status import SweepStatus, sweep_folder

# How long a job that has saved on SIGTERM waits for the signal to requeue: on Slurm, longer than it usually takes to
# send SIGKILL.
_SECONDS_UNTIL_KILLED, _SECONDS_UNTIL_LOCAL_EXIT = 600, 5


class Launcher:
    """The Hydra launcher and sweeper that a command chooses, with Hydra's own logs and output folders turned off."""

    def __init__(self, settings: HydraSettings) -> None:
        self._settings, self._config = settings, settings.config()
        self._hydra = self._config.hydra
        self.is_adaptive = not has_grid_sweeper(self._config)
        self.has_closed_ranges = has_closed_ranges(self._config)
        self.requeues = "submitit" in self._hydra.launcher._target_
        self.is_local = not self._hydra.launcher._target_.endswith(".SlurmLauncher")
        if self.requeues and not hasattr(signal, "SIGUSR2"):
            raise UserError("submitit does not run on Windows. For jobs side by side, use hydra/launcher=parallel.")

    def prepare(self, config: Config) -> None:
        """Completes the settings, given the config of the sweep's first job."""
        hydra = self._hydra
        self._settings.resolve_plugins(self._config, sweep_folder(config), config.name)
        hydra.output_subdir, hydra.job.chdir, hydra.job.env_set = None, False, escaped(self._settings.variables)
        if "direction" in hydra.sweeper:
            given, needed = hydra.sweeper.direction, "maximize" if config.higher_is_better else "minimize"
            if self._settings.is_set("hydra.sweeper.direction") and getattr(given, "name", given) != needed:
                warn(
                    f"hydra.sweeper.direction has no effect: the search has to {needed} train.monitor, "
                    f"which is {config.train.monitor}."
                )
            hydra.sweeper.direction = needed
        if (batch_size := hydra.sweeper.get("max_batch_size")) not in (None, -1) and batch_size < 1:
            raise UserError(f"hydra.sweeper.max_batch_size must be at least 1, or null, not {batch_size}.")

    def threads_per_job(self, jobs: int) -> int | None:
        """Each job's share of this machine's cores, if jobs run side by side on it."""
        launcher, at_once = self._hydra.launcher, jobs or self._hydra.sweeper.get("n_jobs") or 1
        if "n_jobs" in launcher:
            at_once = min(at_once, launcher.n_jobs if launcher.n_jobs > 0 else cores() + 1 + launcher.n_jobs)
        elif not launcher._target_.endswith(".LocalLauncher"):
            return None
        return max(1, cores() // max(1, at_once))

    def run(self, task: "Task", swept: Sequence[str], choices: Sequence[Sequence[str]]) -> None:
        """Runs the trials that an adaptive sweeper draws from `swept`, or else a job for each of `choices`."""
        plugins = SweepPlugins(self._settings.files.hydra.search_path, OmegaConf.masked_copy(self._config, HYDRA), task)
        if self.is_adaptive:
            plugins.search(swept)
            return
        size = max(self._hydra.sweeper.max_batch_size or 0, 0) or max(len(choices), 1)
        for start in range(0, len(choices), size):
            if not task.status.stop_file.exists():
                plugins.launch(choices[start : start + size], start)


@dataclass(frozen=True)
class Task:
    """Runs one job. It is pickled for other processes, and must set the thread count before TensorFlow is imported."""

    common: list[str]
    """The arguments that all jobs have."""
    swept: list[str]
    """The arguments with several values."""
    status: SweepStatus
    threads: int | None
    requeues: bool
    """Whether submitit runs it, which requeues a job on SIGUSR2."""
    is_local: bool
    sweep_process: int = field(default_factory=os.getpid)

    def __call__(self, config: DictConfig) -> float:
        """Returns the monitored dev metric, which an adaptive sweeper optimises."""
        choice = job_arguments(config)
        if os.getpid() != self.sweep_process:
            # A worker that dies of Ctrl-C between two jobs makes joblib kill the others.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            if self.threads:
                os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(self.threads))
        signals = StopRequests().signals + ((signal.SIGUSR2,) if self.requeues else ())
        if not self.status.stop_file.exists():
            try:
                with handling_signals(signals, _raise_interrupted):
                    return self._run(choice, StopRequests(signals, self.status.stop_file))
            except KeyboardInterrupt as interrupt:
                self.status.record(choice, "interrupted")
                self._forward_signal(getattr(interrupt, "signal_number", signal.SIGINT))
            finally:
                free_memory()
        raise RuntimeError("the sweep was stopped")

    def _run(self, choice: Sequence[str], stops: StopRequests) -> float:
        self.status.record(choice, "running")
        say(f"\nJob {' '.join(choice)}")
        job = None
        try:
            job = resolve([*self.common, *choice])
            # A job that is requeued, or proposed twice, restarts only if its first try did not get as far as that.
            if job.raw_config.restart and not self.status.is_old_run(job.folder):
                job = resolve([*self.common, *choice, "restart=false"])
            sweep = [
                argument for argument in (*self.common, *self.swept) if not key_of(argument).startswith(f"{HYDRA}.")
            ]
            job = replace(job, stops=stops, sweep=sweep)
            metrics = None if is_finished(job) else execute(job)
        except Exception as error:
            self.status.record(choice, "failed")
            _report_failure(error, job)
            return -math.inf if job and job.raw_config.higher_is_better else math.inf
        scored = job.folder.manifest().metrics.get("dev") if job.raw_config.mode == "train" else metrics
        score = (scored or {}).get(job.raw_config.train.monitor, math.nan)
        self.status.record(choice, "finished", metrics, score)
        return score

    def _forward_signal(self, number: int) -> None:
        """Acts on the signal that interrupted a job, once the job has saved and the original handlers are back."""
        if not self.requeues or number == signal.SIGINT:
            self.status.stop(number)
        elif number == signal.SIGTERM:
            # Wait for Slurm's next signal, which tells a preemption (SIGUSR2) from a cancellation (SIGKILL).
            time.sleep(_SECONDS_UNTIL_LOCAL_EXIT if self.is_local else _SECONDS_UNTIL_KILLED)
        else:
            signal.raise_signal(number)


def is_finished(job: Job) -> bool:
    """Whether the job would change nothing in its run, and would send nothing to its tracker."""
    config, folder = job.raw_config, job.folder
    return (
        config.mode == "train"
        and not config.restart
        and folder.has_trained
        and folder.manifest().status == "finished"
        and not differences(stored_config(folder), job.stored, (*COMMAND_KEYS, *DATA_LOCATIONS))
        and (not config.data.test or _test_digest(job) == folder.manifest().data.get("test"))
        and (not config.logging.mlflow or folder.manifest().tracking.get("is_sent", False))
    )


def _test_digest(job: Job) -> str:
    data = without_doubts(job.config.data)
    return read_split(data, "test", precedent_of(job.folder, data)).digest()


def free_memory() -> None:
    """Releases a finished job's memory. A graph is full of cycles, and glibc keeps freed pages until it is trimmed."""
    gc.collect()
    # What is left is mostly TensorFlow's modules, which would cost the next collection a second.
    gc.freeze()
    trim_heap()


def _raise_interrupted(number: int) -> NoReturn:
    raise Interrupted(number)


def _report_failure(error: Exception, job: Job | None) -> None:
    text = redact(traceback.format_exc())
    message = f"error: {error}" if isinstance(error, UserError) else text.rstrip()
    if job and job.raw_config.mode == "train":
        with suppress(UserError, OSError):
            message += f"\nThe traceback is in {job.folder.note_failure(text)}"
    print(message, file=sys.stderr, flush=True)
