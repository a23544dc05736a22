"""Groups examples into batches, in an order that a restore can compute from the seed and the step alone."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from expframe.config.schema import TrainConfig
from expframe.data.columns import Examples
from expframe.data.fields import Batch, Field, token_fields

# Examples are sorted by length within pools of this many batches: padding stays low, and batches differ each epoch.
_POOL = 100
# A batch of more tokens than this is split if it is mostly padding.
_SMALL_BATCH = 64 * 256


def sorting_lengths(examples: Examples, fields: Mapping[str, Field]) -> dict[str, np.ndarray]:
    """Each example's length by field: in words, or in the subwords of a pretrained tokenizer, which can be far more."""
    pretrained = {name: field for name, field in token_fields(fields).items() if field.tokenizer.is_pretrained}
    return {
        name: pretrained[name].ids(examples).lengths[examples.rows] if name in pretrained else lengths
        for name, lengths in examples.lengths.items()
        # The second half of a pair is counted in the first.
        if all(field.tokenizer.pair != name for field in pretrained.values())
        and not (name in fields and fields[name].is_label_set)
    }


def by_length(lengths: Mapping[str, np.ndarray], indices: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """`indices` in batches of similar length. The last field sorts first: it is the answer, which costs most."""
    if lengths:
        indices = indices[np.lexsort([counts[indices] for counts in lengths.values()])]
    return [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]


def split_long(batch: np.ndarray, lengths: np.ndarray, room: np.ndarray) -> list[np.ndarray]:
    """The batch as it is, unless long examples make it too large, or three quarters padding: then in parts.

    `lengths` and `room` are of all examples. An example's `room` is the size of the largest batch that it may be in.
    """

    def fitting(indices: np.ndarray) -> np.ndarray:
        """For each n, whether the first n may be one batch."""
        sizes = np.arange(1, len(indices) + 1)
        padded, real = sizes * np.maximum.accumulate(lengths[indices]), np.cumsum(lengths[indices])
        return (sizes <= np.minimum.accumulate(room[indices])) & (padded <= np.maximum(_SMALL_BATCH, 4 * real))

    if fitting(batch)[-1]:
        return [batch]
    parts, rest = [], batch[np.argsort(lengths[batch], kind="stable")]
    while len(rest):
        size = max(1, int(np.logical_and.accumulate(fitting(rest[: room[rest[0]]])).sum()))
        parts.append(rest[:size])
        rest = rest[size:]
    return parts


class BatchOrder:
    """The examples of each training step, for batches of a fixed number of examples."""

    def __init__(
        self, examples: Examples, batch_size: int, seed: int, fields: Mapping[str, Field] | None = None
    ) -> None:
        self._examples, self._batch_size, self._seed = examples, batch_size, seed
        self._lengths = sorting_lengths(examples, fields or {})
        self._epoch: int | None = None
        self.steps_per_epoch = -(-len(examples) // batch_size)

    def indices(self, step: int) -> np.ndarray:
        """The batch that follows `step` earlier ones."""
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._shuffle(epoch)
        pool, batch = divmod(int(self._order[position]), _POOL)
        # A pool is sorted when it is first needed, so that a restore does no work for earlier batches.
        if pool not in self._pools:
            size = _POOL * self._batch_size
            self._pools[pool] = by_length(self._lengths, self._shuffled[pool * size :][:size], self._batch_size)
        return self._pools[pool][batch]

    def _shuffle(self, epoch: int) -> None:
        random = np.random.RandomState([self._seed, epoch])
        self._epoch = epoch
        self._shuffled = random.permutation(len(self._examples))
        self._order = random.permutation(self.steps_per_epoch)
        self._pools: dict[int, list[np.ndarray]] = {}


class TokenBatchOrder:
    """The examples of each training step, for batches that are filled to a number of tokens.

    The examples are sorted by length and cut at places that follow from the lengths alone, so every epoch has as many
    steps. Which examples of one length fall together, and the order of the batches, differ from epoch to epoch.
    """

    def __init__(self, lengths: Sequence[np.ndarray], tokens: int, seed: int) -> None:
        """`lengths` has an array for each field, with the length of each example."""
        self._lengths, self._seed = lengths, seed
        self._longest = np.maximum.reduce(lengths)
        self._epoch: int | None = None
        descending, self._cuts = np.sort(self._longest)[::-1], [0]
        while self._cuts[-1] < len(descending):
            self._cuts.append(self._cuts[-1] + max(1, tokens // int(descending[self._cuts[-1]])))
        self.steps_per_epoch = len(self._cuts) - 1

    def indices(self, step: int) -> np.ndarray:
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            random = np.random.RandomState([self._seed, epoch])
            self._sorted = np.lexsort([random.permutation(len(self._longest)), *self._lengths, self._longest])[::-1]
            self._epoch, self._order = epoch, random.permutation(self.steps_per_epoch)
        batch = self._order[position]
        return self._sorted[self._cuts[batch] : self._cuts[batch + 1]]


Order = BatchOrder | TokenBatchOrder


def training_order(examples: Examples, fields: Mapping[str, Field], train: TrainConfig, seed: int) -> Order:
    """A step's examples are those of all the batches that it accumulates."""
    if train.batch_tokens is None:
        return BatchOrder(examples, train.batch_size * train.accumulate, seed, fields)
    counted = (field for field in token_fields(fields).values() if not field.is_label_set)
    lengths = [field.ids(examples).lengths[examples.rows] for field in counted]
    return TokenBatchOrder(lengths, train.batch_tokens * train.accumulate, seed)


def as_trained(batch: np.ndarray, train: TrainConfig) -> np.ndarray:
    """The examples that the training path is fed for a batch. R-Drop has each twice."""
    return np.tile(batch, 2) if train.r_drop else batch


class BatchEncoder:
    """Turns examples into the padded arrays that the graph is fed. Making one checks that all of them fit."""

    def __init__(self, examples: Examples, fields: Mapping[str, Field]) -> None:
        self._rows = examples.rows
        self._encoders = {name: fields[name].encoder(examples) for name in examples.columns}

    def batch(self, indices: np.ndarray, fields: Iterable[str] | None = None) -> Batch:
        """Of these fields, or of all."""
        return {name: self._encoders[name](self._rows[indices]) for name in fields or self._encoders}
