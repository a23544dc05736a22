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
from expframe.data.fields import Encoder, Values
from expframe.graph.builder import Model
from expframe.graph.session import bad_data_explained


class Inference:
    def __init__(self, model: Model, decode: DecodeConfig) -> None:
        self._model = model
        self._batch_size = decode.batch_size
        self._losses: dict[str, Loss] = model.evaluation.of_kind(Loss)
        self._predictions: dict[str, Prediction] = model.build("predict", decode).of_kind(Prediction)
        self._fields = {head: model.answer_field(head) for head in self._predictions}
        if self.predicts or model.config.head:
            self._head()
        self._metric_heads = {
            name: self._head(it.head, f"metrics.{name}.head") for name, it in model.config.metrics.items()
        }

    @property
    def predicts(self) -> bool:
        return bool(self._predictions)

    def predict(self, session: v1.Session, examples: Examples, head: str | None = None) -> list[Any]:
        """An answer for each example, in their order."""
        head = self._head(head)
        prediction, answers = self._predictions[head], dict[int, Any]()
        fetches = [tensor for tensor in (prediction.values, prediction.lengths) if tensor is not None]
        for indices, feed in self._feeds(examples):
            with bad_data_explained():
                values, *lengths = session.run(fetches, feed)
            answers.update(zip(indices, self._fields[head].decode(Values(values, *lengths)), strict=True))
        return [answers[index] for index in range(len(examples))]

    def evaluate(self, session: v1.Session, examples: Examples) -> dict[str, float]:
        """The weighted loss, each head's own where there are several, and each metric."""
        config, fetches = self._model.config, [(loss.total, loss.count) for loss in self._losses.values()]
        with bad_data_explained():
            sums = np.array([session.run(fetches, feed) for _, feed in self._feeds(examples)], np.float64).sum(0)
        losses = {head: float(total / max(count, 1)) for head, (total, count) in zip(self._losses, sums, strict=True)}
        figures = {LOSS: sum(config.model[head].loss_weight * loss for head, loss in losses.items())}
        if len(losses) > 1:
            figures |= {f"{head}.{LOSS}": loss for head, loss in losses.items()}
        predictions = {head: self.predict(session, examples, head) for head in set(self._metric_heads.values())}
        for name, head in self._metric_heads.items():
            try:
                score = config.metrics[name].create()(predictions[head], self._fields[head].originals(examples))
            except ValueError as error:
                raise UserError(f"metrics.{name}: {error}") from error
            figures[name] = float(score)
        return figures

    def _head(self, chosen: str | None = None, key: str = "head") -> str:
        heads = sorted(self._predictions)
        head = chosen or self._model.config.head or (heads[0] if len(heads) == 1 else None)
        if not heads:
            raise UserError(
                "metrics and prediction need a head that predicts from the inputs alone, and there is none."
            )
        if head is None:
            raise UserError(f"head is needed, as several components predict: {listing(heads)}. Add head={heads[0]}.")
        if head not in heads:
            raise UserError(f"{key}: {head} does not predict. These do: {listing(heads)}.")
        return head

    def _feeds(self, examples: Examples) -> Iterator[tuple[np.ndarray, dict[Tensor, Any]]]:
        encoder = Encoder(examples, self._model.fields)
        for indices in by_length(examples, np.arange(len(examples)), self._batch_size):
            yield indices, self._model.feed(encoder.batch(indices))
