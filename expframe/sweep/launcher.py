"""Runs a sweep's jobs: `Launcher` hands them to Hydra's plugins, which call `Task` in whichever process they choose."""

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
from typing import NoReturn

from omegaconf import DictConfig, OmegaConf

from expframe.config.compose import config_files
from expframe.config.files import EXPERIMENT, HYDRA
from expframe.config.hydra_adapter import has_grid_sweeper, job_arguments
from expframe.config.identity import COMMAND_KEYS, DATA_LOCATIONS, differences
from expframe.config.overrides import Override, key_of
from expframe.config.schema import Config
from expframe.config.stored import escaped
from expframe.core import Interrupted, StopRequests, UserError, cores, handling_signals, say, warn
from expframe.core.redaction import redact
from expframe.data.reading import read_split
from expframe.modes import execute
from expframe.runs import Job, resolve, stored_config
from expframe.runs.corpus import precedent_of, without_doubts
from expframe.sweep.status import SweepStatus, sweep_folder

_QUIET = ("hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.output_subdir=null", "hydra.job.chdir=false")
_PLUGIN_GROUPS = ("launcher", "sweeper")
# The plugin's option that each built-in one extends, and the pip extra that installs each plugin's option.
_BASE_OPTIONS = {"parallel": "joblib", "slurm": "submitit_slurm", "search": "optuna"}
_EXTRAS = {"joblib": "joblib", "submitit_slurm": "slurm", "submitit_local": "slurm", "optuna": "optuna"}
# Longer than Slurm's usual time between SIGTERM and SIGKILL.
_SECONDS_UNTIL_KILLED = 600


