"""The Python API: `expframe.train` and `expframe.load`, and the `Run` that both return."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from expframe.config.from_python import as_overrides
from expframe.config.hydra_settings import SINGLE_RUN, HydraSettings
from expframe.config.overrides import assignment, key_of
from expframe.config.schema import Config
from expframe.config.stored import escaped, without_command_keys
from expframe.core import UserError
from expframe.data.in_memory import as_records
from expframe.data.origins import Precedent
from expframe.runs import RunFolder, resolve, stored_config
from expframe.runs.corpus import precedent_of
from expframe.runs.from_python import training_job
from expframe.runs.job import note_dated_folder

if TYPE_CHECKING:
    from expframe.inference.likelihood import Scorer
    from expframe.inference.trained import TrainedModel
    from expframe.vectors import Vectors


class Run:
    """A trained model with its metrics, as stored in a run folder. Get one from `expframe.train` or `expframe.load`.

    Its properties read the folder each time, so they follow a run that is still training. The model is loaded by the
    first `predict`, and then kept: load the run again for newer weights. Nothing here writes to the folder.
    """

    def __init__(self, path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> None:
        self._folder = RunFolder(Path(path).expanduser().absolute())
        self._folder.require_trained()
        self._arguments = [*_checked(overrides), assignment("run_dir", escaped(str(self.path)))]

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.status} at step {self.step:,}, {self.metrics}>"

    def _repr_html_(self) -> str | None:
        """Its scores and learning curves, for Jupyter."""
        from expframe.report.notebook import run_to_html

        return run_to_html(self.path)

    @property
    def config(self) -> dict[str, Any]:
        """Every setting that it is trained with, as in `config["train"]["epochs"]`. Changing this copy does nothing."""
        return without_command_keys(stored_config(self._folder))

    @property
    def path(self) -> Path:
        """The run folder. It is self-contained, so it can be moved or copied."""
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
        """By split and name, as in `metrics["test"]["bleu"]`. Dev and test metrics are the best checkpoint's."""
        return self._folder.manifest().metrics

    @property
    def history(self) -> list[dict[str, Any]]:
        """The logged losses and metrics, each with its `step` and `split`, ready for `pandas.DataFrame`."""
        return self._folder.history.read()

    @overload
    def predict(self, inputs: Iterable[Any]) -> list[Any]: ...

    @overload
    def predict(self, inputs: Iterable[Any], *, component: str) -> np.ndarray: ...

    def predict(self, inputs: Iterable[Any], *, component: str | None = None) -> list[Any] | np.ndarray:
        """The answer to each input, in order, as in `run.predict(["a fine film", "dull"])`.

        An input is a dict by field name, or just the value if the model has one input field. A data frame is answered
        row by row. If the run was loaded with `decode.scores=true`, an answer is a pair of the value and its
        log-probability. With `decode.n_best` above 1, each input has a list of answers, best first.

        With `component`, as in `run.predict(texts, component="encoder.pooled")`, it gives that output as an array with
        a row for each input. An input then needs only the fields that the output depends on.
        """
        config = self._trained.model.config
        if component := component or config.component:
            from expframe.inference.outputs import ComponentOutput

            self._refuse_ensemble("component")
            output = ComponentOutput(self._trained, component)
            return output.as_array(as_records(inputs, output.data, self._precedent))
        lists, decode = self._trained.rank(as_records(inputs, config.data, self._precedent), "inputs"), config.decode
        answers = [ranked if decode.scores else [value for value, _ in ranked] for ranked in lists]
        return answers if decode.n_best > 1 else [ranked[0] for ranked in answers]

    def score(self, examples: Iterable[Any]) -> list[float]:
        """The log-probability of each example's answer, as in `run.score([{"text": "dull", "label": "neg"}])`.

        Examples are as for `predict`, with their answers.
        """
        if isinstance(examples, str | Mapping):
            raise UserError(f"score takes a list of examples, as in score([{examples!r:.40}]).")
        data = self._trained.model.config.data
        all_given = replace(data, fields={name: replace(field, answer=False) for name, field in data.fields.items()})
        return self._scorer.score(as_records(examples, all_given, self._precedent), "examples")

    def evaluate(self, overrides: Sequence[str] = ()) -> dict[str, float]:
        """The loss and metrics by name, on the test set, or on the dev set if there is none.

        Overrides choose other examples or weights, as in `run.evaluate(["split=dev", "checkpoint=last"])`.
        """
        from expframe.modes import execute

        return execute(resolve([*self._arguments, *_checked(overrides), "mode=evaluate"]))

    def predictions(self, split: str = "auto") -> list[dict[str, Any]]:
        """A record for each example of `dev` or `test`: its inputs, its `answer`, its `prediction` and the `score`.

        By default that is the test set, or the dev set if there is none. `pandas.DataFrame` takes the records.
        """
        job = resolve([*self._arguments, *as_overrides({"split": split}), "mode=evaluate"])
        from expframe.inference.scoring import prediction_records

        return prediction_records(job)

    def vectors(self, component: str) -> "Vectors":
        """An embedding as word vectors, without special tokens, as in `run.vectors("source_embedding")`."""
        from expframe.inference.trained import read_vectors

        self._refuse_ensemble("vectors")
        return read_vectors(self._folder, component, self._config.checkpoint)[0]

    def _refuse_ensemble(self, subject: str) -> None:
        if any(key_of(argument) == "ensemble" for argument in self._arguments) and self._config.ensemble:
            raise UserError(f"`{subject}` is for one run, and `ensemble` combines only answers. Load the run alone.")

    @property
    def _config(self) -> Config:
        return resolve([*self._arguments, "mode=predict"]).raw_config

    @cached_property
    def _precedent(self) -> Precedent:
        return precedent_of(self._folder, self._trained.model.config.data)

    @cached_property
    def _scorer(self) -> "Scorer":
        from expframe.inference.likelihood import Scorer

        return Scorer(self._trained)

    @cached_property
    def _trained(self) -> "TrainedModel":
        from expframe.inference.trained import TrainedModel

        return TrainedModel(self._config, self._folder)


