"""Runs a model over examples, for its answers and for its metrics."""

from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial
from threading import Lock
from typing import Any, cast

import numpy as np

from expframe.config.decode import DecodeConfig
from expframe.config.schema import LOSS
from expframe.contract import Prediction
from expframe.core import Tensor, UserError, listing, naming_key, tf, v1, warn
from expframe.core.memory import trim_heap
from expframe.data.batches import BatchEncoder
from expframe.data.columns import Examples
from expframe.data.fields import FieldBatch, TextField
from expframe.data.fields.classes import ClassField
from expframe.data.running_text import Framed, count_words_and_ends, in_lines, in_windows, running_text
from expframe.graph import Model, explaining_bad_data, explaining_out_of_memory
from expframe.inference.alignment import check_tags
from expframe.inference.capacity import Capacity, check_search
from expframe.inference.ensemble import Ensemble, Member
from expframe.metrics import Perplexity
from expframe.metrics.checks import MeaninglessScore, check_references, doubt, signature
from expframe.metrics.probabilities import best_threshold, labels_from, needs_probabilities

Ranked = list[tuple[Any, float | None]]
"""One example's answers, best first, each with its score if the head gives any."""

# One batch's small ops leave a core idle, which the other's can use.
_CONCURRENT_BATCHES = 2


