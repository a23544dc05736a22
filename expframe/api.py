"""The Python calls: `expframe.train` and `expframe.load`."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from expframe.config.overrides import assignment
from expframe.config.schema import Config
from expframe.core.errors import UserError
from expframe.runs.folder import RunFolder
from expframe.runs.job import resolve

if TYPE_CHECKING:
    from expframe.inference.trained import TrainedModel
    from expframe.vectors import Vectors


class Run:
    """A run folder. Its figures are read afresh each time, and its model is loaded on first use."""

    def __init__(self, path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> None:
        self._folder = RunFolder(Path(path).expanduser().absolute())
        self._folder.require_trained()
        self._arguments = [*_arguments(overrides), assignment("run_dir", str(self.path))]

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.status} at step {self.step:,}, {self.metrics}>"

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def status(self) -> str:
        """`running`, `finished`, `interrupted` or `failed`."""
        return self._folder.manifest().status

    @property
    def step(self) -> int:
        """The step of the newest checkpoint."""
        return self._folder.manifest().step or 0

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """By split and name, as in `metrics["test"]["bleu"]`. Dev and test figures are the best checkpoint's."""
        return self._folder.manifest().metrics

    @property
    def history(self) -> list[dict[str, Any]]:
        """The records of metrics.jsonl, ready for `pandas.DataFrame`."""
        return self._folder.history.read()

    def predict(self, inputs: Iterable[Any]) -> list[Any]:
        """The answer to each input.

        With `decode.scores` an answer is a pair of the value and its log-probability. With `decode.n_best` above 1,
        each input has a list of answers, best first.
        """
        if isinstance(inputs, str | dict):
            raise UserError(f"predict takes a list of inputs, as in predict([{inputs!r:.40}]).")
        return self._trained.predict(list(inputs), "inputs")

    def evaluate(self, overrides: Sequence[str] = ()) -> dict[str, float]:
        """What `mode=evaluate` gives with these overrides."""
        from expframe.modes import evaluate

        return evaluate.run(resolve([*self._arguments, *_arguments(overrides), "mode=evaluate"]))

    def vectors(self, component: str) -> "Vectors":
        """A component's table, with its words. Special tokens are left out."""
        from expframe.inference.tables import table_of

        return table_of(self._folder, component, self._config.checkpoint)[1]

    @property
    def _config(self) -> Config:
        return resolve([*self._arguments, "mode=predict"]).raw_config

    @cached_property
    def _trained(self) -> "TrainedModel":
        from expframe.inference.trained import TrainedModel

        return TrainedModel(self._config, self._folder)


def train(overrides: Sequence[str]) -> Run:
    """Trains or continues a run, as the command line does with the same arguments."""
    job = resolve(_arguments(overrides))
    if job.raw_config.mode != "train":
        raise UserError(f"expframe.train only trains. For mode={job.raw_config.mode}, use expframe.load.")
    from expframe.modes import train

    train.run(job)
    return Run(job.folder.path)


def load(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Run:
    """Opens a run. The overrides are those that prediction takes, such as `checkpoint=last`."""
    if overrides:
        resolve([*_arguments(overrides), assignment("run_dir", os.fspath(path)), "mode=predict"])
    return Run(path, overrides)


def _arguments(overrides: Sequence[str]) -> list[str]:
    if isinstance(overrides, str | dict) or not all(isinstance(override, str) for override in overrides):
        raise UserError(f'overrides are a list of strings, such as ["seed=1", "train.steps=100"], not {overrides!r}.')
    return list(overrides)
