"""A trained model as the server sees it: signatures that take raw values, and answer several requests in one batch."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, cast

import numpy as np

from expframe.core import UserError, tf, v1
from expframe.data.fields import Field, format_value
from expframe.data.in_memory import as_records
from expframe.inference.predictor import Ranked
from expframe.inference.saved_model import DEFAULT_SIGNATURE, N_BEST_SIGNATURE
from expframe.inference.trained import TrainedModel, collect_inputs
from expframe.runs import RunFolder
from expframe.runs.corpus import precedent_of
from expframe.serving.protocol import Predictions, TensorSpec

_ORIGIN = "inputs"


@dataclass(frozen=True)
class Signature:
    """What a request can choose by `signature_name`. Its names and types are those of the run's SavedModel."""

    head: str
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]


class ServedModel:
    """Answers as `mode=predict` does. Only one thread may use it at a time."""

    def __init__(self, trained: TrainedModel, folder: RunFolder) -> None:
        self._trained, self._config = trained, trained.model.config
        self._precedent = precedent_of(folder, self._config.data)
        heads = trained.predictor.heads
        self._by_head = {head: self._signature(head) for head in heads.predictions}
        chosen = self._by_head[heads.choose()]
        self.signatures = {DEFAULT_SIGNATURE: chosen}
        self.signatures |= {N_BEST_SIGNATURE: chosen} if self._config.decode.n_best > 1 else {}
        self.signatures |= self._by_head if len(self._by_head) > 1 else {}

    def warm_up(self) -> None:
        """TensorFlow prepares a graph when it is first run, which the first request should not wait for."""
        fields = (self._trained.model.fields[name] for name in self._config.data.inputs)
        blank = {
            field.name: np.zeros(cast(tuple[int], field.shape)) if field.vocabulary is None else "" for field in fields
        }
        for head in self._by_head:
            with suppress(UserError, TimeoutError):
                self.answer(head, [[blank]])

    def answer(self, head: str, requests: Sequence[list[Any]]) -> list[Predictions]:
        """For the instances of each request. Raises a `UserError` for bad ones, and a `TimeoutError` for slow ones."""
        data, session = self._config.data, _TimedSession(self._trained.session, self._config.max_request_seconds)
        records = [record for instances in requests for record in as_records(instances, data, self._precedent)]
        # Sampling depends on an example's number, so each request counts from 0, whatever it is batched with.
        numbers = [number for instances in requests for number in range(len(instances))]
        lists = self._trained.predictor.rank(session, collect_inputs(records, data, _ORIGIN), head, numbers)
        predictions = (_prediction(ranked, self._by_head[head]) for ranked in lists)
        return [list(islice(predictions, len(instances))) for instances in requests]

    def _signature(self, head: str) -> Signature:
        model, prediction = self._trained.model, self._trained.predictor.heads.predictions[head]
        outputs = {"answer": _spec(model.answer_field(head))}
        if prediction.scores is not None:
            outputs["score"] = TensorSpec("float32", (None,))
        if prediction.ranked:
            outputs |= {f"n_best_{name}": TensorSpec(dtype, (None, *shape)) for name, (dtype, shape) in outputs.items()}
            outputs["n_best_count"] = TensorSpec("int32", (None,))
        return Signature(head, {name: _spec(model.fields[name]) for name in self._config.data.inputs}, outputs)


class _TimedSession:
    """Stands in for a session, and cancels whatever is running once some seconds have passed."""

    def __init__(self, session: v1.Session, seconds: float) -> None:
        self._session, self._deadline = session, time.monotonic() + seconds

    def run(self, fetches: Any, feed: Any) -> Any:
        if (left := self._deadline - time.monotonic()) > 0:
            with suppress(tf.errors.DeadlineExceededError):
                return self._session.run(fetches, feed, v1.RunOptions(timeout_in_ms=math.ceil(1000 * left)))
        raise TimeoutError


def _spec(field: Field) -> TensorSpec:
    if field.vocabulary is not None:
        return TensorSpec("string", (None,))
    return TensorSpec(field.dtype, (None,) if field.is_scalar else (None, *field.shape))


def _prediction(ranked: Ranked, signature: Signature) -> dict[str, Any]:
    as_json = format_value if signature.outputs["answer"].dtype == "string" else _shortest
    answers = [as_json(answer) for answer, _ in ranked]
    scores = [score if score is None else _shortest(score) for _, score in ranked]
    values = {"answer": answers[0], "score": scores[0]}
    values |= {"n_best_answer": answers, "n_best_score": scores, "n_best_count": len(ranked)}
    return {name: values[name] for name in signature.outputs}


def _shortest(numbers: Any) -> Any:
    """Numbers as Python's, with the digits that `mode=predict` prints and not the seventeen of a float64."""
    return np.asarray(numbers, np.float32).astype(str).astype(float).tolist()
