"""The values that components take and return: `Features` and `Table`, and a head's `Loss` or `Prediction`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from expframe.core import Tensor, tf
from expframe.core.tensorflow import assert_ids_in_table
from expframe.data.vocabulary import Vocabulary


class Stepper(NamedTuple):
    """Computes a sequence one position at a time. `state` is a nest with a row for each example, before any input."""

    state: Any
    step: Callable[[Any, Tensor, Tensor], tuple[Any, Tensor]]
    """(state, inputs [rows, ...], whether each is no padding [rows]) -> (state, outputs [rows, ...])."""


@dataclass(frozen=True, eq=False)
class Features:
    """A batch of tensors on its way from a data field or a component to another component.

    A sequence has `values` of [batch, time, ...] and `lengths` of [batch]. Past each length the values are arbitrary
    padding, so use `mask` or `padded_with` before mixing positions. Anything else is [batch, ...], without lengths.
    """

    values: Tensor
    lengths: Tensor | None = None
    vocabulary: Vocabulary | None = None
    """Set when the values are ids of this vocabulary's tokens or classes."""
    stepper: Callable[[], Stepper] | None = field(default=None, kw_only=True)
    """Set while the values come from a language model's text, left to right: makes the steps that compute them."""

    @property
    def width(self) -> int:
        """The size of the last axis. Raises as `require_vectors` does."""
        self.require_vectors()
        return self.values.shape[-1]

    def require_vectors(self) -> None:
        """Raises a `ValueError` with advice, unless the values are floating-point vectors of a known width."""
        if self.vocabulary is not None:
            raise ValueError(f"it was given the token ids of {self.vocabulary.name}. Put an Embedding in between.")
        if self.lengths is not None and self.values.shape.rank == 2 and self.values.dtype.is_floating:
            raise ValueError("it needs a vector at each position, not a number. Store the array as [time, 1].")
        if not self.values.dtype.is_floating or (self.values.shape.rank or 0) < 2 or self.values.shape[-1] is None:
            dtype = self.values.dtype
            hint = " For an array of whole numbers, set the field's dtype=float32." if dtype.is_integer else ""
            raise ValueError(f"it needs vectors of a known width, not {dtype.name} {self.values.shape}.{hint}")

    def require_one_vector(self) -> None:
        """Raises a `ValueError` with advice, unless the values are [batch, n]."""
        self.require_vectors()
        if self.values.shape.rank != 2:
            given = f"{self.values.shape[1:]}" if self.lengths is None else "a sequence"
            raise ValueError(f"it needs one vector an example, not {given}. Put a Pool or Flatten in between.")

    @property
    def mask(self) -> Tensor:
        """[batch, time], false at padding."""
        return tf.sequence_mask(self.as_sequence().lengths, tf.shape(self.values)[1])

    def padded_with(self, value: float) -> Tensor:
        """The values of a sequence, with `value` in place of the padding."""
        return tf.where(self.mask[(..., *[None] * (self.values.shape.rank - 2))], self.values, value)

    def same_lengths(self, other: "Features", message: str) -> Tensor:
        """An op that fails with `message` if the lengths differ. Use it in `tf.control_dependencies`."""
        return tf.raw_ops.Assert(condition=tf.reduce_all(tf.equal(self.lengths, other.lengths)), data=[message])

    def as_sequence(self) -> "Features":
        """These features with lengths. An array of [batch, time, n] that has none is taken to have no padding."""
        if self.lengths is not None:
            return self
        if self.values.shape.rank != 3:
            raise ValueError(f"it needs a sequence, and was given one value of {self.values.shape[1:]} an example.")
        return replace(self, lengths=tf.fill(tf.shape(self.values)[:1], tf.shape(self.values)[1]))

    def as_vectors_over_time(self) -> "Features":
        """Like `as_sequence`, and also requires the shape [batch, time, width]."""
        width, sequence = self.width, self.as_sequence()
        return sequence.with_values(tf.ensure_shape(sequence.values, [None, None, width]))

    def with_values(self, values: Tensor) -> "Features":
        """New values with the same lengths, which is what most components return."""
        return replace(self, values=values, vocabulary=None, stepper=None)


@dataclass(frozen=True, eq=False)
class Text(Features):
    """The ids of a text field, with what else the field can tell of its words."""

    details: Mapping[str, Tensor] = field(default_factory=dict)
    """By the names in `expframe.data.fields.details`."""
    has_windows: bool = False
    """Whether a pretrained tokenizer has left long texts whole, for the encoder to read in windows."""

    def with_values(self, values: Tensor) -> Features:
        return Features(values, self.lengths)


