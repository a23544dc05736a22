from typing import Any

from expframe.core.tensorflow import v1
from expframe.data.batches import BatchOrder
from expframe.data.fields import Encoder
from expframe.graph.builder import Model
from expframe.graph.optimizer import TrainStep
from expframe.hooks.base import Hook


class Step(Hook):
    """Feeds each step its batch and learning rate, and tells the later hooks how it went."""

    def __init__(self, model: Model, train_step: TrainStep, order: BatchOrder, encoder: Encoder) -> None:
        self._model = model
        self._train_step = train_step
        self._order = order
        self._encoder = encoder

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs:
        train_step = self._train_step
        feed = self._model.feed(self._encoder.batch(self._order.indices(self.step)))
        feed |= {self._model.step: self.step, train_step.rate: self._training.learning_rate}
        return v1.train.SessionRunArgs([train_step.loss, train_step.count, train_step.norm], feed)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        training = self._training
        training.loss, training.count, training.gradient_norm = map(float, run_values.results)
        training.step += 1
        training.evaluation = None
