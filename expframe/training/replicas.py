"""Data-parallel training: a replica of the model on each device computes a share of the batch, and all update alike."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from expframe.core import UserError, tf, v1
from expframe.core.devices import find_gpu
from expframe.data.batches import BatchEncoder, as_trained
from expframe.data.columns import Examples
from expframe.graph import Model, TrainStep
from expframe.graph.all_reduce import AllReduce
from expframe.training.frozen_cache import Feed
from expframe.training.loop import StepInputs, StepStrategy


def local_devices(count: int) -> list[str]:
    """This machine's first GPUs. Without any, the session's config must divide the CPU into so many devices."""
    if find_gpu() and (gpus := len(tf.config.list_physical_devices("GPU"))) < count:
        raise UserError(f"cluster.devices: {count:,} GPUs are needed, and TensorFlow sees {gpus:,}.")
    return [f"/device:{'GPU' if find_gpu() else 'CPU'}:{index}" for index in range(count)]


class Replicas:
    """Builds this process's replicas in the default graph. Every one of `workers` processes has as many.

    `new_model` builds a model whose variables are on a given device. The first replica of the first worker is the one
    that is initialised, restored, evaluated and saved.
    """

    def __init__(
        self,
        new_model: Callable[[str], Model],
        train: Examples,
        devices: Sequence[str],
        worker: int = 0,
        workers: int = 1,
    ) -> None:
        self.size, self._first_rank = workers * len(devices), worker * len(devices)
        self.steps: list[TrainStep] = []
        self._copy_all, self._copy_changing = [], []
        for rank, device in enumerate(devices, self._first_rank):
            with v1.device(device):
                self.steps.append(step := TrainStep(new_model(device), all_reduce := AllReduce(self.size, rank)))
            owners = [*step.model.variables.values(), *step.state]
            shards = [(owner, shard.variable) for owner in owners for shard in owner.shards]
            for (owner, _), copy in zip(shards, all_reduce.broadcast([shard for _, shard in shards]), strict=True):
                self._copy_all.append(copy)
                self._copy_changing += [] if owner in step.frozen else [copy]
        self.op = tf.group([step.op for step in self.steps])
        self._config, self._encoder = step.model.config, BatchEncoder(train, step.model.fields)
        self._have_weights = False

    def prepare(self, session: v1.Session, step: int, batch: np.ndarray, rate: float) -> Feed:
        """Does what precedes a step's update, and returns the feed with which `op` makes it."""
        if not self._have_weights:
            session.run(self._copy_all)
            self._have_weights = True
        elif self._config.hooks:  # A user's hook sees the first replica alone, and may have assigned to it.
            session.run(self._copy_changing)
        with ThreadPoolExecutor(len(self.steps)) as pool:
            feeds = pool.map(partial(self._share, session, step, batch, rate), range(len(self.steps)))
            return {tensor: value for feed in feeds for tensor, value in feed.items()}

    def _share(self, session: v1.Session, step: int, batch: np.ndarray, rate: float, index: int) -> Feed:
        """The feed of one replica. The batch is cut as `train.accumulate` cuts it, so dropout is the same too."""
        train_step, parts = self.steps[index], max(self.size, self._config.train.accumulate)
        model, micro_batches = train_step.model, train_step.micro_batches

        def feed_of(part: int) -> Feed:
            encoded = self._encoder.batch(as_trained(batch[part::parts], self._config.train))
            return model.feed(encoded) | {model.step: step, model.micro_batch: part, train_step.rate: rate}

        feeds = list(map(feed_of, range(self._first_rank + index, min(parts, len(batch)), self.size)))
        if not feeds:  # There are fewer examples than replicas, and the others wait for this one all the same.
            return feed_of(0) | {train_step.has_examples: 0.0}
        if len(feeds) == 1:
            return feeds[0]
        return feeds[0] | micro_batches.combine(session.run(micro_batches.fetches, feed) for feed in feeds)


class ReplicatedSteps(StepStrategy):
    """Runs all the replicas in the loop's own session: those of one process with several devices."""

    def __init__(self, inputs: StepInputs, replicas: Replicas) -> None:
        super().__init__(inputs)
        self._replicas, self.train_op = replicas, replicas.op

    def precompute(self, step: int, batch: np.ndarray) -> Feed:
        return self._replicas.prepare(self._session, step, batch, self.inputs.learning_rate(step))
