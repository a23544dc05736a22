"""What passes between components, and from them to the builder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from expframe.core.tensorflow import Tensor, tf
from expframe.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Features:
    """A batch of values: [batch, time, ...] with `lengths`, and [batch, ...] without."""

    values: Tensor
    lengths: Tensor | None = None
    vocabulary: Vocabulary | None = None
    """What the values are rows of, when they are token ids."""

    @property
    def width(self) -> int:
        """The size of the last axis."""
        self.require_vectors()
        return self.values.shape[-1]

    def require_vectors(self) -> None:
        """Refuses token ids, whole numbers and an unknown width."""
        if self.vocabulary is not None:
            raise ValueError(f"it was given the token ids of {self.vocabulary.name}. Put an Embedding in between.")
        if self.lengths is not None and self.values.shape.rank == 2 and self.values.dtype.is_floating:
            raise ValueError("it needs a vector at each position, not a number. Store the array as [time, 1].")
        if not self.values.dtype.is_floating or (self.values.shape.rank or 0) < 2 or self.values.shape[-1] is None:
            hint = " For an array of whole numbers, set the field's dtype=float32." * self.values.dtype.is_integer
            raise ValueError(
                f"it needs vectors of a known width, not {self.values.dtype.name} {self.values.shape}.{hint}"
            )

    def require_one_vector(self) -> None:
        """Refuses all but [batch, n]."""
        self.require_vectors()
        if self.values.shape.rank != 2:
            given = f"{self.values.shape[1:]}" if self.lengths is None else "a sequence"
            raise ValueError(f"it needs one vector an example, not {given}. Put a Pool or Flatten in between.")

    @property
    def mask(self) -> Tensor:
        """[batch, time], true at real positions."""
        return tf.sequence_mask(self.as_sequence().lengths, tf.shape(self.values)[1])

    def padded_with(self, value: float) -> Tensor:
        """The values of a sequence, with this one past each length."""
        return tf.where(self.mask[(..., *[None] * (self.values.shape.rank - 2))], self.values, value)

    def same_lengths(self, other: "Features", message: str) -> Tensor:
        """An op that refuses a batch in which two sequences differ in length. Make what pairs them depend on it."""
        return tf.raw_ops.Assert(condition=tf.reduce_all(tf.equal(self.lengths, other.lengths)), data=[message])

    def as_sequence(self) -> "Features":
        """With lengths. An array of [batch, time, n] that has none is taken to be real throughout."""
        if self.lengths is not None:
            return self
        if self.values.shape.rank != 3:
            raise ValueError(f"it needs a sequence, and was given one value of {self.values.shape[1:]} an example.")
        return replace(self, lengths=tf.fill(tf.shape(self.values)[:1], tf.shape(self.values)[1]))

    def as_vectors_over_time(self) -> "Features":
        """[batch, time, width], with lengths."""
        width, sequence = self.width, self.as_sequence()
        return sequence.with_values(tf.ensure_shape(sequence.values, [None, None, width]))

    def with_values(self, values: Tensor) -> "Features":
        """Other values at the same positions."""
        return replace(self, values=values, vocabulary=None)


class Table:
    """A matrix with a row for each token, which any component can look up or project onto."""

    def __init__(self, shards: Sequence[Tensor], vocabulary: Vocabulary | None) -> None:
        self._shards = list(shards)
        self.vocabulary = vocabulary
        self.rows: int = sum(shard.shape[0] for shard in shards)
        self.width: int = shards[0].shape[1]

    def lookup(self, ids: Tensor) -> Tensor:
        """[...] -> [..., width]. Training updates only the rows that were looked up."""
        return tf.cast(tf.nn.embedding_lookup(self._shards, ids), tf.float32)

    def matrix(self) -> Tensor:
        """[rows, width], as tied output weights need it. Training then updates every row."""
        return tf.cast(tf.concat([shard.read_value() for shard in self._shards], 0), tf.float32)


@dataclass(frozen=True, eq=False)
class Loss:
    """A head's loss on a batch, as a sum and a count, so that batches of any size average rightly."""

    total: Tensor
    count: Tensor

    def __post_init__(self) -> None:
        for name in ("total", "count"):
            value = tf.cast(getattr(self, name), tf.float32)
            if not value.shape.is_compatible_with([]):
                raise ValueError(f"the {name} of a Loss must be a scalar, not {value.shape}. Sum it over the batch.")
            object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False)
class Prediction:
    """A head's answers, in the form that its answer field has in the graph."""

    values: Tensor
    lengths: Tensor | None = None
    scores: Tensor | None = None
    """[batch]: the log-probability of each answer."""
    ranked: "Prediction | None" = None
    """Where `decode.n_best` asks for several: [batch, n, ...], best first. A score of -inf marks an empty place."""

    def select(self, places: Tensor) -> "Prediction":
        """The answers at these indices, which are as `tf.gather_nd` takes them."""
        parts = (self.values, self.lengths, self.scores)
        return Prediction(*(None if part is None else tf.gather_nd(part, places) for part in parts))

    def n_best(self) -> tuple[Tensor, "Prediction"]:
        """All answers in one batch, by example and then by rank; and before that, the example that each belongs to."""
        if self.ranked is None:
            return tf.range(tf.shape(self.values)[0]), Prediction(self.values, self.lengths, self.scores)
        places = tf.where(tf.not_equal(self.ranked.scores, -math.inf))
        return tf.cast(places[:, 0], tf.int32), self.ranked.select(places)
