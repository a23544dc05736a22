"""One start of a run: its graph, its session and its hooks."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from textwrap import shorten
from typing import Any

import numpy as np

from expframe.config.cluster import Cluster
from expframe.config.schema import DecodeConfig
from expframe.core.console import say, warn
from expframe.core.errors import Interrupted, UserError
from expframe.core.tensorflow import tf, v1
from expframe.data.batches import BatchEncoder, training_order
from expframe.data.columns import Examples
from expframe.data.fields import format_value
from expframe.data.reading import read_split
from expframe.files.outputs import copy_folder
from expframe.graph.builder import Model
from expframe.graph.checkpoints import Saver
from expframe.graph.optimizer import TrainStep
from expframe.graph.session import bad_data_explained, session_config
from expframe.graph.wiring import wiring
from expframe.hooks.base import attach
from expframe.hooks.best_model import BestModel
from expframe.hooks.checkpoint import Checkpoint
from expframe.hooks.early_stopping import EarlyStopping
from expframe.hooks.evaluation import Evaluation
from expframe.hooks.last_evaluation import LastEvaluation
from expframe.hooks.loss_log import LossLog
from expframe.hooks.nan_guard import NanGuard
from expframe.hooks.plateau import ReduceOnPlateau
from expframe.hooks.profile import Profile
from expframe.hooks.progress import Progress
from expframe.hooks.scaffold import IdleScaffold
from expframe.hooks.signals import Signals
from expframe.hooks.start_log import StartLog
from expframe.hooks.step import Step
from expframe.hooks.tensorboard import TensorBoard
from expframe.hooks.training import Training
from expframe.inference.predictor import Predictor
from expframe.inference.trained import TrainedModel
from expframe.runs.fields import save_fields
from expframe.runs.job import Job
from expframe.training import announce
from expframe.training.cluster import runtime
from expframe.training.cluster.step import AsyncStep, SyncStep
from expframe.training.start import plan_start

_LONGEST_SAMPLE = 200


class Trainer:
    """Making one reads the data and builds the graph, and writes nothing to the run."""

    def __init__(self, job: Job, cleanup: ExitStack, cluster: Cluster | None = None) -> None:
        config = job.config
        wiring(config)
        self._job = job
        self._cluster = cluster
        self.beginning = beginning = plan_start(job, cleanup)
        self._test = read_split(config.data, "test") if config.data.test else None
        self._order = training_order(beginning.corpus.train, beginning.fields, config.train, config.seed)
        self.training = Training(
            config, job.folder, beginning.manifest, self._order.steps_per_epoch, beginning.first_run
        )
        with tf.Graph().as_default() as self._graph:
            v1.set_random_seed(config.seed)
            self.model = Model(
                config, beginning.fields, beginning.origins, [it.device for it in cluster.servers] if cluster else ()
            )
            self.train_step = TrainStep(self.model)
            self.hooks = self._make_hooks(cleanup)
        # Examples that cannot become batches are refused now, and not after hours of training.
        for examples in filter(None, (beginning.corpus.dev, self._test)):
            BatchEncoder(examples, self.model.fields)

    def _make_hooks(self, cleanup: ExitStack) -> dict[str, Any]:
        """In the order in which they run. The names are those of their state in a checkpoint."""
        config, model, corpus = self._job.config, self.model, self.beginning.corpus
        evaluation = Evaluation(Predictor(model, DecodeConfig()), corpus.dev)
        saver = Saver([*model.variables.values(), *self.train_step.state], self.train_step.frozen)
        step: Callable[..., Step] = Step
        members = None
        if self._cluster:
            if config.train.accumulate > 1 and not config.cluster.sync:
                raise UserError("train.accumulate needs cluster.sync=true.")
            members = {**self._cluster.jobs, "sync": config.cluster.sync}
            step = partial(SyncStep if config.cluster.sync else AsyncStep, self._cluster, cleanup)
        if config.train.profile and (self._cluster or config.train.accumulate > 1):
            warn("train.profile sees no gradients being computed with train.accumulate, or on a cluster.")
        return {
            "start": self.beginning.hook(model, self.train_step, saver),
            "start_log": StartLog([override.text for override in self._job.overrides], members),
            "signals": Signals(self._job.stops, cleanup),
            **({"tensorboard": TensorBoard(cleanup)} if config.logging.tensorboard else {}),
            "step": step(model, self.train_step, self._order, BatchEncoder(corpus.train, model.fields)),
            **({"profile": Profile()} if config.train.profile else {}),
            "nan_guard": NanGuard(),
            "loss_log": LossLog(),
            "evaluation": evaluation,
            "best_model": BestModel(),
            "plateau": ReduceOnPlateau(),
            "early_stopping": EarlyStopping(),
            **{f"hooks.{name}": plugin.create() for name, plugin in config.hooks.items()},
            "checkpoint": Checkpoint(saver),
            "progress": Progress(cleanup),
            "last_evaluation": LastEvaluation(evaluation),
        }

    def run(self) -> None:
        training, manifest, folder = self.training, self.training.manifest, self._job.folder
        self._store()
        try:
            with bad_data_explained():
                self._steps()
            if training.signal is not None:
                again = self._job.command(without=["restart"])
                say(f"Stopped and saved at step {training.step:,}. To continue:\n  {again}")
                raise Interrupted(training.signal)
            self._conclude()
        except BaseException as error:
            manifest.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            with suppress(OSError):
                folder.write_manifest(manifest)
            raise
        manifest.status = "finished"
        folder.write_manifest(manifest)
        announce.conclusion(self._job, training)
        if training.signal is not None:
            raise Interrupted(training.signal)

    def _store(self) -> None:
        """Writes what a restore will need, before any checkpoint can exist."""
        manifest, folder = self.training.manifest, self._job.folder
        manifest.status = "running"
        manifest.higher_is_better = self._job.config.higher_is_better
        manifest.note_fields(self.model.fields)
        for name, variable in self.model.variables.items():
            rows = variable.spec.vocabulary
            manifest.variables[name] = {"shape": list(variable.spec.shape), "rows": None if rows is None else rows.name}
        folder.sweep()
        folder.write_manifest(manifest)
        folder.write_config(self._job.stored)
        if self.training.first_run:
            save_fields(folder, self.model.fields)
            copy_folder(self.beginning.origins.folder, folder.components)
            announce.first_run(self._job, manifest, self.model, self.beginning.corpus)

    def _steps(self) -> None:
        with self._graph.as_default():
            master, config = "", session_config()
            if cluster := self._cluster:
                master, config = runtime.target(cluster), runtime.config_with(cluster.servers)
                runtime.wait_for(cluster.servers, self._job.config.cluster.timeout)
            with v1.train.MonitoredTrainingSession(
                master, scaffold=IdleScaffold(), hooks=attach(self.hooks, self.training), config=config
            ) as session:
                try:
                    while not self.training.is_complete and not session.should_stop():
                        session.run([])
                except (tf.errors.OutOfRangeError, StopIteration) as error:
                    # The session would swallow these as the end of its input, and the run would seem finished.
                    raise RuntimeError(f"a component or a hook raised {error!r}") from error

    def _conclude(self) -> None:
        """Scores the test set with the best checkpoint, and keeps a few of its predictions."""
        training, config = self.training, self._job.config
        self._job.folder.write_manifest(training.manifest)
        if self._test is None and not config.logging.samples:
            return
        try:
            best = TrainedModel(config, self._job.folder)
        except UserError as error:
            warn(f"{error} So the test set is not scored. mode=evaluate checkpoint=last scores the newest checkpoint.")
            return
        with best:
            if self._test is not None:
                training.manifest.data["test"] = self._test.digest()
                training.manifest.metrics["test"] = best.evaluate(self._test)
                training.record("test", training.manifest.metrics["test"])
            if best.predictor.predicts:
                dev = self.beginning.corpus.dev
                training.manifest.samples = _samples(best, dev.select(np.arange(min(len(dev), config.logging.samples))))


def _samples(best: TrainedModel, examples: Examples) -> list[dict[str, Any]]:
    columns = {name: field.references(examples) for name, field in best.model.fields.items()}
    columns["predicted"] = best.predictor.predict(best.session, examples)
    lines = (
        [shorten(format_value(value), _LONGEST_SAMPLE) for value in row] for row in zip(*columns.values(), strict=True)
    )
    return [dict(zip(columns, row, strict=True)) for row in lines]