class Table:
    """An embedding matrix of [rows, width]. Wired to a decoder, it embeds what was generated or ties output weights."""

    def __init__(self, shards: Sequence[Tensor], vocabulary: Vocabulary | None) -> None:
        self._shards = list(shards)
        self.vocabulary = vocabulary
        self.rows: int = sum(shard.shape[0] for shard in shards)
        self.width: int = shards[0].shape[1]

    def lookup(self, ids: Tensor) -> Tensor:
        """[...] -> [..., width]. Training updates only the rows that were looked up."""
        # A vocabulary gives only ids that it has, so only a table without one pays for the check.
        if self.vocabulary is None:
            with tf.control_dependencies([assert_ids_in_table(ids, self.rows)]):
                ids = tf.identity(ids)
        return tf.cast(tf.nn.embedding_lookup(self._shards, ids), tf.float32)

    def matrix(self) -> Tensor:
        """The whole table, as for tied output weights. Training then updates every row."""
        return tf.cast(tf.concat([shard.read_value() for shard in self._shards], 0), tf.float32)


@dataclass(frozen=True, eq=False)
class Loss:
    """A head's loss on a batch: the scalar `total`, summed over `count` examples or tokens.

    They are kept apart so that the mean over several batches is exact, whatever their sizes.
    """

    total: Tensor
    count: Tensor
    log_probabilities: Tensor | None = None
    """[batch]: of each example's answer, as `Prediction.scores` would give it. mode=score needs them, unless the
    head's `Prediction` has a `distribution`."""
    token_log_probabilities: Tensor | None = None
    """A decoder's, [batch, time]: the terms of `log_probabilities`, with 0 at padding. An ensemble mixes them."""
    with_r_drop: Callable[[float], Tensor] | None = field(default=None, init=False)
    """For `train.r_drop`, with which the second half of a batch repeats the first. From a weight to `total` plus that
    times the divergence between the halves' predictions: for each pair, the mean of the KL divergence in each way.
    A copy from `dataclasses.replace` lacks it, as it would not know of a changed `total`."""

    def offering_r_drop(self, total: Callable[[float], Tensor]) -> "Loss":
        object.__setattr__(self, "with_r_drop", total)
        return self

    def __post_init__(self) -> None:
        for name in ("total", "count"):
            value = tf.cast(getattr(self, name), tf.float32)
            if not value.shape.is_compatible_with([]):
                raise ValueError(f"the {name} of a Loss must be a scalar, not {value.shape}. Sum it over the batch.")
            object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False)
class Threshold:
    """The probability from which a label is predicted."""

    value: Tensor
    variable: Tensor | None = None
    """Where training is to keep the value that does best on the dev set, unless it is fixed."""
    average: Literal["macro", "micro"] = "macro"
    """Of the F1 that judges which does best."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """A head's answers for a batch, encoded like its answer field: ids for labels, tags and text, or else numbers."""

    values: Tensor
    lengths: Tensor | None = None
    """[batch], if the answers are sequences."""
    scores: Tensor | None = None
    """[batch]: the log-probability of each answer."""
    ranked: "Prediction | None" = None
    """Where `decode.n_best` asks for several: [batch, n, ...], best first. A score of -inf marks an empty slot."""
    probabilities: Tensor | None = None
    """[batch, classes], for a label or a set of labels."""
    threshold: "Threshold | None" = None
    """For a set of labels."""
    distribution: "Distribution | None" = field(default=None, kw_only=True)
    """What the answers were chosen from, so that an ensemble can choose from the mean of several."""

    def select(self, places: Tensor) -> "Prediction":
        """The answers at these indices, which are as `tf.gather_nd` takes them."""
        parts = (self.values, self.lengths, self.scores)
        return Prediction(*(None if part is None else tf.gather_nd(part, places) for part in parts))

    def n_best(self) -> tuple[Tensor, "Prediction"]:
        """Flattens the n-best lists by example and then by rank. Returns each answer's example, and the answers."""
        if self.ranked is None:
            return tf.range(tf.shape(self.values)[0]), Prediction(self.values, self.lengths, self.scores)
        is_first = tf.equal(tf.range(tf.shape(self.ranked.scores)[1]), 0)
        places = tf.where(is_first | tf.not_equal(self.ranked.scores, -math.inf))
        return tf.cast(places[:, 0], tf.int32), self.ranked.select(places)


class Distribution(ABC):
    """What a head makes of a batch of inputs, before it chooses an answer or is shown the right one."""

    @abstractmethod
    def mean_with(self, others: Sequence[Any]) -> "Distribution":
        """The ensemble of this and others of its class. That of copies is the same distribution, bit for bit."""

    @abstractmethod
    def predict(self, n_best: int = 1) -> Prediction: ...

    @abstractmethod
    def loss(self, target: Features) -> Loss: ...

    def log_probabilities(self, target: Features) -> Tensor | None:
        """[batch]: of each example's answer, if answers have any."""
        return None
