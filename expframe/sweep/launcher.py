"""Runs jobs through Hydra's launchers and sweepers, with Hydra's own output turned off."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from expframe.config.compose import files_of
from expframe.config.files import EXPERIMENT, HYDRA, ConfigFiles
from expframe.config.overrides import Override, key_of
from expframe.config.schema import Config
from expframe.core.console import warn
from expframe.core.errors import UserError
from expframe.core.process import cores
from expframe.sweep.board import sweep_folder
from expframe.sweep.task import Task

_QUIET = ("hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.output_subdir=null", "hydra.job.chdir=false")
_HEEDED = ("launcher", "sweeper")
# The extra that each option needs, and the plugin's own option that shows it to be installed.
_EXTRAS = {
    "parallel": ("joblib", "joblib"),
    "joblib": ("joblib", "joblib"),
    "slurm": ("slurm", "submitit_slurm"),
    "submitit_slurm": ("slurm", "submitit_slurm"),
    "submitit_local": ("slurm", "submitit_local"),
    "search": ("optuna", "optuna"),
    "optuna": ("optuna", "optuna"),
}


class _Loader(ConfigLoaderImpl):
    """Hands each job its swept arguments as they are. Composing them is the job's affair."""

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = deepcopy(master_config)
        with open_dict(config):
            config.choice = list(sweep_overrides)
        return config


class Launcher:
    def __init__(self, overrides: Sequence[Override]) -> None:
        self._files = files_of(overrides)
        arguments = []
        for override in overrides:
            if override.key == EXPERIMENT:
                self._files.check_option(EXPERIMENT, override.value)
                arguments.append(f"+{EXPERIMENT}={override.value}")
            elif override.is_hydras and not override.key[len(HYDRA) + 1 :].startswith(_HEEDED):
                warn(f"{override.key} has no effect: of Hydra's settings, only the launcher's and the sweeper's do.")
            elif override.is_hydras:
                _check_installed(self._files, override)
                arguments.append(override.text)
        self._config = OmegaConf.masked_copy(self._files.load([*arguments, *_QUIET]), HYDRA)
        self._hydra = self._config.hydra
        self.is_adaptive = not self._hydra.sweeper._target_.endswith(".BasicSweeper")
        self.requeues = "submitit" in self._hydra.launcher._target_

    def swept(self, typed: Sequence[str], fixed: Sequence[Override]) -> list[str]:
        """The typed sweeps, after those of `hydra.sweeper.params` that the command does not overrule."""
        given = [*map(key_of, typed), *(it.key for it in fixed)]
        listed = self._hydra.sweeper.get("params") or {}
        swept = [*(f"{key}={value}" for key, value in listed.items() if key_of(key) not in given), *typed]
        if any(key_of(argument).startswith((f"{HYDRA}.", f"{HYDRA}/")) for argument in swept):
            raise UserError("Hydra's own settings cannot be swept.")
        return swept

    def threads_for(self, jobs: int) -> int | None:
        """Each job's share of this machine's cores, if jobs run side by side on it."""
        launcher, at_once = self._hydra.launcher, jobs or self._hydra.sweeper.get("n_jobs") or 1
        if "n_jobs" in launcher:
            at_once = min(at_once, launcher.n_jobs if launcher.n_jobs > 0 else cores() + 1 + launcher.n_jobs)
        elif not launcher._target_.endswith(".LocalLauncher"):
            return None
        return max(1, cores() // max(1, at_once))

    def launch(self, task: Task, choices: Sequence[Sequence[str]], config: Config) -> None:
        Plugins.instance().instantiate_launcher(**self._setting(task, config)).launch(choices, initial_job_idx=0)

    def search(self, task: Task, swept: Sequence[str], config: Config) -> None:
        sweeper = self._hydra.sweeper
        if "direction" in sweeper:
            sweeper.direction = "maximize" if config.higher_is_better else "minimize"
        if "params" in sweeper:
            sweeper.params = None
        Plugins.instance().instantiate_sweeper(**self._setting(task, config)).sweep(list(swept))

    def _setting(self, task: Task, config: Config) -> dict[str, Any]:
        setup_globals()
        self._hydra.sweep.dir, self._hydra.sweep.subdir = str(sweep_folder(config)), "."
        self._hydra.job.name = config.name
        context = HydraContext(_Loader(self._files.search_path), Callbacks())
        return {"hydra_context": context, "task_function": task, "config": self._config}


def _check_installed(files: ConfigFiles, override: Override) -> None:
    if override.key in (f"{HYDRA}/{group}" for group in _HEEDED):
        extra, option = _EXTRAS.get(str(override.value), ("", override.value))
        if extra and option not in files.options(override.key):
            raise UserError(f"{override.text} needs a plugin. Install it with: pip install 'expframe[{extra}]'")
        files.check_option(override.key, override.value)