def train(
    overrides: Sequence[str] = (), *, config: Mapping[str, Any] | None = None, data: Mapping[str, Any] | None = None
) -> Run:
    """Trains a model, given the command line's arguments as a list.

        run = expframe.train(["+experiment=classify_w2v", "data.train.path=reviews.csv", "train.epochs=3"])
        run = expframe.train(["+experiment=classify_w2v"], config={"train": {"epochs": 3}}, data={"train": frame})

    Each value in `config` is one more override. `data` has the examples of `train`, `dev` or `test`: a data frame of
    pandas or Polars, a list of mappings, or a mapping of lists or arrays. The run keeps a copy of them.

    The same call again continues the same run from its last checkpoint, so it is safe to interrupt and rerun a cell.
    A mistake in the config or the data raises `expframe.UserError`.
    """
    from expframe.modes import train

    arguments = [*_checked(overrides), *as_overrides({} if config is None else config)]
    settings = HydraSettings(arguments)
    if settings.is_sweep:  # The processes of a local cluster are commands, which would obey a file's MULTIRUN.
        arguments.append(SINGLE_RUN)
    with settings.environment(), training_job(arguments, {} if data is None else data) as job:
        settings.warn_of_unused(is_sweep=False, why_single="in expframe.train, which trains one run")
        note_dated_folder(job)
        train.run(job)
    return Run(job.folder.path)


def load(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Run:
    """Opens a run folder, to predict with its best checkpoint, evaluate it, or read its metrics.

    The overrides are those of `mode=predict`, as in `expframe.load(path, ["checkpoint=last", "decode.beam_size=5"])`.
    """
    if overrides:  # Wrong ones are refused now, and not at the first prediction.
        resolve([*_checked(overrides), assignment("run_dir", escaped(os.fspath(path))), "mode=predict"])
    return Run(path, overrides)


def _checked(overrides: Sequence[str]) -> list[str]:
    if isinstance(overrides, str | dict) or not all(isinstance(override, str) for override in overrides):
        raise UserError(f'overrides are a list of strings, such as ["seed=1", "train.steps=100"], not {overrides!r}.')
    return list(overrides)