class Predictor:
    """Adds a model's prediction path to the graph, and runs it in any session, such as that of a training run.

    With `others`, which are in the same graph, its answers and losses are those of their ensemble.
    """

    def __init__(self, model: Model, decode: DecodeConfig, others: Sequence[Member] = ()) -> None:
        self._model, self.capacity = model, Capacity(model, decode)
        self._other_capacities = [Capacity(member.model, decode) for member in others]
        self.precomputed: Callable[[Examples], dict[Tensor, Any]] = lambda batch: {}
        """Values that need not be computed for a batch of examples. Training sets it."""
        self.heads = Heads(model, decode)
        self.ensemble = Ensemble(model, others, decode)
        self.heads.predictions, self._losses = self.ensemble.predictions, self.ensemble.losses()
        self._scores_of_answers: Tensor | None = None
        self._n_best = {head: prediction.n_best() for head, prediction in self.heads.predictions.items()}
        self._fields = {head: model.answer_field(head) for head in self._n_best}
        if self.predicts or model.config.head or others:
            self.heads.choose()  # A missing or wrong `head` is refused now, and not after training.
        metrics = model.config.metrics
        self.metric_heads = {name: self.heads.choose(metrics[name].head, f"metrics.{name}.head") for name in metrics}
        self._thresholds = {head: found.threshold for head, found in self.heads.predictions.items() if found.threshold}
        self._set_threshold = {
            head: _setter(threshold.variable)
            for head, threshold in self._thresholds.items()
            if threshold.variable is not None
        }
        self._perplexities = {name: made for name in metrics if isinstance(made := metrics[name].create(), Perplexity)}
        for name, head in self.metric_heads.items():
            if name in self._perplexities and not self._fields[head].is_text:
                raise UserError(f"metrics.{name} scores a head that writes text, and model.{head} does not.")
            if name not in self._perplexities and running_text(model.fields):
                raise UserError(f"metrics.{name} scores predictions, and a language model has only its Perplexity.")
            if needs_probabilities(metrics[name].create()) and self.heads.predictions[head].probabilities is None:
                raise UserError(
                    f"metrics.{name} scores the probabilities of labels, and model.{head} gives none. "
                    "Use another metric, or another `head`."
                )

    @property
    def predicts(self) -> bool:
        return bool(self._n_best)

    @property
    def _prediction_metrics(self) -> dict[str, str]:
        """The head of each metric that scores predictions."""
        return {name: head for name, head in self.metric_heads.items() if name not in self._perplexities}

    def check(self, *splits: Examples, trained: bool) -> None:
        """Refuses examples that are too long and metrics of the wrong kind, without running the model.

        A run that is `trained` already must stay usable, so there a score that is merely meaningless gets a warning.
        """
        config, warnings = self._model.config, []
        for examples in (in_windows(split, self._model.fields) for split in splits):
            self.capacity.check_lengths(examples)
            check_tags(self._model, examples)
            for name, head in self._prediction_metrics.items():
                key, metric, field = f"metrics.{name}", config.metrics[name].create(), self._fields[head]
                references = field.references(examples)
                try:
                    check_references(metric, references, field.holds_classes)
                except ValueError as error:
                    if not (trained and isinstance(error, MeaninglessScore)):
                        removal = f"{key}=null" + (f" train.monitor={LOSS}" if name == config.train.monitor else "")
                        advice = f"To go on without it, leave it out of the command or, if YAML has it, add: {removal}"
                        raise UserError(f"{key}: {error}\n{advice}") from error
                    warnings.append(f"{key} means nothing here: {error}")
                else:
                    warnings.append(doubt(key, metric, references) or "")
        for warning in filter(None, dict.fromkeys(warnings)):
            warn(warning)

    def signatures(self, examples: Examples) -> dict[str, str]:
        """How `evaluate` computes each metric that has more than one meaning, for these examples."""
        metrics, heads = self._model.config.metrics, self._prediction_metrics
        references = {head: self._fields[head].references(examples) for head in set(heads.values())}
        found = {name: signature(metrics[name].create(), references[head]) for name, head in heads.items()}
        for name, metric in self._perplexities.items():
            text = cast(TextField, self._fields[self.metric_heads[name]])
            found[name] = metric.signature(text.config.tokenizer_name, len(text.vocabulary), text.config.window)
        return {name: text for name, text in found.items() if text}

    def predict(self, session: v1.Session, examples: Examples, head: str | None = None) -> list[Any]:
        """The best answer for each example, in their order."""
        return [ranked[0][0] for ranked in self.rank(session, examples, head)]

    def rank(
        self, session: v1.Session, examples: Examples, head: str | None = None, numbers: Sequence[int] | None = None
    ) -> list[Ranked]:
        """Up to `decode.n_best` answers for each example, in their order.

        `numbers` seed sampling: each example's place in the whole input, of which these may be a part.
        """
        head = self.heads.choose(head)
        example_of_row, rows = self._n_best[head]
        fetches = {"examples": example_of_row} | {name: part for name, part in vars(rows).items() if part is not None}
        lists: list[Ranked] = [[] for _ in range(len(examples))]
        for indices, result in list(self.run_batches(session, fetches, examples, numbers)):
            answers = self._fields[head].decode(FieldBatch(result["values"], result.get("lengths")))
            scores = result["scores"].tolist() if "scores" in result else [None] * len(answers)
            for index, answer, score in zip(indices[result["examples"]], answers, scores, strict=True):
                lists[index].append((answer, score))
        if not all(lists):
            raise UserError(f"model.{head} must predict a row for each example, and left some without an answer.")
        return lists

    def probabilities(self, session: v1.Session, examples: Examples, head: str | None = None) -> list[dict[Any, float]]:
        """For each example, the probability of every class."""
        head = self.heads.choose(head)
        classes, rows = cast(ClassField, self._fields[head]).classes, dict[int, list[float]]()
        for indices, batch in list(self.run_batches(session, self.heads.predictions[head].probabilities, examples)):
            rows.update(zip(indices.tolist(), batch.tolist(), strict=True))
        return [dict(zip(classes, rows[index], strict=True)) for index in range(len(examples))]

    def scores_of_answers(self, session: v1.Session) -> Tensor:
        """[batch]: the log-probability of each example's own answer. The first call adds its path to the graph."""
        head = self.heads.choose() if self.predicts else next(iter(self._losses))
        if self._scores_of_answers is None:
            with session.graph.as_default():
                self._scores_of_answers = self.ensemble.log_probabilities(head)
        if self._scores_of_answers is None:
            where = " in an ensemble" if self._other_capacities else ""
            raise UserError(
                f"model.{head} gives an answer no probability{where}, so there is nothing to score. "
                "mode=evaluate gives its loss on the examples in data.test."
            )
        return self._scores_of_answers

    def score(self, session: v1.Session, examples: Examples) -> list[float]:
        """The log-probability of each example's answer, in their order."""
        fetch, scores = self.scores_of_answers(session), np.empty(len(examples), np.float32)
        check_tags(self._model, examples)
        for indices, batch in self.run_batches(session, fetch, in_lines(examples, self._model.fields)):
            scores[indices] = batch
        return scores.tolist()

    def evaluate(
        self,
        session: v1.Session,
        examples: Examples,
        known: Mapping[str, list[Any]] | None = None,
        tune_thresholds: bool = False,
    ) -> dict[str, float]:
        """The weighted loss, each head's own where there are several, and each metric.

        `known` has predictions that need not be made again, by head. With `tune_thresholds`, each multi-label head
        first takes the threshold that does best on these examples.
        """
        config, fetches = self._model.config, [(loss.total, loss.count) for loss in self._losses.values()]
        examples = in_windows(examples, self._model.fields)
        sums = np.array([result for _, result in self.run_batches(session, fetches, examples)], np.float64).sum(0)
        losses = {head: float(total / max(count, 1)) for head, (total, count) in zip(self._losses, sums, strict=True)}
        if any(self._fields[head].is_text for head in self._prediction_metrics.values()):
            trim_heap()  # The losses' logits have left large holes, which a search does not fill.
        metrics = {LOSS: sum(config.model[head].loss_weight * loss for head, loss in losses.items())}
        if len(losses) > 1:
            metrics |= {f"{head}.{LOSS}": loss for head, loss in losses.items()}
        predictions, probabilities = dict(known or {}), cache(partial(self.probabilities, session, examples))
        references = cache(lambda head: self._fields[head].references(examples))
        for head, threshold in self._thresholds.items():
            if tune_thresholds and head in self._set_threshold:
                self._set_threshold[head](
                    session, best_threshold(probabilities(head), references(head), threshold.average)
                )
            if head not in predictions:
                predictions[head] = labels_from(probabilities(head), float(session.run(threshold.value)))
        for name, head in self.metric_heads.items():
            metric = config.metrics[name].create()
            if name in self._perplexities:
                total, tokens = sums[list(self._losses).index(head)]
                words = examples.words if isinstance(examples, Framed) else count_words_and_ends(references(head))
                metrics[name] = metric([total], [tokens, words])
                continue
            if head not in predictions and not needs_probabilities(metric):
                predictions[head] = self.predict(session, examples, head)
            scored = probabilities(head) if needs_probabilities(metric) else predictions[head]
            with naming_key(f"metrics.{name}", ValueError):
                metrics[name] = float(metric(scored, references(head)))
        return metrics

    def thresholds(self, session: v1.Session) -> dict[str, float]:
        """Of each multi-label head."""
        return {head: float(session.run(threshold.value)) for head, threshold in self._thresholds.items()}

    def run_batches(
        self, session: v1.Session, fetches: Any, examples: Examples, numbers: Sequence[int] | None = None
    ) -> Generator[tuple[np.ndarray, Any], None, None]:
        """For each batch, the indices of its examples and the values of the fetches."""
        batches, places = self._batches(examples), np.arange(len(examples)) if numbers is None else np.array(numbers)
        encoder, one_at_a_time = BatchEncoder(examples, self._model.fields), Lock()

        def run(batch: tuple[np.ndarray, bool]) -> tuple[np.ndarray, Any]:
            indices, is_large = batch
            with one_at_a_time if is_large else nullcontext(), explaining_out_of_memory(_advice(examples, indices)):
                encoded, feed = encoder.batch(indices), dict[Tensor, Any]()
                for model in self.ensemble.models:
                    feed |= model.feed(encoded) | {model.example_numbers: places[indices]}
                return indices, session.run(fetches, feed | self.precomputed(examples.select(indices)))

        with explaining_bad_data(), ThreadPoolExecutor(_CONCURRENT_BATCHES) as pool:
            yield from pool.map(run, batches)

    def _batches(self, examples: Examples) -> list[tuple[np.ndarray, bool]]:
        """As `Capacity.batches`, split further wherever another member of the ensemble has less room."""
        batches = self.capacity.batches(examples)
        for capacity in self._other_capacities:
            batches = [
                (indices[part], is_large or is_large_there)
                for indices, is_large in batches
                for part, is_large_there in capacity.batches(examples.select(indices))
            ]
        return batches


