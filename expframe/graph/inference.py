"""Runs the evaluation and prediction paths over examples."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from expframe.components.wires import Loss, Prediction
from expframe.config.schema import LOSS, DecodeConfig
from expframe.core.errors import UserError, listing
from expframe.core.tensorflow import Tensor, v1
from expframe.data.batches import by_length
from expframe.data.examples import Examples
from expframe.data.fields import Encoder, Field, Values
from expframe.graph.builder import Model


class Inference:
    def __init__(self, model: Model, decode: DecodeConfig) -> None:
        self._model = model
        self._batch_size = decode.batch_size
        self._losses: dict[str, Loss] = model.evaluation.of_kind(Loss)
        self._predictions: dict[str, Prediction] = model.build("predict", decode).of_kind(Prediction)
        self._fields = {head: model.answer_field(head) for head in self._predictions}
        if model.config.metrics:
            self._head()

    @property
    def predicts(self) -> bool:
        return bool(self._predictions)

    @property
    def answer(self) -> Field:
        """The field that `predict` gives."""
        return self._fields[self._head()]

    def predict(self, session: v1.Session, examples: Examples) -> list[Any]:
        """An answer for each example, in their order."""
        head = self._head()
        prediction, answers = self._predictions[head], dict[int, Any]()
        fetches = [tensor for tensor in (prediction.values, prediction.lengths) if tensor is not None]
        for indices, feed in self._feeds(examples):
            values, *lengths = session.run(fetches, feed)
            answers.update(zip(indices, self._fields[head].decode(Values(values, *lengths)), strict=True))
        return [answers[index] for index in range(len(examples))]

    def evaluate(self, session: v1.Session, examples: Examples) -> dict[str, float]:
        """The loss and each metric."""
        fetches = [(loss.total, loss.count) for loss in self._losses.values()]
        sums = sum(np.array(session.run(fetches, feed), np.float64) for _, feed in self._feeds(examples))
        figures = {LOSS: float(sum(total / max(count, 1) for total, count in np.asarray(sums)))}
        if metrics := self._model.config.metrics:
            predictions, references = self.predict(session, examples), self.answer.originals(examples)
            figures |= {name: float(metric.create()(predictions, references)) for name, metric in metrics.items()}
        return figures

    def _head(self) -> str:
        if len(self._predictions) != 1:
            raise UserError(
                "metrics and prediction need one head that predicts from the inputs alone. "
                f"The model has: {listing(self._predictions)}."
            )
        return next(iter(self._predictions))

    def _feeds(self, examples: Examples) -> Iterator[tuple[np.ndarray, dict[Tensor, Any]]]:
        encoder = Encoder(examples, self._model.fields)
        for indices in by_length(examples, np.arange(len(examples)), self._batch_size):
            yield indices, self._model.feed(encoder.batch(indices))
