from collections.abc import Iterator
from typing import Any

import numpy as np

from expframe.core.tensorflow import Tensor, v1
from expframe.data.batches import BatchEncoder, Order
from expframe.graph.builder import Model
from expframe.graph.optimizer import TrainStep
from expframe.hooks.base import Hook


class Step(Hook):
    """Makes each run of the session a training step, and tells the later hooks how it went."""

    def __init__(self, model: Model, train_step: TrainStep, order: Order, encoder: BatchEncoder) -> None:
        self._model = model
        self._train_step = train_step
        self._order = order
        self._encoder = encoder
        self._fetches = [train_step.loss, train_step.count, train_step.norm, train_step.op]

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs:
        indices, shares = self._order.indices(self.step), self._train_step.micro_batches
        feed = self._feed(self.step, indices)
        if (count := self._training.config.train.accumulate) > 1:
            feeds = self._share_feeds(indices, count)
            feed |= shares.combine(run_context.session.run(shares.fetches, feed) for feed in feeds)
        return v1.train.SessionRunArgs(self._fetches, feed)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._note(run_values.results)

    def _feed(self, step: int, indices: np.ndarray) -> dict[Tensor, Any]:
        feed = self._model.feed(self._encoder.batch(indices))
        return feed | {self._model.step: step, self._train_step.rate: self._training.rate_after(step)}

    def _share_feeds(self, indices: np.ndarray, count: int) -> Iterator[dict[Tensor, Any]]:
        for share in range(min(count, len(indices))):
            yield self._feed(self.step, indices[share::count]) | {self._model.micro_batch: share}

    def _note(self, results: list[Any]) -> None:
        training = self._training
        training.loss, training.count, training.gradient_norm = map(float, results[:3])
        training.step += 1
        training.evaluation = None
