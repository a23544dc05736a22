"""Combines the heads of several models in one graph, so that they predict and score as one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from expframe.config.decode import DecodeConfig
from expframe.contract import Features, Loss, Prediction
from expframe.contract.wires import Distribution
from expframe.core import Tensor, UserError, listing, naming_key, tf
from expframe.graph import Model
from expframe.layers.joint_decoder import joint_decoder
from expframe.layers.mixing import log_mean_ratio, mean
from expframe.layers.search import Generated, Search


class Member(NamedTuple):
    """A model, and what messages call its run."""

    run: str
    model: Model


class Ensemble:
    """A model with the heads of `others` averaged into its own, whose names they take. Alone, it is that model.

    The models have the same fields, each with placeholders of its own. The first's prediction path must be built.
    """

    def __init__(self, model: Model, others: Sequence[Member], decode: DecodeConfig) -> None:
        self.models = [model, *(member.model for member in others)]
        self._decode = decode
        self.predictions: dict[str, Prediction] = model.paths["predict"].of_kind(Prediction)
        self._names: dict[str, list[str]] = {}
        """For each head that predicts, what each model calls it."""
        if not others:
            return
        built = [member.model.build("predict", decode).of_kind(Prediction) for member in others]
        for head, own in self.predictions.items():
            names = [
                _counterpart(model, head, member, list(heads)) for member, heads in zip(others, built, strict=True)
            ]
            theirs = [heads[name] for heads, name in zip(built, names, strict=True)]
            for member, name, prediction in zip(others, names, theirs, strict=True):
                _check_alike(head, own, f"model.{name} of {member.run}", prediction)
            self._names[head], self.predictions[head] = [head, *names], self._combine(head, own, theirs)

    def losses(self) -> dict[str, Loss]:
        """By head. Those in `averaged_losses` are the mean of the models' own, and the rest are the ensemble's."""
        found = [model.evaluation.of_kind(Loss) for model in self.models]
        return {head: self._mix(head, found) for head in found[0]}

    def log_probabilities(self, head: str) -> Tensor | None:
        """[batch]: of each example's own answer, if the head gives any. It adds to the default graph."""
        if distribution := self._distribution(head):
            return distribution.log_probabilities(self._target(head))
        # On a new path, where an answer has the length limit that it has in the search.
        found = [model.build("evaluate", self._decode).of_kind(Loss) for model in self.models]
        return self._mix(head, found).log_probabilities if head in found[0] else None

    @property
    def averaged_losses(self) -> list[str]:
        """The heads that do not tell enough of their loss for that of their mean prediction to be computed."""
        found = [model.evaluation.of_kind(Loss) for model in self.models]
        inexact = (head for head in found[0] if not self._has_tokens(head, found) and not self._distribution(head))
        return list(inexact) if len(found) > 1 else []

    def _combine(self, head: str, own: Prediction, theirs: list[Prediction]) -> Prediction:
        first, members = self.models[0], [own, *theirs]
        decode = first.decoding(head, self._decode)
        if own.distribution:
            return own.distribution.mean_with([other.distribution for other in theirs]).predict(decode.n_best)
        if decoders := [found.decoder for found in members if isinstance(found, Generated) and found.decoder]:
            with naming_key(f"model.{head}", ValueError):
                return Search(joint_decoder(decoders), decode, first.example_numbers).predict()
        return Prediction(mean([found.values for found in members]), own.lengths)

    def _mix(self, head: str, found: Sequence[Mapping[str, Loss]]) -> Loss:
        if len(losses := self._losses_of(head, found)) == 1:
            return losses[0]
        if distribution := self._distribution(head):
            return distribution.loss(self._target(head))
        if self._has_tokens(head, found):
            gains = tf.reduce_sum(log_mean_ratio([loss.token_log_probabilities for loss in losses]), 1)
            return Loss(losses[0].total - tf.reduce_sum(gains), losses[0].count, losses[0].log_probabilities + gains)
        return Loss(mean([loss.total for loss in losses]), mean([loss.count for loss in losses]))

    def _losses_of(self, head: str, found: Sequence[Mapping[str, Loss]]) -> list[Loss]:
        names = self._names.get(head, [head] * len(found))
        return [losses[name] for losses, name in zip(found, names, strict=True) if name in losses]

    def _has_tokens(self, head: str, found: Sequence[Mapping[str, Loss]]) -> bool:
        return all(loss.token_log_probabilities is not None for loss in self._losses_of(head, found))

    def _target(self, head: str) -> Features:
        return self.models[0].inputs[self.models[0].answer_field(head).name]

    def _distribution(self, head: str) -> Distribution | None:
        return self.predictions[head].distribution if head in self.predictions else None


def _counterpart(model: Model, head: str, other: Member, heads: list[str]) -> str:
    """The other model's head for the same answer. Of several, the one of the same name, or else its `head`."""
    field = model.answer_field(head).name
    fitting = [name for name in heads if other.model.answer_field(name).name == field]
    chosen = [name for name in (head, other.model.config.head) if name and name in fitting] or fitting[:1]
    if not chosen:
        raise UserError(f"ensemble: {other.run} has no head that predicts the field {field}. Leave it out.")
    if len(fitting) > 1 and chosen[0] not in (head, other.model.config.head):
        raise UserError(
            f"ensemble: {other.run} predicts the field {field} with {listing(fitting)}, and none of them is called "
            f"{head}. Leave it out."
        )
    return chosen[0]


def _check_alike(head: str, own: Prediction, name: str, other: Prediction) -> None:
    for subject, prediction in (f"model.{head}", own), (name, other):
        if _form(prediction) is None:
            raise UserError(f"ensemble: {subject} gives answers, but no probabilities to average. Use each run alone.")
    if _form(own) != _form(other):
        raise UserError(
            f"ensemble: {name} cannot be averaged with model.{head}. The heads must be of one sort: all CRFs, for "
            "example, or all decoders that end a text with the same token."
        )


def _form(prediction: Prediction) -> object:
    """Is equal for predictions that can be averaged with each other, and None for one that cannot be at all."""
    if prediction.distribution:
        return type(prediction.distribution)
    if isinstance(prediction, Generated) and prediction.decoder:
        return Generated, prediction.decoder.end
    return "numbers" if prediction.values.dtype.is_floating and prediction.scores is None else None