def _setter(variable: Tensor) -> Callable[[v1.Session, float], None]:
    value = v1.placeholder(tf.float32, [])
    assign = variable.assign(tf.fill(variable.shape, value), read_value=False)
    return lambda session, number: session.run(assign, {value: number})


def _advice(examples: Examples, batch: np.ndarray) -> str:
    """What to do if this batch runs out of memory."""
    if len(batch) > 1 or not examples.lengths:
        return "Outside training, lower decode.batch_size or decode.beam_size. In training, make the model smaller."
    field = max(examples.lengths, key=lambda name: examples.lengths[name][batch[0]])
    return f"It was given only {examples.where(int(batch[0]), field)}. Shorten that, or lower decode.beam_size."


class Heads:
    """Builds a model's prediction path, and chooses among its heads: the components that give a `Prediction`."""

    def __init__(self, model: Model, decode: DecodeConfig) -> None:
        check_search(model, decode)
        self._default, self._decode = model.config.head, decode
        self.outputs = model.build("predict", decode)
        self.predictions: dict[str, Prediction] = self.outputs.of_kind(Prediction)

    def choose(self, chosen: str | None = None, key: str = "head") -> str:
        """The `chosen` head, or else the config's `head`, or else the only one. Errors name the setting `key`."""
        heads = sorted(self.predictions)
        head = chosen or self._default or (heads[0] if len(heads) == 1 else None)
        if not heads:
            raise UserError(
                "metrics, prediction and export need a head that predicts from the inputs alone, and there is none. "
                "To write a component's output, such as sentence vectors, use mode=predict component=NAME "
                "output=vectors.npy."
            )
        if head is None:
            raise UserError(f"head is needed, as several components predict: {listing(heads)}. Add head={heads[0]}.")
        if head not in heads:
            raise UserError(f"{key}: {head} does not predict. These do: {listing(heads)}.")
        return head

    def check_decode_options(self, head: str) -> None:
        """Refuses to ask a head for scores or lists that it does not have."""
        prediction = self.predictions[head]
        if self._decode.scores and prediction.scores is None:
            raise UserError(f"decode.scores: model.{head} gives its answers no score. Set decode.scores=false.")
        if self._decode.n_best > 1 and prediction.ranked is None:
            raise UserError(
                f"decode.n_best: model.{head} gives one answer, where a decoder or a classifier of labels ranks "
                "several. Set decode.n_best=1."
            )
