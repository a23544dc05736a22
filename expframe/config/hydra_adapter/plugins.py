"""Hydra's launchers and sweepers, set up to call our task with each job's arguments."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, cast

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, setup_globals
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

TaskFunction = Callable[[DictConfig], float]

# The `hydra.help.app_name` of our sweeps, which tells them from a Hydra application that calls us.
_OWN_APP = "expframe sweep"


class SweepPlugins:
    """The launcher and the sweeper that `config.hydra` names. Each calls `task`, which can ask for `job_arguments`."""

    def __init__(self, search_path: ConfigSearchPath, config: DictConfig, task: TaskFunction) -> None:
        self._search_path, self._config, self._task = search_path, config, task

    def launch(self, jobs: Sequence[Sequence[str]], first: int) -> None:
        Plugins.instance().instantiate_launcher(**self._setup()).launch(jobs, initial_job_idx=first)

    def search(self, space: Sequence[str]) -> None:
        """Has the sweeper choose jobs from the swept arguments in `space`, and launch them."""
        Plugins.instance().instantiate_sweeper(**self._setup()).sweep(list(space))

    def _setup(self) -> dict[str, Any]:
        setup_globals()
        self._config.hydra.help.app_name = _OWN_APP
        context = HydraContext(_PassThroughLoader(self._search_path), Callbacks())
        return {"hydra_context": context, "task_function": self._task, "config": self._config}


def host_setting(key: str) -> Any:
    """What `${hydra:KEY}` is in the Hydra application that has called us. None outside of one."""
    if not HydraConfig.initialized():
        return None
    settings = cast(DictConfig, HydraConfig.get())
    return None if settings.help.app_name == _OWN_APP else OmegaConf.select(settings, key)


def installed_plugins() -> list[str]:
    return sorted(f"{plugin.__module__}.{plugin.__name__}" for plugin in Plugins.instance().discover())


def job_result(value: float) -> JobReturn:
    """What a launcher hands to a sweeper for a job whose task has returned this value."""
    return JobReturn(status=JobStatus.COMPLETED, _return_value=value)


def has_grid_sweeper(config: DictConfig) -> bool:
    return config.hydra.sweeper._target_.endswith(".BasicSweeper")


def has_closed_ranges(config: DictConfig) -> bool:
    """Whether the sweeper can propose the stop of a `range`, as Optuna does with any sampler but its grid."""
    sweeper = config.hydra.sweeper
    return sweeper._target_.endswith(".OptunaSweeper") and not sweeper.sampler._target_.endswith(".GridSampler")


def job_arguments(config: DictConfig) -> list[str]:
    """The swept arguments of the job that a task was called for."""
    return cast(list[str], OmegaConf.to_container(config.job_arguments))


class _PassThroughLoader(ConfigLoaderImpl):
    """Hands each job its swept arguments unapplied, because a job composes its config as a single command does."""

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = deepcopy(master_config)
        with open_dict(config):
            config.job_arguments = list(sweep_overrides)
        return config