class Launcher:
    """The Hydra launcher and sweeper that a command chooses, with Hydra's own logs and output folders turned off."""

    def __init__(self, overrides: Sequence[Override]) -> None:
        self._files = config_files(overrides)
        arguments = []
        for override in overrides:
            if override.key == EXPERIMENT:
                self._files.check_option(EXPERIMENT, override.value)
                arguments.append(f"+{EXPERIMENT}={override.value}")
            elif override.configures_hydra and not override.key[len(HYDRA) + 1 :].startswith(_PLUGIN_GROUPS):
                warn(f"{override.key} has no effect: of Hydra's settings, only the launcher's and the sweeper's do.")
            elif override.configures_hydra:
                self._check_installed(override)
                arguments.append(override.text)
        self._config = OmegaConf.masked_copy(self._files.load([*arguments, *_QUIET]), HYDRA)
        self._hydra = self._config.hydra
        self.is_adaptive = not has_grid_sweeper(self._config)
        self.requeues = "submitit" in self._hydra.launcher._target_
        self.is_local = not self._hydra.launcher._target_.endswith(".SlurmLauncher")

    def swept_arguments(self, typed: Sequence[str], fixed: Sequence[Override]) -> list[str]:
        """The entries of `hydra.sweeper.params` that the command does not overrule, then the command's own sweeps."""
        given = [*map(key_of, typed), *(override.key for override in fixed)]
        listed = self._hydra.sweeper.get("params") or {}
        swept = [*(f"{key}={value}" for key, value in listed.items() if key_of(key) not in given), *typed]
        if any(key_of(argument).startswith((f"{HYDRA}.", f"{HYDRA}/")) for argument in swept):
            raise UserError("Hydra's own settings cannot be swept.")
        return swept

    def threads_per_job(self, jobs: int) -> int | None:
        """Each job's share of this machine's cores, if jobs run side by side on it."""
        launcher, at_once = self._hydra.launcher, jobs or self._hydra.sweeper.get("n_jobs") or 1
        if "n_jobs" in launcher:
            at_once = min(at_once, launcher.n_jobs if launcher.n_jobs > 0 else cores() + 1 + launcher.n_jobs)
        elif not launcher._target_.endswith(".LocalLauncher"):
            return None
        return max(1, cores() // max(1, at_once))

    def run(self, task: "Task", swept: Sequence[str], choices: Sequence[Sequence[str]], config: Config) -> None:
        """Runs the trials that an adaptive sweeper draws from `swept`, or else a job for each of `choices`."""
        self._hydra.sweep.dir, self._hydra.sweep.subdir = escaped(str(sweep_folder(config))), "."
        self._hydra.job.name = escaped(config.name)
        if self.is_adaptive:
            sweeper = self._hydra.sweeper
            if "direction" in sweeper:
                sweeper.direction = "maximize" if config.higher_is_better else "minimize"
            if "params" in sweeper:
                sweeper.params = None
            self._files.hydra.search(self._config, task, swept)
        elif choices:
            self._files.hydra.launch(self._config, task, choices)

    def _check_installed(self, override: Override) -> None:
        if override.key in (f"{HYDRA}/{group}" for group in _PLUGIN_GROUPS):
            option = _BASE_OPTIONS.get(str(override.value), str(override.value))
            if (extra := _EXTRAS.get(option)) and option not in self._files.options(override.key):
                raise UserError(f"{override.text} needs a plugin. Install it with: pip install 'expframe[{extra}]'")
            self._files.check_option(override.key, override.value)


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
        # A job that is requeued, or proposed twice, must not restart its run a second time.
        no_restart = ["restart=false"] if self.status.has_record(choice) else []
        self.status.record(choice, "running")
        say(f"\nJob {' '.join(choice)}")
        job = None
        try:
            job = replace(resolve([*self.common, *choice, *no_restart]), stops=stops, sweep=[*self.common, *self.swept])
            metrics = None if is_finished(job) else execute(job)
        except Exception as error:
            self.status.record(choice, "failed")
            _report_failure(error, job)
            return -math.inf if job and job.raw_config.higher_is_better else math.inf
        self.status.record(choice, "finished", metrics)
        if job.raw_config.mode == "train":
            metrics = job.folder.manifest().metrics.get("dev")
        return (metrics or {}).get(job.raw_config.train.monitor, math.nan)

    def _forward_signal(self, number: int) -> None:
        """Acts on the signal that interrupted a job, once the job has saved and the original handlers are back."""
        if not self.requeues or number == signal.SIGINT:
            self.status.stop(number)
        elif number == signal.SIGTERM:
            # Wait for Slurm's next signal, which tells a preemption (SIGUSR2) from a cancellation (SIGKILL).
            time.sleep(_SECONDS_UNTIL_KILLED)
        else:
            signal.raise_signal(number)


def is_finished(job: Job) -> bool:
    """Whether the job would change nothing in its run."""
    config, folder = job.raw_config, job.folder
    return (
        config.mode == "train"
        and not config.restart
        and folder.has_trained
        and folder.manifest().status == "finished"
        and not differences(stored_config(folder), job.stored, (*COMMAND_KEYS, *DATA_LOCATIONS))
        and (not config.data.test or _test_digest(job) == folder.manifest().data.get("test"))
    )


def _test_digest(job: Job) -> str:
    data = without_doubts(job.config.data)
    return read_split(data, "test", precedent_of(job.folder, data)).digest()


def free_memory() -> None:
    """Releases a finished job's memory. A graph is full of cycles, and glibc keeps freed pages until it is trimmed."""
    gc.collect()
    # What is left is mostly TensorFlow's modules, which would cost the next collection a second.
    gc.freeze()
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


def _raise_interrupted(number: int) -> NoReturn:
    raise Interrupted(number)


def _report_failure(error: Exception, job: Job | None) -> None:
    text = redact(traceback.format_exc())
    message = f"error: {error}" if isinstance(error, UserError) else text.rstrip()
    if job and job.raw_config.mode == "train":
        with suppress(UserError, OSError):
            message += f"\nThe traceback is in {job.folder.note_failure(text)}"
    print(message, file=sys.stderr, flush=True)
